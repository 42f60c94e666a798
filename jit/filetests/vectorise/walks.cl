// Each lane sums a row of its own, and loads several turns' elements at once.
// global: 1024
// after: optimise
// check: load <(4|8|16) x float>
// needs: unroll_walks
kernel void walks(global float *sums, global const float *rows) {
    int row = get_global_id(0);
    float sum = 0;
    for (int x = 0; x < 1000; x++) sum += rows[row * 1024 + x];
    sums[row] = sum;
}
