// global: 37
// args: out:i32:37
kernel void loops_with_many_exits(global int *out) {
    int i = get_global_id(0), n = i + 1, steps = 0, row;
    for (row = 0; row < 6; row++)
        for (int column = 0; column < 50; column++) {
            if (n == 1) goto found;
            n = n & 1 ? 3 * n + 1 : n / 2;
            if (n % 5 == 0) continue;
            if (n % 7 == 0) break;
            if (++steps > 40) {
                out[i] = -row;
                return;
            }
        }
found:
    out[i] = 100 * steps + row;
}
// expect: 0 100 500 200 500 600 1200 300 1203 500 1000 700 500 1201 900 400 800 1303 1600 500 700 1100
// expect: 700 800 1900 600 -5 1202 1400 900 -5 500 1900 900 700 1403 1205
