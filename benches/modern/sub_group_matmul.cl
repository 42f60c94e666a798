// options: -cl-std=CL3.0
// global: 384 48
// local: 16 4
// args: out:f32:147456 in:f32:147456 in:f32:147456 i32:384
// Each sub-group makes 8 x 16 of the product. Its work-items load the left matrix together, and pass it round.
__attribute__((intel_reqd_sub_group_size(16)))
kernel void sub_group_matmul(global float *c, global const float *a, global const float *b, int n) {
    int column = get_global_id(0), top = get_global_id(1) * 8, lane = get_sub_group_local_id();
    float sums[8] = {0};
    for (int k = 0; k < n; k += 16) {
        float left[8];
        for (int row = 0; row < 8; row++) left[row] = a[(top + row) * n + k + lane];
        for (int j = 0; j < 16; j++) {
            float right = b[(k + j) * n + column];
            for (int row = 0; row < 8; row++) sums[row] += sub_group_broadcast(left[row], j) * right;
        }
    }
    for (int row = 0; row < 8; row++) c[(top + row) * n + column] = sums[row];
}
