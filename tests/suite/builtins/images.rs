//! Images in kernels: each format against the host's own encoding, and each sampler against the
//! specification's formulas.

use cruller::{Addressing, ChannelOrder, ChannelType, Filter, Format, Image, ImageShape, Sampler};

use super::Tiers;

#[test]
fn every_format_is_written_as_the_host_encodes_it_and_read_back() {
    let source =
        ["f:float4", "i:int4", "ui:uint4"].map(|each| each.split_once(':').unwrap()).map(|(end, colour)| {
            format!(
                "kernel void write{end}(write_only image2d_t to, global const {colour} *from) {{
                int x = get_global_id(0); write_image{end}(to, (int2)(x, 0), from[x]);
            }}
            kernel void copy{end}(write_only image2d_t to, read_only image2d_t from) {{
                int2 at = (int2)(get_global_id(0), 0); write_image{end}(to, at, read_image{end}(from, at));
            }}"
            )
        });
    let reals = [[0.25, 1.0, 0.0, 0.7], [-0.3, 2.0, -1.0, 1e-5], [1e9, 0.1, 0.9, -0.0]];
    let reals = reals.map(|colour: [f32; 4]| colour.map(f32::to_bits));
    let integers = [[1, 2, 3, 4], [-5, 127, 128, 300], [70_000, -70_000, i32::MIN, 255]];
    let integers = integers.map(|colour| colour.map(i32::cast_unsigned));
    let [(context, program), _] = Tiers::build(&source.concat(), "").built;
    let queue = context.queue();
    for format in Format::supported() {
        let (end, colours) = match format.channel {
            ChannelType::I8 | ChannelType::I16 | ChannelType::I32 => ("i", integers),
            ChannelType::U8 | ChannelType::U16 | ChannelType::U32 => ("ui", integers),
            _ => ("f", reals),
        };
        let [written, copied] = [(); 2].map(|()| context.image(ImageShape::d2(3, 1), format).unwrap());
        let kernel = |name| program.kernel(&format!("{name}{end}")).unwrap();
        // SAFETY: each work-item has a colour and a texel of its own, or one outside the image.
        unsafe {
            queue.launch(&kernel("write"), 3, &[&written, &context.buffer_from(&colours).unwrap()]).unwrap();
            queue.launch(&kernel("copy"), 1000, &[&copied, &written]).unwrap();
        }
        let want = colours.map(|colour| format.texel(colour)).concat();
        assert_eq!(queue.read_image(&written).unwrap(), want, "{format:?}");
        assert_eq!(queue.read_image(&copied).unwrap(), want, "{format:?}");
    }
}

/// The texels that a normalised coordinate draws on, with their weights. The border has no index.
fn taps(sampler: Sampler, coordinate: f32, size: i32) -> [(Option<i32>, f32); 2] {
    // The specification leaves this open, and FFmpeg's remap counts on it.
    let is_bordered = (sampler.addressing, sampler.filter) == (Addressing::None, Filter::Linear);
    let sampler = if is_bordered { Sampler { addressing: Addressing::Clamp, ..sampler } } else { sampler };
    let index = |index: i32| match sampler.addressing {
        Addressing::None | Addressing::ClampToEdge => Some(index.clamp(0, size - 1)),
        Addressing::Clamp => (0..size).contains(&index).then_some(index),
        Addressing::Repeat => Some(index.rem_euclid(size)),
        Addressing::MirroredRepeat => Some(index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size))),
    };
    let linear = sampler.filter == Filter::Linear;
    let position = coordinate * size as f32 - if linear { 0.5 } else { 0.0 };
    let first = position.floor() as i32;
    let share = if linear { position - position.floor() } else { 0.0 };
    [(index(first), 1.0 - share), (index(first + 1), share)]
}

#[test]
fn every_sampler_follows_the_specification() {
    use Addressing::{Clamp, ClampToEdge, MirroredRepeat, None, Repeat};
    let source =
        "kernel void sample(global float4 *out, read_only image2d_t image, sampler_t s, global float2 *at) {
        out[get_global_id(0)] = read_imagef(image, s, at[get_global_id(0)]);
    }";
    let texels: [f32; 8] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0];
    // Never on the edge of a texel, and exact in every step. The last few must only do no harm.
    let steps = || (-21..21).map(|step| (2 * step + 1) as f32 / 32.0);
    let mut places: Vec<_> = steps().flat_map(|y| steps().map(move |x| [x, y])).collect();
    let checked = places.len();
    places.extend([f32::NAN, f32::INFINITY, -1e30, 3e9].map(|wild| [wild, -wild]));
    for (context, program) in Tiers::build(source, "").built {
        let queue = context.queue();
        let format = Format { order: ChannelOrder::R, channel: ChannelType::F32 };
        let image = context.image(ImageShape::d2(4, 2), format).unwrap();
        queue.write_image(&image, &texels).unwrap();
        let at = context.buffer_from(&places).unwrap();
        let out = context.buffer::<[f32; 4]>(places.len()).unwrap();
        for addressing in [None, ClampToEdge, Clamp, Repeat, MirroredRepeat] {
            for filter in [Filter::Nearest, Filter::Linear] {
                let sampler = Sampler { normalized: true, addressing, filter };
                let kernel = program.kernel("sample").unwrap();
                // SAFETY: each work-item has a place and a result of its own.
                unsafe { queue.launch(&kernel, places.len(), &[&out, &image, &sampler, &at]) }.unwrap();
                for (&[x, y], got) in places[..checked].iter().zip(queue.read(&out).unwrap()) {
                    let corners = taps(sampler, y, 2).map(|(row, down)| {
                        taps(sampler, x, 4).map(|(column, along)| {
                            row.zip(column).map_or(0.0, |(row, column)| texels[(row * 4 + column) as usize])
                                * down
                                * along
                        })
                    });
                    assert_eq!(
                        got,
                        [corners.as_flattened().iter().sum(), 0.0, 0.0, 1.0],
                        "{sampler:?} at {x}, {y}"
                    );
                }
            }
        }
    }
}

/// A texture unit reads only aligned memory.
#[test]
fn a_linear_filter_blends_each_format_and_gives_the_same_bits_wherever_the_texels_lie() {
    let source = "kernel void blend(global float4 *out, read_only image2d_t image) {
        const sampler_t linear = CLK_ADDRESS_CLAMP | CLK_FILTER_LINEAR, nearest = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
        int id = get_global_id(0);
        float2 at = (float2)(id % 16 * 0.43f, id / 16 * 0.27f) - 0.7f, whole = floor(at - 0.5f), share = at - 0.5f - whole;
        #define TEXEL(x, y) read_imagef(image, nearest, convert_int2(whole) + (int2)(x, y))
        out[2 * id] = read_imagef(image, linear, at);
        out[2 * id + 1] = mix(mix(TEXEL(0, 0), TEXEL(1, 0), share.x), mix(TEXEL(0, 1), TEXEL(1, 1), share.x), share.y);
    }";
    let tiers = Tiers::build(source, "");
    let mut random = fastrand::Rng::with_seed(1);
    let integers = [
        ChannelType::I8,
        ChannelType::I16,
        ChannelType::I32,
        ChannelType::U8,
        ChannelType::U16,
        ChannelType::U32,
    ];
    for format in Format::supported().filter(|format| !integers.contains(&format.channel)) {
        let colours = [(); 15].map(|()| [(); 4].map(|()| (random.f32() * 2.0 - 1.0).to_bits()));
        let texels = colours.map(|colour| format.texel(colour)).concat();
        let mut results = Vec::new();
        for (context, program) in &tiers.built {
            let queue = context.queue();
            let out = context.buffer::<[f32; 4]>(512).unwrap();
            for (start, pitch) in [(0, 128), (0, 0), (128, 128)] {
                let memory = context.buffer::<u8>(1024).unwrap().part(start..1024).unwrap();
                let image = Image::over(&memory, ImageShape::d2(5, 3), format, [pitch, 0]).unwrap();
                queue.write_image(&image, &texels).unwrap();
                // SAFETY: each work-item has two results of its own.
                unsafe { queue.launch(&program.kernel("blend").unwrap(), 256, &[&out, &image]) }.unwrap();
                results.push(queue.read(&out).unwrap());
            }
        }
        assert!(results.iter().all(|result| *result == results[0]), "{format:?}");
        for pair in results[0].chunks(2) {
            // A texture unit's weights have 8 bits, and two texels differ by up to 2.
            assert!(
                pair[0].iter().zip(pair[1]).all(|(got, want)| (got - want).abs() < 0.016),
                "{format:?}: {pair:?}"
            );
        }
    }
}
