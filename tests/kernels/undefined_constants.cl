// Conversions and divisions that C leaves undefined give constants what they give variables.
// global: 1
// args: out:i32:10 i32:0
constant int most = INFINITY;

kernel void undefined_constants(global int *out, int zero) {
    int best = INFINITY, tile = 0;
    const uchar wrapped = 257.0f;
    out[0] = best;
    out[1] = most;
    out[2] = INFINITY + zero;
    out[3] = wrapped;
    out[4] = (uchar)(257.0f + zero);
    out[5] = 5 + 9 % tile;
    out[6] = 9 / 0;
    out[7] = 9 / zero;
    out[8] = (int)NAN;
    out[9] = NAN + zero;
}
// expect: 2147483520 2147483520 2147483520 1 1 5 9 9 -2147483648 -2147483648
