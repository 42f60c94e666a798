// options: -cl-std=CL3.0
// global: 524288*
// local: 256
// args: out:f32:524288* in:f32:524288*
// Each group scales its numbers to a mean of 0 and a variance of 1, as a network's layer does.
kernel void collective_sum(global float *out, global const float *in) {
    float value = in[get_global_id(0)];
    float offset = value - work_group_reduce_add(value) / 256;
    out[get_global_id(0)] = offset * rsqrt(work_group_reduce_add(offset * offset) / 256 + 1e-6f);
}
