// Groups that share their barriers, but branch and loop each in its own way between them.
// global: 32 8
// local: 4 2
// args: out:i32:16 local:32 i32:3
// expect: 192 986 168 986 449 818 106 932 811 608 552 759 651 448 160 491
kernel void groups_that_part(global uint *out, local uint *sums, int rounds) {
    local uint last;
    uint own = get_local_id(1) * 4 + get_local_id(0), group = get_group_id(1) * 8 + get_group_id(0), kept[4];
    for (int round = 0; round < rounds * 30; round++) {
        uint x = get_global_id(0) * 7 + get_global_id(1) + round;
        while (x % 5 != group % 5) x += 3;
        switch (x & 3) {
        case 0: kept[own & 3] += x;
        case 2: x ^= last; break;
        case 3: x += kept[round & 3];
        }
        sums[own] += x;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own == (group + round) % 8) last = sums[own ^ 1] + get_num_groups(0);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (own == 0 && group % 2 == get_group_id(1) % 2) out[group / 2] = (last + sums[7]) % 1000;
}
