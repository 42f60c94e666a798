// A source for devices without halves may use their names.
// global: 2
// args: out:i32:2
typedef ushort2 half2;
constant float HALF_MAX = 65504;
static ushort as_half(float x) {
    ushort bits;
    vstore_half(x, 0, (half *)&bits);
    return bits;
}
kernel void own_halves(global uint *out) {
    half2 pair = {as_half(1), as_half(HALF_MAX)};
    out[get_global_id(0)] = get_global_id(0) ? pair.y : pair.x;
}
// expect: 15360 31743
