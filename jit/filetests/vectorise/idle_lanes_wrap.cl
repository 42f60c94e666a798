// An unsigned index that wraps in idle lanes alone is still contiguous, so nothing is loaded lane by lane.
// global: 4096
// local: 16
// lanes: 16
// after: optimise
// not: cttz
kernel void idle_lanes_wrap(global int *data, local int *tile) {
    uint x = get_local_id(0);
    tile[x] = data[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (x >= 2) data[get_global_id(0)] = tile[x - 2];
}
