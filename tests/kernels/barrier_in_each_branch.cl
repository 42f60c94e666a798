// Groups take different branches, and a private array lives across the barriers.
// global: 8 4
// local: 4 2
// args: out:i32:32
kernel void barrier_in_each_branch(global int *out) {
    local int tile[2][4];
    int x = get_local_id(0), y = get_local_id(1), kept[5];
    for (int i = 0; i < 5; i++) kept[i] = i * (x + 1);
    if (get_group_id(0) == get_group_id(1)) {
        tile[y][x] = 10 * y + x;
        barrier(CLK_LOCAL_MEM_FENCE);
        x = tile[1 - y][3 - x];
    } else {
        for (int turn = 0; turn < 3; turn++) {
            tile[y][get_local_id(0)] = x;
            barrier(CLK_LOCAL_MEM_FENCE);
            x += tile[y][(get_local_id(0) + 1) % 4];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
    out[get_global_id(1) * 8 + get_global_id(0)] = 100 * x + kept[x % 5];
}
// expect: 1303 1204 1103 1000 1202 1602 1206 812 303 204 103 0 1202 1602 1206 812 1202 1602 1206 812 1303
// expect: 1204 1103 1000 1202 1602 1206 812 303 204 103 0
