// Words are read and written at every offset in a private array of bytes.
// global: 8
// args: out:i32:8
uint read_word(uchar *at) { return *(uint *)at; }

kernel void misaligned_private(global uint *out) {
    int i = get_global_id(0);
    uchar bytes[16], *start = bytes;
    for (int at = 0; at < 16; at++) bytes[at] = at + 16 * i;
    *(ushort *)(start + i + 1) = 0xffee;
    out[i] = read_word(start + i);
}
// expect: 67104256 352316945 637529634 922742323 1207955012 1493167701 1778380390 2063593079
