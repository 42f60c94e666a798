// Operations that LLVM may answer one way as constants, another as scalars and a third as vectors. Each
// is done on a constant, which tier 2 alone learns, and on data.
// global: 4
// args: out:i32:28 i32:300
kernel void frozen_choices(global int *out, int known) {
    out += 7 * get_global_id(0);
    float constant_one = known / 300, data_one = out[0] != 12345 ? 1.0f : 2.0f;
    float one = get_global_id(0) & 1 ? data_one : constant_one;
    out[0] = (uchar)(300.0f * constant_one) + 1000 * (uchar)(300.0f * one);
    out[1] = (int)(1e20f * constant_one) - (int)(1e20f * one);
    out[2] = (uint)(-5.0f * constant_one) + (uint)(-5.0f * one);
    out[3] = as_int(fmax(-0.0f * constant_one, 0.0f)) ^ as_int(fmax(-0.0f * one, 0.0f));
    float near = 1.0f + 0x1p-12f;
    out[4] = as_int((near * constant_one) * near - 1.0f) - as_int((near * one) * near - 1.0f);
    out[5] = 17 / (known - 300) - 17 / (int)(one - 1.0f);
    out[6] = INT_MIN / (299 - known) - INT_MIN / (int)-one;
}
// expect: 44044 0 0 0 0 0 0  44044 0 0 0 0 0 0  44044 0 0 0 0 0 0  44044 0 0 0 0 0 0
