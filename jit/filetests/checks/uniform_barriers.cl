// Barriers that plainly get the whole group are not counted.
// checked: yes
// after: tidy
// not: atomicrmw
kernel void uniform_barriers(local int *slots, int turns) {
    for (int span = get_local_size(0) / 2; span > turns + get_group_id(0); span /= 2) {
        if (get_local_id(0) < span) slots[get_local_id(0)] += slots[get_local_id(0) + span];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
