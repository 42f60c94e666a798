// Partners within a pair of cache lines and beyond it, at an offset that is no multiple of one.
// global: 64
// local: 64
// args: out:i32:64 i32:0 i32:3
kernel void butterflies(global int *out, int aligned, int misaligned) {
    local int tile[67];
    int i = get_local_id(0), value = i * i % 23;
    for (int distance = 1; distance < 64; distance *= 2) {
        int start = distance & 10 ? misaligned : aligned;
        tile[start + i] = value;
        barrier(CLK_LOCAL_MEM_FENCE);
        value = 2 * value - tile[start + (i ^ distance)];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[i] = value;
}
// expect: -923 19 634 -44 952 -518 -452 184 838 268 -629 -335 -644 100 517 262 577 -56 -809 664 -329 352 292 -647 -533 -194 646 -14 172 -38 -368 286 1096 -491 -1163 598 -1142 1069 1090 -803 -608 19 940 -53 628 -536 -785 157 -1022 784 1228 -1070 790 -1058 -542 958 613 -335 -782 376 -311 676 301 -332
