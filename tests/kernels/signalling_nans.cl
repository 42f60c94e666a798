// global: 4
// args: out:i32:20
// expect: 2 2 2 2  1 1 1 1  1 1 1 1  -2147483648 -2147483648 -2147483648 -2147483648  0 0 0 0
// A signalling NaN compares like any other NaN, and a choice between zeros keeps to its test.
kernel void signalling_nans(global int *out) {
    size_t i = get_global_id(0);
    float nan = as_float(0x7f800001 + (int)i), three = as_float(0x40400000 + (int)i);
    out[i] = nan > 2.0f ? nan : 2.0f;
    out[4 + i] = nan >= 2.0f | three >= 2.0f;
    out[8 + i] = fmin(nan, 1.0f);
    out[12 + i] = nan;
    float minus_zero = as_float((int)i << 20 | INT_MIN) * as_float((int)i);
    out[16 + i] = as_int(minus_zero < 0.0f ? minus_zero : 0.0f);
}
