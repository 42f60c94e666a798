// Undefined, but common, and it works on GPUs: the work-items that are left carry on.
// global: 96
// local: 96
// args: out:i32:10 i32:10
kernel void return_before_barrier(global int *out, int count) {
    local int slots[96];
    int i = get_global_id(0);
    if (i >= count) return;
    slots[i] = i * i;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = slots[count - 1 - i];
}
// expect: 81 64 49 36 25 16 9 4 1 0
