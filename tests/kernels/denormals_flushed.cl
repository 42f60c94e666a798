// Arithmetic takes a denormal as zero and gives zero for one, also where tier 2 knows the operands.
// options: -cl-denorms-are-zero
// global: 2
// args: out:i32:24 i32:1 i32:8388608
kernel void denormals_flushed(global float *out, int one, int least_normal) {
    int i = get_global_id(0);
    float tiny = as_float(one + i), least = as_float(least_normal), decayed = least * 64;
    for (int turn = 0; turn < 8; turn++) decayed *= 0.5f;
    out += 12 * i;
    out[0] = tiny + least;
    out[1] = least * -0.5f;
    out[2] = tiny * one;
    out[3] = tiny - (one - 1);
    out[4] = fma(as_float(one), 0x1p100f, 0.0f);
    out[5] = ceil(as_float(one));
    out[6] = sqrt(as_float(one));
    out[7] = least / (one + 3);
    out[8] = decayed;
    out[9] = as_float(as_float(one) > 0);
    out[10] = as_float(least * 1.5f - least == 0);
    out[11] = ((float4)(tiny, least, 1, 2) * (float4)one).x;
}
// expect: 8388608 -2147483648 0 0 0 0 0 0 0 0 1 0
// expect: 8388608 -2147483648 0 0 0 0 0 0 0 0 1 0
