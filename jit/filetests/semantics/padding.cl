// Private memory starts as zero, so padding has the same bytes everywhere.
// after: tidy
// needs: clear_private_memory
// check: memset.*i8 0, i64 3
// show: ^  (store|call)
typedef struct { char tag; int value; } Padded;

kernel void padding(global Padded *out) {
    Padded own;
    own.tag = 1;
    own.value = 2;
    *out = own;
}
// > call void @llvm.memset.p0.i64(ptr align 1 %, i8 0, i64 3, i1 false)
// > store i8 1, ptr addrspace(1) %, align 4
// > call void @llvm.memcpy.p1.p0.i64(ptr addrspace(1) align 1 %, ptr align 1 %, i64 3, i1 false)
// > store i32 2, ptr addrspace(1) %, align 4
