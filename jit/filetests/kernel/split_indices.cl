// An index that is in bounds is split, though nothing is known of `row` and its sum may wrap.
// local: 64
// after: split_indices
// needs: split_indices
// check: add nsw i32 %2,
// check: getelementptr i8, ptr addrspace\(1\) %\d+, i64 -4
kernel void split_indices(global float *out, global const float *in, int row) {
    int x = get_global_id(0);
    out[x] = in[row + x - 1];
}
