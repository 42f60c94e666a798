// The fourth element of a 3-vector is stored as zero.
// after: tidy
// needs: define_semantics
// check: store <4 x i32> <i32 1, i32 2, i32 3, i32 0>
kernel void three_vector(global int3 *out) {
    int3 value = (int3)(1, 2, 3);
    *out = value;
}
