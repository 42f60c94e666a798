// A function that stays a call keeps the alignment that all its callers prove.
// after: prove_private_alignment
// needs: prove_private_alignment
// check: load i64, ptr %\d+, align 8
// check: load i32, ptr %\d+, align 2
#define TEN(step) step step step step step step step step step step
__attribute__((noinline)) ulong large(ulong *whole, uint *part) {
    ulong x = *whole + *part;
    TEN(TEN(TEN(x = x * x + 3;)))
    return x;
}

kernel void alignment(global ulong *out, int at) {
    ulong words[8] = {1, 2, 3};
    out[0] = large(words + at, (uint *)words) + large(words, (uint *)((ushort *)words + at));
}
