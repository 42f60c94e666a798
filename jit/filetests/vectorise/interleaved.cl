// Bytes that all go through one operation stay in memory's order.
// global: 4096
// lanes: 16
// after: widen
// check: xor <64 x i8>
// not: xor <16 x i8>
kernel void interleaved(global uchar4 *out, global const uchar4 *in) {
    out[get_global_id(0)] ^= in[get_global_id(0)];
}
