// Bit operations on the sign of a half stay bit operations, which keep a NaN's payload.
// device: nvidia
// after: assembly
// check: and\.b16.*0x7fff
// not: (abs|neg)\.f16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void signs(global half *out, global const half *in) {
    size_t i = get_global_id(0);
    half x = in[i];
    out[3 * i] = as_half((ushort)(as_ushort(x) & 0x7fff));
    out[3 * i + 1] = as_half((ushort)(as_ushort(x) ^ 0x8000));
    out[3 * i + 2] = x * x;
}
