// global: 64
// after: specialise
// needs: specialise
// check: define .*noalias.*noalias
kernel void disjoint_buffers(global int *out, global int *in) {
    out[get_global_id(0)] = *in;
}
