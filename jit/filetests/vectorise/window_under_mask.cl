// Four taps of a sound that may have ended come from a window while every lane still plays.
// global: 4096
// lanes: 16
// after: widen
// check: vpermi2var
kernel void window_under_mask(global float *out, global const float *sound, float pitch, int length) {
    int at = get_global_id(0) * pitch;
    if (at + 3 < length) out[get_global_id(0)] = sound[at] * sound[at + 1] + sound[at + 2] * sound[at + 3];
}
