// -0 fails the test and gives +0, where `min` would give -0.
// device: nvidia
// after: assembly
// needs: keep_chosen_zeros
// not: min.f32
kernel void chosen_zero(global float *data) {
    float x = data[get_global_id(0)];
    data[get_global_id(0)] = x < 0 ? x : 0;
}
