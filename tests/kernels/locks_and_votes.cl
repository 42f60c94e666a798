// Neighbours take a lock with a sub-group's function just before it, and with one within it. A flag ends a loop of votes.
// options: -cl-std=CL3.0
// global: 8
// local: 8
// args: out:i32:4
// expect: 0 56 8 32
kernel void locks_and_votes(global volatile int *out) {
    int id = get_local_id(0);
    if (id < 4) out[id] = 0;
    barrier(CLK_GLOBAL_MEM_FENCE);

    int last = sub_group_reduce_max(id);
    for (bool done = false; !done;) {
        if (atomic_cmpxchg(out, 0, 1) == 0) {
            out[1] += last;
            mem_fence(CLK_GLOBAL_MEM_FENCE);
            atomic_xchg(out, 0);
            done = true;
        }
    }

    while (atomic_cmpxchg(out, 0, 1) != 0) {}
    out[2] += popcount(sub_group_ballot(1).x);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_xchg(out, 0);
    barrier(CLK_GLOBAL_MEM_FENCE);

    bool done = false;
    while (!done) {
        if (sub_group_broadcast_first(id % 2) == id % 2) {
            atomic_add(out + 3, popcount(sub_group_ballot(1).x));
            done = true;
        }
    }
}
