// global: 524288*
// local: 256
// args: out:i32:1048576* in:i32:1048576* local:2048
// Each group sums the prefixes of 512 values, up a tree and down again.
kernel void scan(global uint *dst, global const uint *src, local uint *tree) {
    int own = get_local_id(0), count = 2 * get_local_size(0), first = get_group_id(0) * count, step = 1;
    tree[2 * own] = src[first + 2 * own];
    tree[2 * own + 1] = src[first + 2 * own + 1];
    for (int active = count / 2; active > 0; active /= 2, step *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < active) tree[step * (2 * own + 2) - 1] += tree[step * (2 * own + 1) - 1];
    }
    if (own == 0) tree[count - 1] = 0;
    for (int active = 1; active < count; active *= 2) {
        step /= 2;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < active) {
            int left = step * (2 * own + 1) - 1, right = left + step;
            uint sum = tree[left];
            tree[left] = tree[right];
            tree[right] += sum;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    dst[first + 2 * own] = tree[2 * own];
    dst[first + 2 * own + 1] = tree[2 * own + 1];
}
