// A state machine, one of whose states chooses between two ways into its loop.
// global: 12
// args: out:i32:12
kernel void loop_with_three_entries(global uint *out) {
    uint x = get_global_id(0) * 2654435761u, left = (x & 7) + 2;
    if (x & 16) goto b;
    if (x & 32) goto c;
a:  x = x * 3 + 7;
    if (x & 64) goto c;
b:  x += x >> 5;
    if (--left == 0) goto end;
c:  x ^= x << 2;
    if (--left == 0) goto end;
    if (x & 8) goto b;
    goto a;
end:
    out[get_global_id(0)] = x;
}
// expect: 27 2468277925 2489583943 543764823 4166531762 3445949841 2370926212 2165992119
// expect: 3030977647 3420925919 2618244016 2710460671
