// A load whose idle lanes may lie before local memory has a way that starts at its first active lane.
// global: 4096
// local: 64
// lanes: 16
// after: widen
// check: llvm.masked.expandload
kernel void look_back(global int *data, local int *tile, int back) {
    int x = get_local_id(0);
    tile[x] = data[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (x >= back) data[get_global_id(0)] = tile[x - back];
}
