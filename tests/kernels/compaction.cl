// Stores to places that are read from memory: first to ones that follow each other, and then to others.
// global: 40
// local: 40
// args: out:i32:28
kernel void compaction(global int *out) {
    local int places[40], shuffled[40];
    int i = get_local_id(0);
    places[i] = (i + 1) / 3;
    shuffled[i] = 14 + i / 3 * 5 % 14;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i % 3 == 2) out[places[i] - 1] = i;
    if (i == 0) out[13] = -1;
    if (i % 3 == 0) out[shuffled[i]] = i;
}
// expect: 2 5 8 11 14 17 20 23 26 29 32 35 38 -1 0 9 18 27 36 3 12 21 30 39 6 15 24 33
