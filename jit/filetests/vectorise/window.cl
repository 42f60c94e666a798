// Addresses that come from floats are loaded as one window and permuted, where a test finds them close.
// global: 4096
// after: widen
// check: vpermi2var
kernel void window(global float *out, global const float *in, float scale) {
    int x = get_global_id(0);
    out[x] = in[(int)(x * scale)];
}
