// Once an array of sums has become registers, the tests of its stores leave the loop.
// lanes: 1
// global: 1
// after: optimise
// needs: sink_nan_tests
// check: = fadd .*\n(.*(fadd|load|getelementptr|add|or|icmp).*\n)*  br i1
// check: fcmp uno
kernel void sink_nan_tests(global float *out, global const float *in, int turns) {
    float sums[2] = {0, 0};
    for (int turn = 0; turn < turns; turn++)
        for (int i = 0; i < 2; i++) sums[i] += in[2 * turn + i];
    out[0] = sums[0];
    out[1] = sums[1];
}
