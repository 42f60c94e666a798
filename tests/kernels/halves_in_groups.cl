// Halves in collectives, shuffles and asynchronous copies. Each sum is exact, so its order does not matter.
// options: -cl-std=CL3.0
// global: 32
// local: 16
// args: out:i32:32 in:i32:32 in:i32:16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void halves_in_groups(global uint *out, global const uint *in, global half *scratch) {
    local half copy[16];
    uint i = get_global_id(0);
    half x = in[i] % 16 * 0.25f;
    scratch[i] = x;
    barrier(CLK_GLOBAL_MEM_FENCE);
    event_t copied = async_work_group_copy(copy, scratch + 16 * get_group_id(0), 16, 0);
    wait_group_events(1, &copied);
    half there_and_back = sub_group_shuffle_xor(intel_sub_group_shuffle_xor(x, 1), 1);
    half4 seen = {work_group_scan_inclusive_add(x), work_group_reduce_max(x), copy[15 - i % 16], there_and_back};
    uint4 fields = convert_uint4(seen * 4.0h) << (uint4)(0, 8, 12, 16);
    out[i] = fields.x + fields.y + fields.z + fields.w;
}
// expect: 208643 810767 48911 155409 446231 851747 315175 499502 622391 806723 1036114 814942 339811 724846 380787 147317 73217 798221 466452 507419 462370 32290 921136 806460 314944 60992 462407 32327 753234 97875 183893 73302
