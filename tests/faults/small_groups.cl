// A group that is one sub-group needs no barrier for its collectives, but must still reach them whole.
// options: -cl-std=CL3.0
// global: 16
// local: 8
// args: out:i32:16
kernel void sum(global int *out) {
    if (get_global_id(0) >= 13) return;
    out[get_global_id(0)] = work_group_reduce_add(1); // fails: sum (*): only part of the work-group reaches this barrier
}
