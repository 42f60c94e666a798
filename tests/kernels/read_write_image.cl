// Work-items read what they and their neighbours wrote to one image, by texels of floats and halves and by blocks.
// options: -cl-std=CL2.0
// global: 32
// local: 32
// args: out:i32:32 image:32x1
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void read_write_image(global uint *out, read_write image2d_t image) {
    int i = get_global_id(0);
    int2 own = {i, 0}, block = {4 * (i - get_sub_group_local_id()), 0};
    write_imageh(image, own, read_imageh(image, own).wzyx);
    barrier(CLK_IMAGE_MEM_FENCE);
    uint texel = intel_sub_group_block_read(image, block);
    uint neighbour = rint(read_imagef(image, own ^ (int2)(1, 0)).x * 255);
    barrier(CLK_IMAGE_MEM_FENCE);
    intel_sub_group_block_write(image, block, ~texel);
    atomic_work_item_fence(CLK_IMAGE_MEM_FENCE, memory_order_acq_rel, memory_scope_work_item);
    out[i] = (texel ^ neighbour) + 3 * (uint)rint(read_imagef(image, own).x * 255);
}
// expect: 587685219 2081773712 10667886 2197306210 1443831855 2894948140 3302350914 2548798124 3373159392 207145360 2412714206 4244246407 1966806129 2877287145 2237055292 4064909575 2167827912 1555037525 3079075781 1205348833 938936691 3232179740 1860070147 3159689704 1685759711 2417491625 2005254391 3233132358 2880037812 1629440823 1926982696 3511744631
