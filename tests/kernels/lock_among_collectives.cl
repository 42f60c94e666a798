// The work-items of a sub-group wait for each other's lock, and then come together again for its functions.
// options: -cl-std=CL3.0
// global: 40
// local: 40
// args: out:i32:4
// expect: 780 1640 40 3
kernel void lock_among_collectives(global volatile int *out) {
    local int lock;
    int id = get_local_id(0);
    if (id < 4) out[id] = 0;
    if (id == 0) lock = 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    int total = work_group_reduce_add(id);
    for (int round = 0; round < 3; round++) {
        while (atomic_cmpxchg(&lock, 0, 1) != 0) {}
        if (round == 0) out[2]++;
        if (round > 0) out[1] += id + 1;
        mem_fence(CLK_GLOBAL_MEM_FENCE);
        atomic_xchg(&lock, 0);
        if (sub_group_all(id < 40) && id == 0) out[3]++;
    }
    if (work_group_any(id == 39) && id == 0) out[0] = total;
}
