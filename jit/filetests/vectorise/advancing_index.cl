// An index that advances through a loop is no more likely to wrap than one that is worked out anew, so it needs no test.
// global: 256 256
// local: 16 16
// lanes: 16
// after: widen
// needs: split_advancing_indices
// not: <16 x ptr|<16 x i32>
kernel void advancing_index(global float *sums, global const float *rows, int n) {
    float sum = 0;
    int at = (int)get_global_id(1) * n + (int)get_local_id(0);
    for (int base = 0; base < n; base += 16, at += 16) {
        sum += rows[at];
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
    sums[get_global_id(1) * 256 + get_global_id(0)] = sum;
}
