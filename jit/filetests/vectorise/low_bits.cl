// The last of four neighbours stays in their record, though LLVM writes its index as `i | 3`.
// global: 4096
// lanes: 16
// after: restore_sums
// needs: restore_sums
// check: add nsw i64 %\d+, 3
kernel void low_bits(global float *out, global const float *in) {
    size_t first = get_global_id(0) / 4 * 4;
    out[get_global_id(0)] = in[first] * in[first + 1] + in[first + 2] * in[first + 3];
}
