// Packs at the edges run the kernel as it is written, and the others a copy that has no tests.
// global: 100
// args: out:i32:100
constant int weights[100] = {3, 1, 4, [15] = 9, 2, 6, [47] = 5, 8, [62] = 7, 9, 3, [97] = 2, 7, 1};
kernel void stencil_edges(global int *out) {
    int x = get_global_id(0), sum = weights[x];
    if (x >= 2) sum += 1000 * weights[x - 2];
    if (x != 0) sum += 10 * weights[x - 1];
    if (x + 1 < 100) sum += 100 * weights[x + 1];
    else sum = -sum;
    out[x] = sum;
}
// expect: 103 431 3014 1040 4000 0 0 0 0 0 0 0 0 0 900 209 692 9026 2060 6000 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 500 805 58 5080 8000 0 0 0 0 0 0 0 0 0 0 700 907 379 7093 9030 3000 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 200 702 127 -2071
