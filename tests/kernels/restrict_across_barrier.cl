// With `noalias` left on, LLVM deletes the first store and keeps the stale load.
// global: 16
// local: 16
// args: out:i32:16 local:64
int exchange(local int *restrict slots, int lane) {
    slots[lane] = lane * 3;
    barrier(CLK_LOCAL_MEM_FENCE);
    int first = slots[0] + slots[15 - lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    slots[lane] = 1000;
    barrier(CLK_LOCAL_MEM_FENCE);
    int before = slots[1];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane == 1) slots[1] = 5000;
    barrier(CLK_LOCAL_MEM_FENCE);
    return first + slots[1] - before;
}

kernel void restrict_across_barrier(global int *restrict out, local int *restrict slots) {
    out[get_local_id(0)] = exchange(slots, get_local_id(0));
}
// expect: 4045 4042 4039 4036 4033 4030 4027 4024 4021 4018 4015 4012 4009 4006 4003 4000
