// Without VNNI, a dot product of bytes is two products of shorts.
// global: 4096
// target: x86_64-linux/x86-64-v3
// after: assembly
// check: vpmaddwd.*ymm
// not: vpmulld|imull
kernel void dot_products(global int *out, global const char4 *a, global const uchar4 *b) {
    size_t i = get_global_id(0);
    out[i] = dot(a[i], b[i]);
}
