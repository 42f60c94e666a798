// In a buffer of any size, `i - 1` may wrap to an element that exists.
// after: split_indices
// not: nsw|i64 -1
kernel void split_indices_unguarded(global uchar *out, int i) {
    out[i - 1] = 1;
}
