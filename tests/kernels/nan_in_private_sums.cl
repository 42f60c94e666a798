// Sums in a private array give the one NaN, whether it is met or made at the first step or a later one.
// global: 16
// args: out:i32:32
kernel void nan_in_private_sums(global float *out) {
    int x = get_global_id(0);
    float sums[2] = {0, INFINITY};
    for (int step = 0; step < 4; step++)
        for (int j = 0; j < 2; j++) sums[j] += as_float(x == step ? 0xffc00123 : x == step + 4 ? 0xff800000 : 0x3f800000) * 2;
    for (int j = 0; j < 2; j++) out[16 * j + x] = sums[j];
}
// expect: 2147483647 2147483647 2147483647 2147483647 -8388608 -8388608 -8388608 -8388608 1090519040 1090519040
// expect: 1090519040 1090519040 1090519040 1090519040 1090519040 1090519040 2147483647 2147483647 2147483647
// expect: 2147483647 2147483647 2147483647 2147483647 2147483647 2139095040 2139095040 2139095040 2139095040
// expect: 2139095040 2139095040 2139095040 2139095040
