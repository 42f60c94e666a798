// Under flushing a denormal is not normal, and is no greater than a zero, even where tier 2 knows its bits.
// options: -cl-denorms-are-zero
// global: 4
// args: out:i32:8 i32:2
kernel void denormals_tested(global int2 *out, int two) {
    int i = get_global_id(0);
    float2 greater = max((float2)(0.0f, FLT_MIN), as_float(two));
    out[i] = (int2)(isnormal(as_float((i << 22) + two & 0x83ffffff)) ? 7 : i, as_int(greater.x) + as_int(greater.y));
}
// expect: 0 8388608 1 8388608 7 8388608 7 8388608
