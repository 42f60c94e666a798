// A private `volatile` copy of an id does not hide where the lanes' addresses lie.
// global: 4096
// lanes: 16
// after: optimise
// needs: forget_volatile_copies
// not: volatile|gather
kernel void volatile_copy(global float *out, global const float *in) {
    volatile int i = get_global_id(0);
    out[i] = in[i];
}
