// A pack takes its places in a list with one atomic, and fills them with one store.
// global: 16
// lanes: 16
// after: widen
// check: llvm.ctpop.i16
// check: atomicrmw add ptr addrspace\(1\) %\d+, i32 %
// check: llvm.experimental.vector.compress.v16f32
// not: atomicrmw add ptr addrspace\(1\) %\d+, i32 1
kernel void append(global float *out, global int *count, global const float *in) {
    float value = in[get_global_id(0)];
    if (value > 0) out[atomic_inc(count)] = value;
}
