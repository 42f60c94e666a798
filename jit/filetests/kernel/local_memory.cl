// A GPU's work-group clears its local variables and arguments.
// device: nvidia
// after: clear_local_memory
// needs: clear_local_memory
// check: store <4 x i32> zeroinitializer, ptr addrspace\(3\)
// show: store|call .*(barrier|bytes)
kernel void local_memory(global int *out, local int *given, int at) {
    local int own[64];
    own[at] = 1;
    *out = own[0] + given[0];
}
// > store i32 1, ptr addrspace(3) %, align 4
// > store i32 %, ptr addrspace(1) %, align 4
// > store <4 x i32> zeroinitializer, ptr addrspace(3) %, align 16
// > % = call i32 @__cruller_local_argument_bytes()
// > store i32 0, ptr addrspace(3) %, align 4
// > call void @__cruller_barrier(i32 1)
