// LLVM's own vectorisers never run, so code for one work-item at a time stays scalar.
// global: 4096
// lanes: 1
// after: optimise
// not: <\d+ x i32>
kernel void no_loop_vectoriser(global int *out, global const int *in) {
    for (int i = 0; i < 8; i++) out[8 * get_global_id(0) + i] = in[8 * get_global_id(0) + i] + 1;
}
