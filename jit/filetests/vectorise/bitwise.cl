// An `or` whose bits may overlap still gives the lanes' offsets.
// global: 4096
// lanes: 16
// after: optimise
// not: gather|vpermi2var
kernel void bitwise(global float *out, global const float *in) {
    out[get_global_id(0)] = in[get_global_id(0) | 3];
}
