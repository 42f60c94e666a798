// global: 300
// local: 30
// args: out:f32:300 in:f32:300 f32:1.5
kernel void saxpy(global float *y, global const float *x, float a) {
    size_t i = get_global_id(0);
    y[i] = a * x[i] + y[i];
}
