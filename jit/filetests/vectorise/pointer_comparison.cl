// Vectors of pointers are compared behind fences, where `instcombine` cannot take them apart.
// global: 4096
// lanes: 16
// after: optimise
// check: llvm.arithmetic.fence.v16f64
kernel void pointer_comparison(global int *out, global const int *in) {
    size_t i = get_global_id(0);
    out[i] = in + in[i] == out + i;
}
