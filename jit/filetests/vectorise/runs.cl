// A pack that crosses the end of a row loads the neighbours on either side at once.
// global: 4096
// lanes: 16
// after: widen
// check: call <16 x float> @llvm.masked.load\S*\(ptr addrspace\(1\) align 1 %\d+, <16 x i1> %\d+, <16 x float> %\d+\)
kernel void runs(global float *out, global const float *in, int width, int pitch) {
    int id = get_global_id(0);
    out[id] = in[id / width * pitch + id % width];
}
