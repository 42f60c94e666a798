// A load, a store and a division that would fault, in branches that no work-item takes.
// global: 19
// args: out:i32:19 in:i32:19 i32:0
kernel void idle_lanes_stay_idle(global int *out, global int *in, int zero) {
    int i = get_global_id(0), result = i;
    long far = 1L << 44;
    if (in[i] == 12345) result = in[far] / zero;
    if (in[i] == 54321) in[far + i] = 1;
    if (i % 2) result += in[i % 2 ? i : far] & 7;
    if (i > 16) result += (int)(1000L / (i - 16));
    out[i] = result;
}
// expect: 0 5 2 5 4 9 6 14 8 13 10 15 12 16 14 17 16 1021 518
