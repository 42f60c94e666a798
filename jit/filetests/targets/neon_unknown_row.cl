// Code that serves every launch runs two vectors side by side, as there are registers enough.
// target: aarch64-linux/armv8-a
// after: widen
// check: fmul <8 x float>
kernel void neon_unknown_row(global float *data) {
    data[get_global_id(0)] *= 3;
}
