// The partners of a butterfly are picked from a pair of cache lines.
// global: 4096
// local: 256
// lanes: 32
// after: widen
// check: llvm.ptrmask
// check: vpermi2var
kernel void lines(global float *data, int distance) {
    local float tile[256];
    int i = get_local_id(0);
    tile[i] = data[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    data[get_global_id(0)] = min(tile[i], tile[i ^ distance]);
}
