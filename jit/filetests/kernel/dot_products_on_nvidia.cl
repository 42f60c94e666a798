// `dp4a` takes the sum that its product is added to.
// device: nvidia
// after: assembly
// check: dp4a\.u32\.s32\s+%r\d+, %r\d+, %r\d+, %r\d+;
kernel void dot_products(global int *sums, global const char4 *a, global const uchar4 *b) {
    size_t i = get_global_id(0);
    sums[i] += dot(a[i], b[i]);
}
