// Loops that would never end, and that no work-item enters.
// global: 4
// args: out:i32:4 i32:9
kernel void endless_loops(global int *out, int never) {
    int i = get_global_id(0);
    out[i] = i;
    if (i == never) for (;;) {}
    if (i == never + 1) for (;;) atomic_inc(out);
    while (out[i] == never) {}
    out[i] += 10;
}
// expect: 10 11 12 13
