// global: 40
// local: 20
// args: out:f32:7680 i32:3
kernel void spill(global float *p, int n) {
    size_t i = get_global_id(0);
    float16 v[12];
#pragma unroll
    for (int k = 0; k < 12; k++) v[k] = vload16(i * 12 + k, p);
    for (int r = 0; r < n; r++) {
#pragma unroll
        for (int k = 0; k < 12; k++) v[k] = v[k] * v[(k + 5) % 12] + v[(k + 1) % 12].sfedcba9876543210;
    }
#pragma unroll
    for (int k = 0; k < 12; k++) vstore16(v[k], i * 12 + k, p);
}
