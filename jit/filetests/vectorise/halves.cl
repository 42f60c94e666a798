// Halves are converted a whole vector at a time, and stay in memory's order.
// global: 4096
// after: assembly
// check: vcvtps2ph.*zmm
// not: vpextrw|vpinsrw|vperm|call
kernel void halves(global half4 *out, global const half4 *in) {
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
    size_t i = get_global_id(0);
    out[i] = clamp(in[i] * 0.25h + in[i + 1] * 0.5h + in[i + 2] / 3.0h, 0.0h, 1.0h);
}
