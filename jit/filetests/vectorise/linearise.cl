// A uniform branch stays a branch and needs no mask. A divergent one is masked, and skipped if no lane takes it.
// global: 4096
// lanes: 16
// after: widen
// check: br i1 .*\n(.*\n)*.*store <16 x i32> splat \(i32 1\)
// check: bitcast <16 x i1> %\d+ to i16
// check: masked.store.*splat \(i32 2\)
// show: br i1|  store|call void @llvm.masked
kernel void linearise(global int *a, global int *b, global const int *in, int flag) {
    size_t x = get_global_id(0);
    if (flag) a[x] = 1;
    if (in[x]) b[x] = 2;
}
// > br i1 %, label %, label %
// > store <16 x i32> splat (i32 1), ptr addrspace(1) %, align 1
// > br i1 %, label %, label %
// > call void @llvm.masked.store.v16i32.p1(<16 x i32> splat (i32 2), ptr addrspace(1) align 1 %, <16 x i1> %)
