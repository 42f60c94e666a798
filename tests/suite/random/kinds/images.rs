//! An image that is read anywhere, and one in which each work-item has a texel.
//!
//! Only the nearest texel is read, since devices may round a blend differently.

use cruller::{ChannelOrder, ChannelType, Format};
use fastrand::Rng;

use super::{Argument, Kind, Scaffolding};

pub const IMAGES: Kind = Kind {
    name: "images",
    percent: 8,
    showpieces: &["WRITE($texel + quad);", "quad ^= $texel; WRITE(quad);"],
    rules: &[
        (
            "texel",
            &[
                "as_uint4(READ(picture, `edge border`, (int2)($id + `-3..4`, y + `-1..5`)))",
                "as_uint4(READ(picture, `edge border`, (int2)((int)($word % 48) - 5, $word % 6)))",
                "as_uint4(READ(picture, `edge border`, (float2)($id * `0.25f 0.5f 1.0f` - 1.5f, y)))",
                "as_uint4(READ(picture, `repeat mirror`, (float2)(($id - 20) * 0.03125f, $word % 16 * 0.125f)))",
                "as_uint4(READ(picture, (int2)($id % 37, y)))",
            ],
        ),
        ("word", &["$texel.`x y z w`", "(uint)get_image_width(`picture canvas`)"]),
        ("statement", &["quad += $texel;", "WRITE(quad + $word);", "WRITE(quad); quad += READ_BACK;"]),
    ],
    scaffolding,
};

fn scaffolding(random: &mut Rng) -> Scaffolding {
    use ChannelType::{F16, F32, I8, I16, I32, Snorm8, Snorm16, U8, U16, U32, Unorm8, Unorm16};
    let channels = [Unorm8, Unorm8, Unorm16, Snorm8, Snorm16, F32, U8, U16, U32, I8, I16, I32, F16];
    // Halves are only written: random ones would hold NaNs, whose payloads a conversion need not keep.
    let [read, written] = [&channels[..channels.len() - 1], &channels].map(|channels| {
        let channel = *random.choice(channels).unwrap();
        let orders =
            [ChannelOrder::Rgba, ChannelOrder::Rgba, ChannelOrder::Bgra, ChannelOrder::R, ChannelOrder::Rg];
        let formats =
            orders.map(|order| Format { order, channel }).into_iter().filter(|it| it.is_supported());
        random.choice(formats.collect::<Vec<_>>()).unwrap()
    });
    let access = |format: Format| match format.channel {
        U8 | U16 | U32 => ("ui", "(bits) >> `0 16 23`"),
        I8 | I16 | I32 => ("i", "as_int4(bits) >> `0 15 23`"),
        _ => ("f", "convert_float4(as_int4(bits) >> 20) * 0x1p-10f"),
    };
    let ((reads, _), (writes, colour)) = (access(read), access(written));
    let (options, canvas, read_back) = if random.bool() {
        (
            "// options: -cl-std=CL3.0\n",
            "read_write image2d_t canvas",
            format!("read_image{writes}(canvas, PLACE)"),
        )
    } else {
        ("", "write_only image2d_t canvas", "quad".into())
    };
    // Some kernels write beside the image, which is dropped.
    let definitions = format!(
        "{options}// The picture is {read:?}, and the canvas {written:?}.
constant sampler_t edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST, border = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
constant sampler_t repeat = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_NEAREST;
constant sampler_t mirror = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_MIRRORED_REPEAT | CLK_FILTER_NEAREST;
#define READ read_image{reads}
#define PLACE (int2)(x - get_global_offset(0) + `0 0 1 -2`, y - get_global_offset(1))
#define WRITE(bits) write_image{writes}(canvas, PLACE, {colour})
#define READ_BACK (IS_ON_CANVAS(PLACE) ? as_uint4({read_back}) : 0)
#define IS_ON_CANVAS(at) ((uint)at.x < get_image_width(canvas))
"
    );
    let parameters =
        vec![("read_only image2d_t picture", Argument::Picture(read)), (canvas, Argument::Canvas(written))];
    Scaffolding { definitions, parameters, ..Scaffolding::default() }
}
