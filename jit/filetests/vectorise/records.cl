// Three loads of neighbouring floats are one record, which takes three whole vectors.
// global: 4096
// lanes: 16
// after: widen
// not: gather|masked.load
// show: = load
kernel void records(global float *out, global const float *in) {
    int x = get_global_id(0);
    out[x] = in[3 * x] + in[3 * x + 1] + in[3 * x + 2];
}
// > % = load <16 x float>, ptr addrspace(1) %, align 1
// > % = load <16 x float>, ptr addrspace(1) %, align 1
// > % = load <16 x float>, ptr addrspace(1) %, align 1
