// A column of a tile is read by plain loads at constant offsets.
// global: 4096 16
// local: 16 16
// lanes: 16
// after: optimise
// check: getelementptr (inbounds )?(nuw )?i8, ptr addrspace\(3\) %\d+, i64 1020
// not: gather
kernel void column(global float *data) {
    local float tile[16][17];
    size_t x = get_local_id(0), y = get_local_id(1), at = get_global_id(1) * 4096 + get_global_id(0);
    tile[y][x] = data[at];
    barrier(CLK_LOCAL_MEM_FENCE);
    data[at] = tile[x][y];
}
