// A loop that counts to a bound in memory waits for nobody, though it has an atomic.
// global: 4096
// lanes: 16
// after: widen
// check: fmul <16 x float>
kernel void stored_bound(global int *found, global int *count, global const int *tries, global const float *in) {
    float value = in[get_global_id(0)];
    for (int i = 0; i < *tries; i++) {
        value *= in[i];
        if (value > 1) found[atomic_inc(count)] = i;
    }
}
