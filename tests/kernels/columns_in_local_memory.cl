// Groups that are one column wide, which tier 2 runs side by side with their local memory interleaved.
// global: 21 4
// local: 1 4
// args: out:i32:21 local:16
// expect: 21 23 29 30 25 36 33 49 37 30 51 76 21 47 77 66 37 72 57 97 61
kernel void columns_in_local_memory(global int *out, local int *column) {
    local uchar2 pairs[4];
    int x = get_global_id(0), y = get_local_id(1);
    column[y] = x * y;
    pairs[y] = (uchar2)(x, y);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (y == 0) out[get_group_id(0)] = column[x % 4] + pairs[3].x * pairs[x % 3].y + get_num_groups(0);
}
