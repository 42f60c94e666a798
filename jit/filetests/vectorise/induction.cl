// A pointer that every lane advances alike is its start plus one scalar, so its loads stay contiguous.
// global: 4096
// lanes: 16
// after: widen
// needs: split_inductions
// check: load <16 x float>, ptr addrspace\(1\)
// not: gather
kernel void induction(global float *out, global const float *in, int steps, int pitch) {
    int x = get_global_id(0);
    global const float *at = in + max(x - 1, 0);
    float sum = 0;
    for (int step = 0; step < steps; step++, at += pitch) sum += *at;
    out[x] = sum;
}
