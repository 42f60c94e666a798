// global: 16
// args: out:i32:16 in:i32:128
// expect: 15 15 15 15 15 15 15 15 15 15 15 15 15 15 15 15
// Unsigned distances of half the range or more, in their rarer forms. Each that is right sets a bit.
kernel void distance_negated_or_widened(global int *out, global const ulong4 *in) {
    size_t i = get_global_id(0);
    ulong4 high = in[i] | 1ul << 63, low = in[15 - i] & 63;
    uint4 top = convert_uint4(high) | 1u << 31, bottom = convert_uint4(low);
    volatile ulong4 long_gap = high - low, gap = convert_ulong4(top - bottom);
    out[i] = all(min(high, low) - max(high, low) == -long_gap) |
             all(convert_ulong4(min(top, bottom) - max(top, bottom)) == (-gap & UINT_MAX)) << 1 |
             all((high > low ? low - high : high - low) == -long_gap) << 2 |
             all(abs(convert_long4(bottom) - convert_long4(top)) == gap) << 3;
}
