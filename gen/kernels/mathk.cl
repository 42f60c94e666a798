// global: 256
// local: 64
// args: out:f32:256 in:f32:256
kernel void mathk(global float *out, global const float *in) {
    size_t i = get_global_id(0);
    float x = in[i];
    out[i] = sqrt(x) + sin(x) + native_exp2(x) / x;
}
