// What is the same in all lanes, or strided, stays scalar.
// global: 4096
// lanes: 16
// after: widen
// check: udiv i32
// not: <16 x i64>|<16 x ptr
// show: load|store|div|mul
kernel void shape(global uint *data, global const uint *scale, uint n) {
    data[get_global_id(0) + n] *= scale[0] / 7;
}
// > % = load i32, ptr addrspace(1) %, align 4
// > % = udiv i32 %, 7
// > % = mul i64 %, 4
// > % = mul i64 %, 4
// > % = load <16 x i32>, ptr addrspace(1) %, align 1
// > % = mul <16 x i32> %, %
// > store <16 x i32> %, ptr addrspace(1) %, align 1
