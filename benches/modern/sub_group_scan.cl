// options: -cl-std=CL3.0
// global: 4096*
// local: 64
// args: out:i32:262144* in:i32:262144*
// Each sub-group makes the prefix sums of 1,024 neighbouring numbers.
__attribute__((intel_reqd_sub_group_size(16)))
kernel void sub_group_scan(global uint *sums, global const uint *terms) {
    uint at = get_global_id(0) / 16 * 1024 + get_sub_group_local_id(), carried = 0;
    for (int step = 0; step < 64; step++, at += 16) {
        uint sum = carried + sub_group_scan_inclusive_add(terms[at]);
        sums[at] = sum;
        carried = sub_group_broadcast(sum, 15);
    }
}
