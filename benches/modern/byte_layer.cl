// options: -cl-std=CL3.0
// global: 256 256*
// args: out:i32:65536* in:i32:32768* in:i32:32768
// A quantised layer of 512 inputs and 256 outputs, with four bytes to a word.
kernel void byte_layer(global int *out, global const uint *activations, global const uint *weights) {
    int neuron = get_global_id(0), sample = get_global_id(1), sum = 0;
    for (int k = 0; k < 128; k++) sum += dot_4x8packed_us_int(activations[sample * 128 + k], weights[k * 256 + neuron]);
    out[sample * 256 + neuron] = sum;
}
