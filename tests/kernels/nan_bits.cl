// A NaN from arithmetic is `NAN`, one that the kernel chooses is its own, and one that is only moved keeps its bits.
// global: 2
// args: out:i32:8 i32:-4194299 f32:0
kernel void nan_bits(global float4 *out, int packed, float zero) {
    int i = get_global_id(0);
    float root = sqrt(zero - 1 - i), moved = as_float(packed);
    if (i) moved *= 2;
    out[i] = (float4)(zero / zero, isnan(root) ? as_float(0x7fc00005) : root, moved, exp(root));
}
// expect: 2147483647 2143289349 -4194299 2147483647  2147483647 2143289349 2147483647 2147483647
