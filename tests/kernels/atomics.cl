// global: 70
// local: 70
// args: out:i32:8
kernel void atomics(global int *out) {
    local int counts[4];
    int i = get_local_id(0);
    if (i < 8) out[i] = 0;
    if (i < 4) counts[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    atomic_add(out, atomic_inc(&counts[i % 3]));
    atomic_max(&counts[3], i * 37 % 101);
    if (i & 1) {
        int seen;
        do seen = out[1];
        while (atomic_cmpxchg(out + 1, seen, seen + i) != seen);
    }
    atomic_xor(out + 2 + i % 2, i * i);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < 4) out[4 + i] = counts[i];
}
// expect: 782 1225 7444 7313 24 23 23 100
