// A NaN that inlining works out has the same bits as one that the processor makes.
// after: tidy
// needs: canonicalise_nans
// check: store float 0x7FFFFFFFE0000000
float ratio(float x, float y) { return x / y; }
kernel void folded_nan(global float *out) { *out = ratio(0, 0); }
