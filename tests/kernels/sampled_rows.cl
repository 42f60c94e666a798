// Addresses that come from floats: ascending, descending, out of order, and too far apart for one window.
// Small tables too.
// global: 64
// local: 64
// args: out:i32:2 in:u8:4096
// expect: 0 64
#define TEN(n) n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8, n + 9
constant uint words[70] = {TEN(0), TEN(10), TEN(20), TEN(30), TEN(40), TEN(50), TEN(60)};
constant uchar bytes[30] = {TEN(0), TEN(10), TEN(20)};

kernel void sampled_rows(global uint *out, global const uchar *in) {
    int x = get_global_id(0), wrong = 0;
    if (x == 0) out[0] = out[1] = 0;
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (float step = -3.25f; step < 9.0f; step += 0.75f) {
        int at = (int)(300.0f + x * step) + (step == 0.5f && x % 16 == 7 ? 90 : 0);
        volatile global const uchar *slow = in;
        uchar3 a = vload3(at, in), b = vload3(at + 1, in);
        wrong += a.x != slow[3 * at] || a.z != slow[3 * at + 2] || b.y != slow[3 * at + 4] || b.z != slow[3 * at + 5];
        wrong += ((global const ushort *)in)[at] != (slow[2 * at] | slow[2 * at + 1] << 8);
        wrong += words[at % 69] + words[at % 69 + 1] != at % 69 * 2 + 1 || bytes[at % 30] != at % 30;
        uint2 pair = vload2(0, (global const uint *)in + at);
        wrong += pair.x >> 24 != slow[4 * at + 3] || (pair.y & 255) != slow[4 * at + 4];
    }
    atomic_add(out, wrong);
    atomic_inc(out + 1);
}
