// An array that every lane fills alike is kept once, so what is read from it is uniform, and so is the walk through the tree.
// global: 4096
// lanes: 16
// after: widen
// needs: share_uniform_arrays
// check: alloca \[64 x i32\]
// not: gather|<16 x ptr
kernel void uniform_array(global float *sums, global const int2 *children, global const float *weights, int count) {
    if (get_global_id(0) >= count) return;
    int stack[64] = {0};
    float sum = 0;
    for (int depth = 1; depth > 0;) {
        int node = stack[--depth];
        sum += weights[node] * get_global_id(0);
        if (children[node].x) stack[depth++] = children[node].x, stack[depth++] = children[node].y;
    }
    sums[get_global_id(0)] = sum;
}
