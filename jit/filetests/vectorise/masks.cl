// A wide pack's comparisons are masked by each other, and their results are not joined first.
// global: 4096
// lanes: 64
// after: split_masks
// needs: split_masks
// check: = (and|select) <16 x i1>
kernel void masks(global float *out, global const float *a, global const float *b, global const int *c) {
    size_t i = get_global_id(0);
    out[i] = (a[i] > 1) & (b[i] < 2) & (c[i] > 3) ? a[i] : b[i];
}
