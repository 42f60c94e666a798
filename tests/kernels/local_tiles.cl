// A scan that looks back past the start of local memory in its idle lanes, and a tile that is read across.
// global: 32
// local: 32
// args: out:i32:32 in:i32:1024 local:128
kernel void local_tiles(global uint *out, global const uint *in, local uint *sums) {
    local uint tile[32][33];
    int x = get_local_id(0);
    for (int y = 0; y < 32; y++) tile[y][x] = in[y * 32 + x];
    sums[x] = in[x];
    for (uint back = 1; back < 32; back *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        uint earlier = x >= back && x % 7 != 3 ? sums[x - back] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[x] += earlier;
    }
    uint sum = sums[x];
#pragma nounroll
    for (int y = 0; y < 32; y++) sum = sum * 3 + tile[x][y] + (x != y ? tile[31 - x][31 - y] : 0);
    out[x] = sum;
}
// expect: -764580182 -969509463 306020815 -380032719 -1381641672 -1188702467 -331942791 -396263690 1861043871
// expect: -1549028290 -321500366 -1474340164 1493497910 1871932111 -668178697 -1433363396 2108794044 -2027309289
// expect: -903354357 -322831822 -493699702 -1635388530 626019640 765090804 1419109920 -2114398205 -330346298
// expect: -1266735711 -1025294610 1203293439 397693686 -1960117282
