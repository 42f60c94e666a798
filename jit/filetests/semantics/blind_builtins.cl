// `exp` takes its argument apart, but no NaN's bits show through it, so only the end of the sum is tested.
// after: tidy
// check: fcmp uno
// not: (?s)fcmp uno.*fcmp uno
kernel void blind_builtins(global float *data) {
    data[0] = exp(2 * data[0]) + 1;
}
