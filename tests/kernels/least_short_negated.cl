// global: 2
// args: out:i32:4
// expect: -32768 -5 -32768 7
// The least `short` has no negative, and wraps to itself.
kernel void least_short_negated(volatile global int *out) {
    size_t i = get_global_id(0);
    out[i] = i ? 5 : SHRT_MIN;
    out[2 + i] = i ? -7 : SHRT_MIN;
    out[i] = (short)-(short)out[i];
    out[2 + i] = (short)abs((short)out[2 + i]);
}
