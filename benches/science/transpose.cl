// global: 1024 1024*
// local: 16 16
// args: out:f32:1048576* in:f32:1048576*
kernel void transpose(global float *dst, global const float *src) {
    local float tile[16][17];
    int x = get_local_id(0), y = get_local_id(1), left = get_group_id(0) * 16, top = get_group_id(1) * 16;
    tile[y][x] = src[(top + y) * get_global_size(0) + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    dst[(left + y) * get_global_size(1) + top + x] = tile[x][y];
}
