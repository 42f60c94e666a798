// global: 200
// local: 50
// args: out:i32:200 in:i32:200
kernel void diverge(global uint *out, global const uint *in) {
    size_t i = get_global_id(0);
    uint n = in[i] & 0xffff, steps = 0;
    while (n > 1) {
        if (n & 1) {
            n = 3 * n + 1;
            if (n % 1000 == 0) break;
        } else {
            n >>= 1;
        }
        steps++;
    }
    out[i] = steps / (in[i] % 7 + 1);
}
