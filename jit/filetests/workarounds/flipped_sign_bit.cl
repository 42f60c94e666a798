// A float may hold an integer, which `neg` would spoil if it looks like a NaN.
// device: nvidia
// after: assembly
// needs: change_signs_exactly
// not: neg.f32
kernel void flipped_sign_bit(global float *data, float packed) {
    data[get_global_id(0)] = as_float(as_uint(packed) ^ 1u << 31);
}
