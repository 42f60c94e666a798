// Across a barrier, an id is computed again, and only what was loaded is saved.
// local: 64
// lanes: 16
// after: tile
// check: store <16 x i32> %\d+, ptr %
// not: store (i64|<16 x i64>)
kernel void crossing(global int *data) {
    size_t x = get_global_id(0);
    int kept = data[x];
    barrier(CLK_GLOBAL_MEM_FENCE);
    data[x + 64] = kept;
}
