// Constants get the answers that variables get, wherever Clang or LLVM could have folded them first.
// after: tidy
// not: poison|undef
// show: store
constant int most = INFINITY;
int rest(int x, int tile) { return x % tile; }

kernel void constants(global int *out) {
    int best = INFINITY, list[2] = {NAN, -1e20f}, zero;
    const uchar wrapped = 256.0f;
    out[0] = best;
    out[1] = most;
    out[2] = list[0];
    out[3] = wrapped + 1;
    out[4] = (uint)-1.0f + 2;
    out[5] = 5 / 0;
    out[6] = 6 / (zero = 0);
    out[7] = 7 + rest(out[0], 0);
}
// > store i32 2147483520, ptr addrspace(1) %, align 4
// > store i32 2147483520, ptr addrspace(1) %, align 4
// > store i32 -2147483648, ptr addrspace(1) %, align 4
// > store i32 1, ptr addrspace(1) %, align 4
// > store i32 2, ptr addrspace(1) %, align 4
// > store i32 5, ptr addrspace(1) %, align 4
// > store i32 6, ptr addrspace(1) %, align 4
// > store i32 7, ptr addrspace(1) %, align 4
