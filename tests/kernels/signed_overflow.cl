// A spatial hash overflows `int`, and an index gets back into its buffer only by wrapping.
// global: 12
// args: out:i32:12 i32:2147483647
kernel void signed_overflow(global int *out, int most) {
    int i = get_global_id(0), cell = (i * 73856093 * 7 ^ i * 19349663) % 1000;
    out[i + most + most + 2] = cell < 0 ? cell + 1000 : cell;
}
// expect: 0 36 72 108 144 468 920 252
// expect: 992 660 232 876
