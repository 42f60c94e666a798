// Reading, writing and measuring images. All is done in software, except that a texture unit filters 2D images.
//
// Every index is clamped, whatever the sampler says, so no coordinate reads outside an image. A write
// outside it is dropped. The six types share one path: coordinates become (x, y, z or layer), and
// `axes` says how many of them a sampler works on.

#include "texel.h"

// A sampler is a pointer whose address is its bits.
constant void *__translate_sampler_initializer(int bits) { return (constant void *)(ulong)bits; }
#define SAMPLER_BITS(sampler) ((int)__builtin_astype(sampler, ulong))

static int addressing(int sampler) { return sampler & 0xe; }

typedef struct {
    int offset;
    bool is_border;
} Place;

static Place join(Place a, Place b) { return (Place){a.offset + b.offset, a.is_border | b.is_border}; }

static Place place_on_axis(int sampler, int index, int size, int pitch) {
    int clamped = min(max(index, 0), size - 1);
    return (Place){clamped * pitch, addressing(sampler) == CLK_ADDRESS_CLAMP & clamped != index};
}

// With `max` outermost, LLVM folds layer 0 to an offset of 0 without knowing the depth.
static Place place_of_layer(Image image, int layer) { return (Place){max(min(layer, image.depth - 1), 0) * image.slice_pitch}; }

static uint4 fetch(Image image, Place place) {
    uint4 texel = load_texel(image, place.offset);
    return place.is_border ? 0 : texel;
}

// The texels on either side of a coordinate, and the share of the second. A nearest filter has no second.
typedef struct {
    Place first, second;
    float share;
} Span;

// Any image is smaller than these bounds, and a NaN takes the lower one.
static int to_index(float whole) { return __cruller_float_to_int(clamp(whole, -2.0f, 0x1p30f)); }

static float mirrored(float coordinate) { return fabs(coordinate - 2.0f * rint(0.5f * coordinate)); }

static Span span_on_axis(int sampler, float coordinate, int size, int pitch) {
    // A filter reaches past the edge from inside. Hosts that name no addressing expect the border there.
    if (addressing(sampler) == CLK_ADDRESS_NONE && sampler & CLK_FILTER_LINEAR) sampler |= CLK_ADDRESS_CLAMP;
    bool repeats = addressing(sampler) == CLK_ADDRESS_REPEAT;
    if (repeats) coordinate -= floor(coordinate);
    if (addressing(sampler) == CLK_ADDRESS_MIRRORED_REPEAT) coordinate = mirrored(coordinate);
    if (sampler & CLK_NORMALIZED_COORDS_TRUE) coordinate *= size;
    if (sampler & CLK_FILTER_LINEAR) coordinate -= 0.5f;
    float whole = floor(coordinate);
    int first = to_index(whole), second = first + 1;
    if (repeats) {
        first = first < 0 ? size - 1 : first < size ? first : 0;
        second = second < size ? second : 0;
    }
    return (Span){place_on_axis(sampler, first, size, pitch), place_on_axis(sampler, second, size, pitch), coordinate - whole};
}

typedef struct {
    Span x, y, z;
} Footprint;

static Footprint footprint(Image image, int sampler, int axes, float3 at) {
    Footprint spans = {span_on_axis(sampler, at.x, image.width, image.texel_size)};
    if (axes >= 2) spans.y = span_on_axis(sampler, at.y, image.height, image.row_pitch);
    if (axes == 3)
        spans.z = span_on_axis(sampler, at.z, image.depth, image.slice_pitch);
    else
        spans.z.first = place_of_layer(image, at.z == 0.0f ? 0 : to_index(rint(at.z)));
    return spans;
}

BUILTIN static uint4 nearest(Image image, int sampler, int axes, float3 at) {
    Footprint spans = footprint(image, sampler & ~CLK_FILTER_LINEAR, axes, at);
    return fetch(image, join(join(spans.x.first, spans.y.first), spans.z.first));
}

BUILTIN static uint4 nearest(Image image, int sampler, int axes, int3 at) {
    Place x = place_on_axis(sampler, at.x, image.width, image.texel_size);
    Place y = axes >= 2 ? place_on_axis(sampler, at.y, image.height, image.row_pitch) : (Place){0};
    Place z = axes == 3 ? place_on_axis(sampler, at.z, image.depth, image.slice_pitch) : place_of_layer(image, at.z);
    return fetch(image, join(join(x, y), z));
}

BUILTIN static float4 filter(Image image, int sampler, int axes, int3 at) {
    return float_channels(image, nearest(image, sampler, axes, at));
}

// One loop serves both filters, so that tier 1 compiles one copy of the decoding.
BUILTIN static float4 filter(Image image, int sampler, int axes, float3 at) {
    Footprint spans = footprint(image, sampler, axes, at);
    float4 sum = -0.0f;
    int corner = 0;
    do {
        bool right = corner & 1, down = axes >= 2 && corner & 2, behind = axes == 3 && corner & 4;
        Place place = join(right ? spans.x.second : spans.x.first, down ? spans.y.second : spans.y.first);
        float4 channels = float_channels(image, fetch(image, join(place, behind ? spans.z.second : spans.z.first)));
        if (!(sampler & CLK_FILTER_LINEAR)) return channels;
        float weight = right ? spans.x.share : 1.0f - spans.x.share;
        if (axes >= 2) weight *= down ? spans.y.share : 1.0f - spans.y.share;
        if (axes == 3) weight *= behind ? spans.z.share : 1.0f - spans.z.share;
        sum = fma(weight, channels, sum);
    } while (++corner < 1 << axes);
    return sum;
}

static float4 float_colour(Image image, float4 channels) {
    // Each full scale, times its rounded reciprocal, gives exactly 1.
    float scale = 1.0f / full_scale(image);
    channels *= is_unorm(image) | is_snorm(image) ? scale : 1.0f;
    return as_float4(to_rgba(image, as_uint4(channels), as_uint(1.0f)));
}

// Defined at link time: whether the device has a texture unit.
extern constant int __ocl_texture_flag;
// Numbered as in `cruller_abi::nvidia::FilteredImage`. Only the one that repeats takes normalised coordinates.
enum { EDGE_TEXTURE, BORDER_TEXTURE, REPEATING_TEXTURE };
ulong __cruller_image_texture(global const void *image, uint index) __attribute__((const));
// A linear filter. The channels come in the order of memory, and scaled.
float4 __cruller_filter_texture(ulong texture, float x, float y) __attribute__((const));

static float4 texture_colour(global const void *handle, int sampler, float2 at) {
    Image image = describe(handle);
    bool repeats = addressing(sampler) == CLK_ADDRESS_REPEAT, mirrors = addressing(sampler) == CLK_ADDRESS_MIRRORED_REPEAT;
    ulong edge = __cruller_image_texture(handle, EDGE_TEXTURE), border = __cruller_image_texture(handle, BORDER_TEXTURE);
    ulong repeating = __cruller_image_texture(handle, REPEATING_TEXTURE);
    ulong texture = repeats ? repeating : mirrors | addressing(sampler) == CLK_ADDRESS_CLAMP_TO_EDGE ? edge : border;
    if (mirrors) at = (float2)(mirrored(at.x), mirrored(at.y));
    if (sampler & CLK_NORMALIZED_COORDS_TRUE && !repeats) at *= (float2)(image.width, image.height);
    uint4 channels = as_uint4(__cruller_filter_texture(texture, at.x, at.y));
    return as_float4(to_rgba(image, stored_channels(image, channels), as_uint(1.0f)));
}

// The specification leaves a linear filter's precision open. A nearest one must be exact, and is as fast in software.
BUILTIN float4 read_imagef(read_only image2d_t image, sampler_t sampler, float2 at) {
    int bits = SAMPLER_BITS(sampler);
    if (__ocl_texture_flag) {
        if (bits & CLK_FILTER_LINEAR) return texture_colour(HANDLE(image), bits, at);
        bits &= ~CLK_FILTER_LINEAR;
    }
    return float_colour(DESCRIBE(image), filter(DESCRIBE(image), bits, 2, (float3)(at, 0)));
}

static int4 signed_colour(Image image, uint4 texel) {
    return as_int4(to_rgba(image, as_uint4(signed_channels(image, texel)), 1));
}

static uint4 unsigned_colour(Image image, uint4 texel) { return to_rgba(image, unsigned_channels(image, texel), 1); }

static void write(Image image, int3 at, uint4 rgba) {
    uint3 index = as_uint3(at);
    bool inside = index.x < (uint)image.width & (index.y == 0 | index.y < (uint)image.height) &
                  (index.z == 0 | index.z < (uint)image.depth);
    int offset = at.x * image.texel_size + at.y * image.row_pitch + at.z * image.slice_pitch;
    if (inside) store_texel(image, offset, from_rgba(image, rgba));
}

// `...` is the sampler's parameter, if there is one. `xyz` spreads the coordinate `at` over three axes.
#define FLOAT_READ(type, axes, Coordinate, xyz, bits, ...)                                                   \
    BUILTIN float4 read_imagef(type image, __VA_ARGS__ __VA_OPT__(, ) Coordinate at) {                       \
        return float_colour(DESCRIBE(image), filter(DESCRIBE(image), bits, axes, xyz));                      \
    }
#define OTHER_READS(type, axes, Coordinate, xyz, bits, ...)                                                  \
    BUILTIN half4 read_imageh(type image, __VA_ARGS__ __VA_OPT__(, ) Coordinate at) {                        \
        return convert_half4(read_imagef(image, __VA_OPT__(sampler, ) at));                                  \
    }                                                                                                        \
    BUILTIN int4 read_imagei(type image, __VA_ARGS__ __VA_OPT__(, ) Coordinate at) {                         \
        return signed_colour(DESCRIBE(image), nearest(DESCRIBE(image), bits, axes, xyz));                    \
    }                                                                                                        \
    BUILTIN uint4 read_imageui(type image, __VA_ARGS__ __VA_OPT__(, ) Coordinate at) {                       \
        return unsigned_colour(DESCRIBE(image), nearest(DESCRIBE(image), bits, axes, xyz));                  \
    }
#define READS(...) FLOAT_READ(__VA_ARGS__) OTHER_READS(__VA_ARGS__)
#define WRITE(name, Colour, type, Coordinate, xyz)                                                           \
    BUILTIN void name(type image, Coordinate at, Colour colour) {                                            \
        write(DESCRIBE(image), xyz, encode(DESCRIBE(image), colour));                                        \
    }
#define WRITES(...)                                                                                          \
    WRITE(write_imagef, float4, __VA_ARGS__) WRITE(write_imageh, half4, __VA_ARGS__)                         \
    WRITE(write_imagei, int4, __VA_ARGS__) WRITE(write_imageui, uint4, __VA_ARGS__)
#define QUERY(type, Result, name, answer)                                                                    \
    BUILTIN Result get_image_##name(read_only type image) { Image it = DESCRIBE(image); return answer; }     \
    BUILTIN Result get_image_##name(write_only type image) { Image it = DESCRIBE(image); return answer; }    \
    BUILTIN Result get_image_##name(read_write type image) { Image it = DESCRIBE(image); return answer; }

#define UNSAMPLED(type, axes, n, xyz)                                                                        \
    READS(read_only type, axes, int##n, (int3)xyz, CLK_ADDRESS_NONE)                                         \
    READS(read_write type, axes, int##n, (int3)xyz, CLK_ADDRESS_NONE)                                        \
    WRITES(write_only type, int##n, (int3)xyz)                                                               \
    WRITES(read_write type, int##n, (int3)xyz)                                                               \
    QUERY(type, int, width, it.width)                                                                        \
    QUERY(type, int, channel_data_type, it.data_type)                                                        \
    QUERY(type, int, channel_order, it.order)
#define SAMPLED(type, axes, n, xyz, READS_AT_FLOATS)                                                         \
    UNSAMPLED(type, axes, n, xyz)                                                                            \
    READS(read_only type, axes, int##n, (int3)xyz, SAMPLER_BITS(sampler), sampler_t sampler)                 \
    READS_AT_FLOATS(read_only type, axes, float##n, (float3)xyz, SAMPLER_BITS(sampler), sampler_t sampler)

UNSAMPLED(image1d_buffer_t, 1, , (at, 0, 0))
SAMPLED(image1d_t, 1, , (at, 0, 0), READS)
SAMPLED(image1d_array_t, 1, 2, (at.x, 0, at.y), READS)
SAMPLED(image2d_t, 2, 2, (at, 0), OTHER_READS)
SAMPLED(image2d_array_t, 2, 4, (at.xyz), READS)
SAMPLED(image3d_t, 3, 4, (at.xyz), READS)

QUERY(image2d_t, int, height, it.height)
QUERY(image2d_array_t, int, height, it.height)
QUERY(image3d_t, int, height, it.height)
QUERY(image3d_t, int, depth, it.depth)
QUERY(image1d_array_t, size_t, array_size, it.depth)
QUERY(image2d_array_t, size_t, array_size, it.depth)
QUERY(image2d_t, int2, dim, (int2)(it.width, it.height))
QUERY(image2d_array_t, int2, dim, (int2)(it.width, it.height))
QUERY(image3d_t, int4, dim, (int4)(it.width, it.height, it.depth, 0))
