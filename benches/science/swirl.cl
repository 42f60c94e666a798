// global: 1024 512*
// args: out:u8:2097152* image:1024x1024 f32:3.0
// tolerance: 0.01
// outliers: 0.001
constant sampler_t smooth = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;

kernel void swirl(global uchar4 *dst, read_only image2d_t src, float twist) {
    int2 pixel = (int2)(get_global_id(0), get_global_id(1)), size = (int2)(get_global_size(0), get_global_size(1));
    float2 from_centre = (convert_float2(pixel) + 0.5f) / convert_float2(size) - 0.5f;
    float angle = atan2(from_centre.y, from_centre.x) + twist * exp(-4 * length(from_centre));
    float2 place = 0.5f + length(from_centre) * (float2)(cos(angle), sin(angle));
    dst[pixel.y * size.x + pixel.x] = convert_uchar4_sat_rte(255 * read_imagef(src, smooth, place));
}
