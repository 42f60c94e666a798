// On a large range, a block runs four groups, which share a barrier and a load. Each tests its own value.
// device: nvidia
// global: 4194304
// local: 256
// after: interleave
// needs: interleave
// check: (?s)(load float, ptr addrspace\(3\).*){4}
// show: call.*barrier|load|store float.*\(3\)
kernel void interleaved_groups(global float *data, global const float *scale) {
    local float row[256];
    row[get_local_id(0)] = data[get_global_id(0)] * *scale;
    barrier(CLK_LOCAL_MEM_FENCE);
    float mirrored = row[255 - get_local_id(0)];
    if (mirrored > 0) data[get_global_id(0)] = mirrored;
}
// > % = load float, ptr addrspace(1) %, align 4
// > % = load float, ptr addrspace(1) %, align 4
// > % = load float, ptr addrspace(1) %, align 4
// > % = load float, ptr addrspace(1) %, align 4
// > % = load float, ptr addrspace(1) %, align 4
// > call void @__cruller_barrier(i32 1)
// > store float %, ptr addrspace(3) %, align 4
// > store float %, ptr addrspace(3) %, align 4
// > store float %, ptr addrspace(3) %, align 4
// > store float %, ptr addrspace(3) %, align 4
// > call void @__cruller_barrier(i32 1) #
// > % = load float, ptr addrspace(3) %, align 4
// > % = load float, ptr addrspace(3) %, align 4
// > % = load float, ptr addrspace(3) %, align 4
// > % = load float, ptr addrspace(3) %, align 4
