// Atomics of each order and scope, of floats too, and through generic pointers.
// options: -cl-std=CL3.0
// global: 64
// local: 64
// args: out:i32:8
// expect: 64 2016 63 -63 128 64 1 2080
void add_by_exchange(volatile atomic_int *sum, int value) {
    int seen = atomic_load_explicit(sum, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(sum, &seen, seen + value, memory_order_acq_rel, memory_order_acquire)) {}
}

kernel void c11_atomics(global atomic_int *out) {
    global atomic_float *floats = (global atomic_float *)out;
    local atomic_int members;
    int id = get_global_id(0);
    if (id < 8) atomic_init(out + id, 0);
    if (get_local_id(0) == 0) atomic_init(&members, 0);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    atomic_fetch_add(out, 1);
    atomic_fetch_add_explicit(floats + 1, id, memory_order_release);
    atomic_fetch_max_explicit(floats + 2, id, memory_order_relaxed, memory_scope_device);
    atomic_fetch_min_explicit(floats + 3, -id, memory_order_acquire, memory_scope_all_devices);
    atomic_fetch_sub(out + 4, -2);
    add_by_exchange(out + 7, id + 1);
    add_by_exchange(&members, 1);
    work_group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE, memory_scope_device);
    if (get_local_id(0) != 0) return;
    atomic_store(out + 5, atomic_load(&members));
    if (atomic_fetch_add(out + 6, 1) == 0)
        for (int i = 1; i < 4; i++) atomic_exchange(out + i, (int)atomic_load(floats + i));
}
