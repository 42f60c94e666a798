// NEON cannot multiply longs, so the high words come from its widening products.
// global: 4096
// target: aarch64-linux/armv8-a
// after: assembly
// check: umull2\s+v
// check: uzp2\s+v
// not: umulh|fmov\s+x
kernel void neon_products(global uint *a, global const uint *b) {
    size_t i = get_global_id(0);
    a[i] = mul_hi(a[i], b[i]);
}
