// Few values are live and the row is long, so a pack is four vectors of 16 bytes, moved in pairs.
// global: 4096
// target: aarch64-linux/armv8-a
// after: assembly
// check: (?s)(fmul\s+v\d+\.4s.*){4}
// check: ldp\s+q
// check: stp\s+q
// not: fmul\s+s\d
kernel void neon_width(global float *data) {
    data[get_global_id(0)] *= 3;
}
