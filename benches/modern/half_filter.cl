// options: -cl-std=CL3.0
// global: 512 512
// args: out:u8:1048576 image:512x512
// tolerance: 0.01
// Sharpens an image in half precision.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
constant sampler_t clamped = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;

kernel void half_filter(global uchar4 *out, read_only image2d_t picture) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    half4 sum = 0;
    for (int y = -1; y <= 1; y++)
        for (int x = -1; x <= 1; x++)
            sum += convert_half4(read_imagef(picture, clamped, at + (int2)(x, y))) * (x | y ? -0.125h : 2.0h);
    out[get_global_linear_id()] = convert_uchar4_sat(sum * 255.0h);
}
