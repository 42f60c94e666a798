// Away from the edge, a clamped index is contiguous. One scalar test finds that out.
// global: 4096
// lanes: 16
// after: widen
// check: load <16 x float>, ptr addrspace\(1\)
// not: gather|vpermi2var
kernel void predict(global float *out, global const float *in, int last) {
    int x = get_global_id(0);
    out[x] = in[min(x + 1, last)];
}
