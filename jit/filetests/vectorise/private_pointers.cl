// A pointer that walks through an array does not keep the lanes' copies apart.
// global: 4096
// lanes: 16
// after: widen
// needs: interleave_arrays
// not: gather|<16 x ptr
kernel void private_pointers(global int *data, int count, int read) {
    int own[64], value = data[get_global_id(0)];
    for (int *at = own; at < own + count; at++) *at = value++;
    data[get_global_id(0)] = own[read];
}
