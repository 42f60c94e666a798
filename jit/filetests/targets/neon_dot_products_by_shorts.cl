// Before Armv8.2, a dot product of bytes is two products of shorts.
// global: 4096
// target: aarch64-linux/armv8-a
// after: assembly
// check: mul\s+v\d+\.8h
// check: sad[da]lp
// not: dot\s+v
kernel void neon_dot_products_by_shorts(global int *out, global const char4 *a, global const uchar4 *b) {
    size_t i = get_global_id(0);
    out[i] = dot(a[i], b[i]);
}
