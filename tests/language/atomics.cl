// global: 64
// local: 32
// args: out:i32:10 i32:5
// expect: 64 64 63 -3 4 1 64 -2 11 64
// Clang's atomics, with operations and orders that OpenCL C's own lack.
kernel void atomics(global int *out, int five) {
    local int count;
    local float sum, most;
    local uint ring, back, bits;
    if (get_local_id(0) == 0) count = sum = ring = back = 0, most = -1, bits = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    __sync_fetch_and_add(&count, 2);
    __atomic_fetch_add(&sum, 3.0f, __ATOMIC_ACQ_REL);
    __atomic_fetch_sub(&sum, 1.0f, __ATOMIC_RELEASE);
    __atomic_fetch_max(&most, 2.0f * get_local_id(0) + 1, __ATOMIC_ACQUIRE);
    __atomic_fetch_uinc(&ring, 6, __ATOMIC_CONSUME);
    __atomic_fetch_udec(&back, 2, __ATOMIC_RELAXED);
    if (get_local_id(0) < five) __sync_fetch_and_nand(&bits, -1);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_global_id(0) != 0) return;

    int own[2] = {five, five};
    float least = 1;
    __atomic_fetch_add(own + five % 2, 6, __ATOMIC_SEQ_CST);
    __atomic_fetch_min(&least, 2.0f - five, __ATOMIC_SEQ_CST);
    __atomic_store_n(out, __atomic_load_n(&count, __ATOMIC_ACQUIRE), __ATOMIC_RELEASE);
    __atomic_store_n(out + 1, (int)sum, __ATOMIC_SEQ_CST);
    out[2] = most;
    out[3] = least;
    out[4] = ring;
    out[5] = back;
    out[6] = __atomic_load_n(out, __ATOMIC_SEQ_CST);
    out[7] = bits;
    out[8] = __sync_val_compare_and_swap(own + five % 2, 11, 0);
    // The order need not be a constant.
    __atomic_store_n(out + 9, count, five);
}
