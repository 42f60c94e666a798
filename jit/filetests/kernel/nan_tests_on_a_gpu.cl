// Sums in a private array are tested for NaN where they are stored at last, and not at each step.
// device: nvidia
// global: 4096
// after: assembly
// needs: restore_nan_tests
// not: (?s)(setp\.(nan|num).*){3}
kernel void nan_tests_on_a_gpu(global float *out, global const float *in, int n) {
    float sums[2] = {0};
    for (int i = 0; i < n; i += 4)
        for (int step = 0; step < 4; step++)
            for (int j = 0; j < 2; j++) sums[j] += in[get_global_id(0) + i + step] * in[2 * step + j];
    for (int j = 0; j < 2; j++) out[j * 4096 + get_global_id(0)] = sums[j];
}
