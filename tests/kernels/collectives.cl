// A work-group's collectives, with more sub-groups than a sub-group has lanes.
// options: -cl-std=CL2.0
// global: 301
// local: 301
// args: out:i32:7
// expect: 45150 296 44850 -7 1 0 123
kernel void collectives(global int *out) {
    int id = get_local_id(0);
    int total = work_group_reduce_add((float)id), inclusive = work_group_scan_inclusive_max(id * 37 % 299);
    long exclusive = work_group_scan_exclusive_add((long)id << 30);
    int least = work_group_reduce_min(id - 7), any = work_group_any(id == 299), all = work_group_all(id != 17);
    int chosen = work_group_broadcast(id, 123);
    if (id == 40) out[1] = inclusive;
    if (id == 300) out[0] = total, out[2] = exclusive >> 30, out[3] = least, out[4] = any, out[5] = all, out[6] = chosen;
}
