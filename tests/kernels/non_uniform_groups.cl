// A local size that divides the global size along neither axis.
// options: -cl-std=CL3.0
// global: 7 3
// local: 3 2
// args: out:i32:21
// expect: 1006 1006 1006 1106 1106 1106 1202 1006 1006 1006 1106 1106 1106 1202 1013 1013 1013 1113 1113 1113 1211
kernel void non_uniform_groups(global int *out) {
    local atomic_int members;
    atomic_store(&members, 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_fetch_add(&members, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    int is_whole = get_global_size(0) == 7 && get_num_groups(0) == 3 && get_num_groups(1) == 2 && get_global_offset(0) == 0 &&
        get_enqueued_local_size(0) == 3 && get_local_size(0) * get_local_size(1) == atomic_load(&members);
    out[get_global_linear_id()] = is_whole * 1000 + get_group_id(0) * 100 + get_group_id(1) * 10 + atomic_load(&members);
}
