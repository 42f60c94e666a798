// global: 10 3
// args: out:i32:30 image:7x2
kernel void image_edges(global int *out, read_only image2d_t image) {
    const sampler_t edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST, border = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
    int2 at = (int2)(get_global_id(0) - 1, get_global_id(1));
    int2 texels = convert_int2_rte(255.0f * (float2)(read_imagef(image, edge, at).x, read_imagef(image, border, at).z));
    out[at.y * 10 + at.x + 1] = 1000 * texels.x + texels.y;
}
// expect: 35000 35091 124086 197 130057 86030 172101 196223 196000 196000 151000 151143 201083 12199
// expect: 143022 252013 117018 171232 171000 171000 151000 151000 201000 12000 143000 252000 117000
// expect: 171000 171000 171000
