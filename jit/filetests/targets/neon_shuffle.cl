// A sub-group of 16 words is one table of four vectors.
// global: 4096
// local: 64
// target: aarch64-linux/armv8-a
// after: assembly
// check: tbl\s+v\d+\.16b, \{( v\d+\.16b,){3} v\d+\.16b \}
kernel void neon_shuffle(global int *data, global const uint *from) {
    size_t i = get_global_id(0);
    data[i] = intel_sub_group_shuffle(data[i], from[i]);
}
