// An image's texels: where they are, and how their bytes become channels and back.
//
// At tier 2 the format is a constant, and each choice folds away. At tier 1 it is not, and a filter kernel
// has dozens of reads. So a read has few branches, which are what tier 1 is slow to compile: it selects,
// on conditions that all reads of one image share.

#pragma once

#include "../builtin.h"

global uchar *__cruller_image_data(global const void *image) __attribute__((const));
uint __cruller_image_word(global const void *image, uint index) __attribute__((const));

// Mirrors `cruller_abi::ImageDescriptor`.
typedef struct {
    global uchar *data;
    int order, data_type, width, height, depth, texel_size, row_pitch, slice_pitch;
} Image;

static Image describe(global const void *image) {
#define WORD(index) __cruller_image_word(image, index)
    return (Image){__cruller_image_data(image), WORD(0), WORD(1), WORD(2), WORD(3), WORD(4), WORD(5), WORD(6), WORD(7)};
}

#define HANDLE(image) __builtin_astype(image, global const void *)
#define DESCRIBE(image) describe(HANDLE(image))

#define TYPE_BIT(type) (1 << ((type) - CLK_SNORM_INT8))
#define ORDER_BIT(order) (1 << ((order) - CLK_R))
#define ALPHA_FIRST (ORDER_BIT(CLK_A) | ORDER_BIT(CLK_ARGB))

static bool has_order(Image image, int order_bits) { return ORDER_BIT(image.order) & order_bits; }
static bool has_type(Image image, int type_bits) { return TYPE_BIT(image.data_type) & type_bits; }

static int channel_bits(Image image) {
    int narrow = TYPE_BIT(CLK_SNORM_INT8) | TYPE_BIT(CLK_UNORM_INT8) | TYPE_BIT(CLK_SIGNED_INT8) | TYPE_BIT(CLK_UNSIGNED_INT8);
    int wide = TYPE_BIT(CLK_FLOAT) | TYPE_BIT(CLK_SIGNED_INT32) | TYPE_BIT(CLK_UNSIGNED_INT32);
    return has_type(image, narrow) ? 8 : has_type(image, wide) ? 32 : 16;
}

static uint largest_unsigned(Image image) { return UINT_MAX >> (32 - channel_bits(image)); }

static bool is_unorm(Image image) { return has_type(image, TYPE_BIT(CLK_UNORM_INT8) | TYPE_BIT(CLK_UNORM_INT16)); }
static bool is_snorm(Image image) { return has_type(image, TYPE_BIT(CLK_SNORM_INT8) | TYPE_BIT(CLK_SNORM_INT16)); }

// The integer that stands for 1.0 in a normalised type.
static float full_scale(Image image) { return (int)(largest_unsigned(image) >> is_snorm(image)); }

// A texel is only sure to be aligned as its host pointer was.
typedef uint2 __attribute__((aligned(4))) two_words;
typedef uint4 __attribute__((aligned(4))) four_words;

// Reading

// The bytes of a texel, then zeros.
static uint4 load_texel(Image image, int offset) {
    global const uchar *texel = image.data + offset;
    switch (image.texel_size) {
    case 1: return (uint4)(*texel, 0, 0, 0);
    case 2: return (uint4)(*(global const ushort *)texel, 0, 0, 0);
    case 4: return (uint4)(*(global const uint *)texel, 0, 0, 0);
    case 8: return (uint4)(*(global const two_words *)texel, 0, 0);
    default: return *(global const four_words *)texel;
    }
}

// Unlike `?:`, this has both values first, so it stays a select.
static uint4 choose(bool condition, uint4 yes, uint4 no) { return condition ? yes : no; }

// The channels in the order of memory, each extended by its sign.
static int4 signed_channels(Image image, uint4 texel) {
    int size = channel_bits(image);
    uint4 words = choose(size < 16, texel.xxxx, choose(size < 32, texel.xxyy, texel));
    // A shift takes its count modulo 32.
    return as_int4(words << ((uint4)(3, 2, 1, 0) * size)) >> (32 - size);
}

static uint4 unsigned_channels(Image image, uint4 texel) {
    return as_uint4(signed_channels(image, texel)) & largest_unsigned(image);
}

// A normalised type stays unscaled, so that a filter scales once.
static float4 float_channels(Image image, uint4 texel) {
    int largest = largest_unsigned(image);
    int4 channels = max(signed_channels(image, texel), is_snorm(image) ? -(largest >> 1) : INT_MIN);
    channels &= is_snorm(image) ? -1 : largest;
    if (image.data_type == CLK_HALF_FLOAT)
        return __builtin_convertvector(as_half4(convert_ushort4(channels)), float4);
    return as_float4(choose(image.data_type == CLK_FLOAT, texel, as_uint4(convert_float4(channels))));
}

// A texture unit makes up the channels that a texel lacks. This has zeros there, as `load_texel` does.
static uint4 stored_channels(Image image, uint4 channels) {
    bool has_four = has_order(image, ORDER_BIT(CLK_RGBA) | ORDER_BIT(CLK_BGRA) | ORDER_BIT(CLK_ARGB));
    return choose(has_four, channels, (uint4)(channels.x, has_order(image, ORDER_BIT(CLK_RG)) ? channels.y : 0, 0, 0));
}

// From the order of memory to RGBA. A texel of zeros gives the border colour that the order calls for.
static uint4 to_rgba(Image image, uint4 channels, uint one) {
    channels = choose(has_order(image, ALPHA_FIRST), channels.yzwx, channels);
    channels = choose(has_order(image, ORDER_BIT(CLK_BGRA)), channels.zyxw, channels);
    channels = choose(has_order(image, ORDER_BIT(CLK_INTENSITY) | ORDER_BIT(CLK_LUMINANCE)), channels.xxxx, channels);
    int opaque = ORDER_BIT(CLK_R) | ORDER_BIT(CLK_RG) | ORDER_BIT(CLK_LUMINANCE);
    return choose(has_order(image, opaque), (uint4)(channels.xyz, one), channels);
}

// Writing

static uint4 from_rgba(Image image, uint4 rgba) {
    return choose(has_order(image, ALPHA_FIRST), rgba.wxyz, choose(has_order(image, ORDER_BIT(CLK_BGRA)), rgba.zyxw, rgba));
}

// Each of these leaves a channel in the low bits of its element.
BUILTIN static uint4 encode(Image image, uint4 colour) { return min(colour, largest_unsigned(image)); }

BUILTIN static uint4 encode(Image image, int4 colour) {
    int largest = largest_unsigned(image) >> 1;
    return as_uint4(clamp(colour, ~largest, largest));
}

BUILTIN static uint4 encode(Image image, float4 colour) {
    if (image.data_type == CLK_FLOAT) return as_uint4(colour);
    if (image.data_type == CLK_HALF_FLOAT)
        return convert_uint4(as_ushort4(__builtin_convertvector(colour, half4)));
    float scale = full_scale(image);
    float4 scaled = colour * scale;
    // Either way, a NaN becomes 0.
    scaled = is_unorm(image) ? (scaled > 0.0f ? scaled : 0.0f) : (scaled == scaled ? max(scaled, -scale - 1.0f) : 0.0f);
    return as_uint4(min(scaled, scale) + ROUNDER);
}

BUILTIN static uint4 encode(Image image, half4 colour) { return encode(image, convert_float4(colour)); }

static void store_texel(Image image, int offset, uint4 channels) {
    uint4 words = channels;
    int size = channel_bits(image);
    if (size <= 16) {
        channels &= largest_unsigned(image);
        words.xy = channels.even | channels.odd << size;
        if (size == 8) words.x |= words.y << 16;
    }
    global uchar *texel = image.data + offset;
    switch (image.texel_size) {
    case 1: *texel = words.x; break;
    case 2: *(global ushort *)texel = words.x; break;
    case 4: *(global uint *)texel = words.x; break;
    case 8: *(global two_words *)texel = words.xy; break;
    default: *(global four_words *)texel = words;
    }
}
