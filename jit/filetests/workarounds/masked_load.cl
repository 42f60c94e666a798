// A masked load stays before the store that overwrites what it read.
// global: 4096
// lanes: 16
// after: optimise
// needs: pin_masked_loads
// check: (?s)call <16 x i32> @llvm.masked.load.*call void @llvm.masked.store
kernel void masked_load(global int *data, global int *out) {
    size_t x = get_global_id(0);
    int old = 5;
    if (out[x]) {
        old = data[x];
        data[x] = 9;
    }
    out[x] = old;
}
