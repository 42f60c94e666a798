// Bytes that are about to be widened leave their records by shifts, with no shuffle.
// global: 4096
// lanes: 16
// after: widen
// check: lshr <16 x i32> %\d+, splat \(i32 16\)
kernel void transpose(global float *out, global const uchar4 *in) {
    uchar4 pixel = in[get_global_id(0)];
    out[get_global_id(0)] = (float)pixel.x * pixel.z;
}
