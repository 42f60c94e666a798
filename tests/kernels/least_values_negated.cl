// global: 2
// args: out:i32:10
// expect: -32768 -5 -32768 7 -1 7 -1 7 9 3
// The least value of a signed type has no negative, and wraps to itself. Any other keeps its changed sign.
kernel void least_values_negated(volatile global int *out) {
    size_t i = get_global_id(0);
    out[i] = i ? 5 : SHRT_MIN;
    out[2 + i] = i ? -7 : SHRT_MIN;
    out[4 + i] = out[6 + i] = i ? -7 : INT_MIN;
    out[8 + i] = i ? 9 : -9;

    out[i] = (short)-(short)out[i];
    out[2 + i] = (short)abs((short)out[2 + i]);
    out[4 + i] = max((int)abs(out[4 + i]), -1);
    out[6 + i] = max((long)abs(upsample(out[6 + i], 0u)) >> 32, -1L);
    out[8 + i] = max(max(-out[8 + i], out[i]), out[4 + i] / 2);
}
