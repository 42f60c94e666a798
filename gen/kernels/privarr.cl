// global: 120
// local: 40
// args: out:i32:120 in:i32:128 i32:3
kernel void privarr(global uint *out, global const uint *in, uint n) {
    size_t i = get_global_id(0);
    uint big[200], small[8];
    for (int k = 0; k < 200; k++) big[k] = in[i] * k + n;
    for (int k = 0; k < 8; k++) small[k] = in[i + k];
    out[i] = big[in[i] % 200] + small[in[i + 1] & 7];
}
