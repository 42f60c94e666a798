// A pack that touches no edge runs a copy of the stencil, which loads its neighbours with no mask.
// global: 512 512
// lanes: 16
// after: widen
// needs: copy_interior
// check: (?s)(= load <16 x float>.*){4}
kernel void interior(global float *out, global const float *in) {
    int x = get_global_id(0), at = get_global_id(1) * 512 + x;
    float sum = 0;
    if (x >= 2) sum += in[at - 2];
    if (x >= 1) sum += in[at - 1];
    if (x < 511) sum += in[at + 1];
    if (x < 510) sum += in[at + 2];
    out[at] = sum;
}
