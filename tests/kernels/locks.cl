// Neighbours wait for each other: at a spin lock, at the lock that is advised for GPUs, by ticket, and for a flag.
// global: 40
// local: 40
// args: out:i32:8
kernel void locks(volatile global uint *out) {
    uint i = get_local_id(0);
    if (i < 8) out[i] = 0;
    barrier(CLK_GLOBAL_MEM_FENCE);

    while (atomic_cmpxchg(out, 0, 1)) {}
    out[1] += i;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_xchg(out, 0);

    for (bool done = false; !done;)
        if (atomic_cmpxchg(out + 2, 0, 1) == 0) {
            out[3] += 2;
            mem_fence(CLK_GLOBAL_MEM_FENCE);
            atomic_xchg(out + 2, 0);
            done = true;
        }

    uint ticket = atomic_inc(out + 4);
    while (out[5] != ticket) {}
    atomic_inc(out + 5);

    while (out[6] != i) {}
    out[7] = out[7] / 2 + i;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    out[6] = i + 1;
}
// expect: 0 780 0 80 40 40 40 76
