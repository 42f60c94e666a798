// Short rows of records at a distance that is no constant, found by a `volatile` copy of the id and by `or`.
// global: 32
// local: 32
// args: out:i32:32 i32:11
kernel void tile_rows(global int *out, int pitch) {
    local int2 tile[44];
    volatile int id = get_local_id(0);
    int i = id, other = 31 - i;
    tile[i / 8 * pitch + i % 8] = (int2)(i, i * i);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = tile[other / 8 * pitch + other % 8].y * 100 + tile[i % 4 * 11 + (i / 4 | 1)].x;
}
// expect: 96101 90009 84117 78425 72901 67609 62517 57625 52903 48411 44119 40027 36103 32411 28919 25627 22505 19613 16921 14429 12105 10013 8121 6429 4907 3615 2523 1631 907 415 123 31
