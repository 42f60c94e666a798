// From Armv8.2 on, a dot product of bytes is an instruction.
// global: 4096
// target: aarch64-linux/armv8.2-a
// after: assembly
// check: udot\s+v\d+\.4s
// not: mul\s+v|ml[as]
kernel void neon_dot_products(global uint *out, global const uchar4 *a, global const uchar4 *b) {
    size_t i = get_global_id(0);
    out[i] = dot(a[i], b[i]);
}
