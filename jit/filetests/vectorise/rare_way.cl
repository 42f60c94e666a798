// The usual way comes first, so that only the rare one blends.
// global: 4096
// lanes: 16
// after: put_rare_ways_last
// needs: put_rare_ways_last
// check: xor i1
kernel void rare_way(global float *out, global const float *in) {
    size_t i = get_global_id(0);
    if (__builtin_expect(in[i] < 0, 0)) out[i + 4096] = 1;
    else out[i] = in[i + 1] / 3;
}
