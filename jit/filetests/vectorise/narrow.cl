// What `instcombine` does in 64 bits, with a pair of shifts, is done in 32 again.
// after: shape_loops
// needs: narrow
// not: ashr
kernel void narrow(global long *out) {
    int x = get_global_id(0);
    out[get_global_id(0)] = x * 3 + 1;
}
