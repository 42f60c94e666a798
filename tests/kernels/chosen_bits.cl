// global: 2
// args: out:i32:18
// expect: 1 1  0 0  -4194299 -4194298  2143289349 2143289350  2143289349 2143289350  -2147483648 1065353216  -2147483648 -2147483648  1065353216 1065353216  0 0
// A select gives the very value that its test chooses, and an operation on a float's bits changes only those.
kernel void chosen_bits(global int *out) {
    size_t i = get_global_id(0);
    volatile float unseen[2] = {as_float(0xffc00005 + (int)i), 0};
    float nan = unseen[0], zero = unseen[1], bounded = max(zero, -0.0f);
    out[i] = fmax(max(nan, 1.0f), 1.0f);
    out[2 + i] = convert_uchar_sat(max(nan, 0.0f));
    out[4 + i] = as_int(nan > -1.0f ? -1.0f : nan);
    ((global float *)out)[6 + i] = as_float(as_int(nan) ^ INT_MIN);
    ((global float *)out)[8 + i] = as_float(as_int(nan) & INT_MAX);
    ((global float *)out)[10 + i] = zero < i ? 1.0f : -0.0f;
    out[12 + i] = as_int(bounded > -0.0f ? bounded : -0.0f);
    out[14 + i] = as_int(fmax(fmin(nan, 1.0f), 0.0f));
    out[16 + i] = (fabs(nan) > -1.0f) + (native_sin(nan) < 2.0f) + (native_exp2(nan) > -1.0f);
}
