// Structs, vectors of three and subsampled indices, in a row that does not fill its last pack.
// global: 21
// args: out:i32:63 in:u8:512
typedef struct { uchar r, g, b; } Pixel;
typedef struct { ushort weight; uchar4 joints; } Vertex;

kernel void records(global int *out, global const uchar *bytes) {
    int x = get_global_id(0);
    Pixel pixel = ((global const Pixel *)bytes)[x];
    Vertex vertex = ((global const Vertex *)bytes)[20 - x];
    int edge = bytes[clamp(x - 2, 0, 17)] - bytes[100 + x / 2] + bytes[200 + (x & ~1)];
    vstore3((int3)(pixel.r + pixel.g * pixel.b, vertex.weight - vertex.joints.w, edge), x, out);
}
// expect: 672 60565 110 2663 65176 110 86 40930 206 9815 52333 178 14266 13347 -26 1343 56103 -58 13618
// expect: 43236 122 8221 33915 19 47695 31266 -18 35704 56930 -60 2756 63115 86 19851 34279 248 17524
// expect: 13742 87 29696 21926 -61 11110 15201 39 1199 53062 157 1179 3690 -131 21777 54711 -135 2892
// expect: 3846 -55 23006 41419 -126 11338 1783 -144
