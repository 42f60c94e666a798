// Addresses with no pattern keep a scalar base and 32-bit indices.
// global: 4096
// target: x86_64-linux/x86-64-v3
// lanes: 8
// after: widen
// check: load volatile i32
// not: <8 x i64>|<8 x ptr
kernel void scattered(global float *out, global const float *in, global const int *from) {
    out[get_global_id(0)] = in[from[get_global_id(0)]];
}
