// The lanes' arrays are interleaved, so one index for all lanes is one vector, and one `memset` clears them all.
// global: 4096
// lanes: 16
// after: widen
// needs: interleave_arrays
// check: call void @llvm.memset.*i64 16384
// not: gather|<16 x ptr
kernel void private_arrays(global int *data, int written, int read) {
    int own[256];
    own[written] = data[get_global_id(0)];
    data[get_global_id(0)] = own[read];
}
