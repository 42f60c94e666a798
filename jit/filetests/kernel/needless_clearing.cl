// Of two arrays, only the one that its loops fill to the end loses its clearing.
// after: drop_needless_clearing
// needs: drop_needless_clearing
// check: memset.*i64 2404
// not: memset.*i64 2400
kernel void needless_clearing(global int *data, int at) {
    int filled[20][30], partly_filled[601];
    for (int y = 0; y < 20; y++)
        for (int x = 0; x < 30; x++) filled[y][x] = partly_filled[30 * y + x] = data[x * y];
    *data = filled[at][at] + partly_filled[at];
}
