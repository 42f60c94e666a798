// Private memory that is indexed by lane, read as another type, and reached through a chosen pointer.
// global: 18
// args: out:i32:18
kernel void private_pointers(global int *out) {
    int x = get_global_id(0), odd[6] = {1, 3, 5, 7, 9, 11}, even[6] = {0}, words[4];
    for (int i = 0; i < 4; i++) words[i] = 0x01020304 * (i + x);
    even[x % 6] = x;
    int *chosen = x & 1 ? odd : even;
    chosen[x / 3] += 100;
    out[x] = ((uchar *)words)[x % 16] + 1000 * (odd[x % 5] + even[x / 3]);
}
// expect: 101000 3003 105004 7003 109020 1018 103014 105008 115040 18033 101024 3013 105060 7048 109034
// expect: 1018 103064 22051
