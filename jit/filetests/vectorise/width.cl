// Few values are live and the row is long, so a pack is four machine vectors.
// global: 4096
// after: widen
// check: fmul <64 x float>
kernel void width(global float *data) {
    data[get_global_id(0)] *= 3;
}
