// A private access keeps the alignment that can be proved, and no more.
// after: prove_private_alignment
// needs: prove_private_alignment
// check: load i32, ptr %\d+, align 1
// check: load i16, ptr %\d+, align 2
kernel void alignment(global uint *out, int at) {
    uchar bytes[64];
    bytes[at] = 1;
    uchar *start = bytes;
    out[0] = *(uint *)(start + at) + *(ushort *)(start + 2 * at);
}
