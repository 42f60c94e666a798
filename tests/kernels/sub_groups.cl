// Each function of sub-groups against a loop over local memory, in groups whose last sub-group is short. A bit of the
// result is set for each that agrees.
// options: -cl-std=CL3.0
// global: 14 3
// local: 7 3
// args: out:i32:42 in:i32:64
// expect: 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191 8191
#define CHECK(holds) (agreed = agreed << 1 | (holds))
#define OVER(first, end, condition, ...) ({ long sum = 0; for (int k = first; k < end; k++) if (condition) __VA_ARGS__; sum; })

kernel void sub_groups(global uint *out, global const int *in) {
    local int all[21];
    int linear = get_local_linear_id(), x = all[linear] = in[get_global_linear_id()] % 1000, agreed = 0;
    int full = get_max_sub_group_size(), size = get_sub_group_size(), lane = get_sub_group_local_id();
    local int *ours = all + get_sub_group_id() * full;
    sub_group_barrier(CLK_LOCAL_MEM_FENCE);
    CHECK(ours + lane == all + linear && size == min(full, 21 - (linear - lane)) && get_num_sub_groups() == 20 / full + 1);
    CHECK(sub_group_reduce_add((float)x) == OVER(0, size, true, sum += ours[k]));
    CHECK(sub_group_scan_exclusive_add((long)x << 24) == OVER(0, lane, true, sum += (long)ours[k] << 24));
    CHECK(sub_group_scan_inclusive_max((uchar)x) == OVER(0, lane + 1, true, sum = max(sum, (long)(uchar)ours[k])));
    CHECK(sub_group_broadcast((int2)(x, lane), size - 1).x == ours[size - 1]);
    CHECK(sub_group_shuffle(x, (x & 255) % size) == ours[(x & 255) % size]);
    CHECK(sub_group_any(lane == size - 1) & !sub_group_all(lane != 0));
    int next = intel_sub_group_shuffle_down(x, -x, 1);
    CHECK(next == (lane == full - 1 ? -ours[0] : lane == size - 1 ? next : ours[lane + 1]));
    CHECK(intel_sub_group_block_read2((global const uint *)in).y == in[full + lane]);
    if (x & 1) {
        CHECK(sub_group_ballot(x & 2).x == OVER(0, size, (ours[k] & 3) == 3, sum |= 1L << k));
        CHECK(sub_group_non_uniform_reduce_xor(x) == OVER(0, size, ours[k] & 1, sum ^= ours[k]));
        CHECK(sub_group_elect() == (OVER(0, lane, ours[k] & 1, sum++) == 0));
    } else {
        CHECK(sub_group_non_uniform_scan_exclusive_add(x) == OVER(0, lane, ~ours[k] & 1, sum += ours[k]));
        CHECK(sub_group_clustered_reduce_add(x, 4) == OVER(0, size, k / 4 == lane / 4 && ~ours[k] & 1, sum += ours[k]));
        CHECK(sub_group_broadcast_first(x) == OVER(0, size, ~ours[size - 1 - k] & 1, sum = ours[size - 1 - k]));
    }
    int company = 0;
    for (int turn = 0; turn < (x & 7); turn++) company += sub_group_non_uniform_reduce_add(1);
    CHECK(company == OVER(0, size, true, sum += min(x & 7, ours[k] & 7)));
    out[get_global_linear_id()] = agreed;
}
