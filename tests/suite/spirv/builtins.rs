//! Each family of builtins gives, through SPIR-V, the bits that it gives from source.

use cruller::settings::TierPolicy;
use cruller::{AsArg, ChannelOrder, ChannelType, Format, ImageShape};

use super::{clang, run};
use crate::support::{Case, open, settings};

/// Expressions of the integers `a` and `b`, the floats `x` and `y`, and vectors of them.
const FAMILIES: &[&[&str]] = &[
    &[
        "sin(x)",
        "pow(x, y)",
        "ldexp(x, a & 7)",
        "pown(x, a & 3)",
        "native_exp(x)",
        "half_sqrt(x)",
        "fmod(x, y)",
    ],
    &["fract(x * 9, &y) + y", "frexp(x, &a) + a", "sincos(v, &w).y + w.z", "remquo(x, y, &b) + b", "nan(u)"],
    &["clamp(v, w, w + 0.1f).z", "mix(v, w, v).x", "step(v, w).y", "dot(v, w)", "cross(v, w).x", "length(v)"],
    &[
        "min(a, b)",
        "min(u, (uint)b)",
        "abs_diff(a, b)",
        "mul_hi(u, u)",
        "add_sat(a, b)",
        "rotate(a, b)",
        "clz(u)",
    ],
    &["upsample((short)a, (ushort)b)", "popcount(a)", "mad24(a & 99, 3, b)", "shuffle(v, as_uint4(n)).x"],
    &[
        "bitselect(a, b, a * b)",
        "isnan(x)",
        "isfinite(x)",
        "signbit(x - y)",
        "isless(v, w).z",
        "all(n < 0)",
        "any(n)",
    ],
    &["convert_int_rtp(x * 99)", "convert_uchar_sat(x * 400)", "convert_float_rtz(a)", "convert_uint_sat(a)"],
    &["vload3(i, floats).z", "vload_half(i, (global half *)in)", "vloada_half4(i, (global half *)in).w"],
    &["(vstore_half2_rtz(v.xy, 0, (half *)&a), a)", "(vstore2(n.xy, i, tile), tile[2 * i + 1])"],
    &[
        "get_local_linear_id()",
        "get_num_groups(0)",
        "get_work_dim()",
        "get_sub_group_id()",
        "get_sub_group_size()",
    ],
    &["work_group_reduce_add(a)", "work_group_scan_exclusive_max(u)", "work_group_broadcast(x, 3)"],
    &[
        "sub_group_scan_inclusive_add(a)",
        "sub_group_reduce_min(x)",
        "sub_group_broadcast(a, 2)",
        "sub_group_any(a > 0)",
    ],
    &[
        "sub_group_ballot(a > 0).x",
        "sub_group_elect()",
        "sub_group_shuffle_xor(x, 1)",
        "get_sub_group_lt_mask().x",
    ],
    &[
        "sub_group_non_uniform_reduce_mul(a | 1)",
        "sub_group_clustered_reduce_xor(a, 4)",
        "sub_group_rotate(a, 3)",
    ],
    &[
        "sub_group_ballot_bit_count(as_uint4(n))",
        "sub_group_non_uniform_all_equal(a)",
        "sub_group_broadcast_first(b)",
    ],
    &["intel_sub_group_shuffle_down(a, b, 3)", "intel_sub_group_block_read2((global const uint *)in).y"],
    &["(float)((half)x * (half)y)", "(float)sin((half)x)", "convert_float4(convert_half4_rtz(v)).y"],
    &[
        "dot(as_char4(a), as_char4(b))",
        "dot_acc_sat(as_uchar4(a), as_uchar4(b), u)",
        "dot_4x8packed_su_int(a, b)",
    ],
    &["bit_reverse(a)", "bitfield_extract_signed(a, 3, 9)", "bitfield_insert(a, b, 5, 7)"],
    &["to_global(either) != 0", "to_local(either) != 0", "*either"],
    &["(copied = async_work_group_strided_copy(tile, in, 32, 2, 0), wait_group_events(1, &copied), tile[i])"],
    &["get_image_dim(image).y", "get_image_channel_order(image)"],
    &["read_imagef(image, (int2)(i & 7, 1)).z", "read_imagef(image, repeating, v.xy * 3).x"],
];

#[test]
fn each_family_gives_what_its_source_does() {
    let context = open(settings(TierPolicy::One));
    for family in FAMILIES {
        let puts: String = family.iter().map(|each| format!("put(out, {each}); out += 32;\n")).collect();
        let source = format!(
            "// options: -cl-std=CL2.0\n// global: 32\n// local: 32\n// args: out:i32:256 in:i32:256 in:f32:256 image:8x4
            #pragma OPENCL EXTENSION cl_khr_fp16 : enable
            static __attribute__((overloadable)) void put(global int *to, float x) {{ *to = as_int(x); }}
            #define PUT(T) static __attribute__((overloadable)) void put(global int *to, T x) {{ *to = x; }}
            PUT(int) PUT(uint) PUT(ulong)
            constant sampler_t repeating = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR;
            kernel void k(global int *out, global int *in, global float *floats, read_only image2d_t image) {{
                local int tile[64];
                event_t copied;
                int i = get_global_id(0), a = in[i], b = in[i + 32], *either = a > 0 ? (int *)in : (int *)&tile[i];
                uint u = a;
                int4 n = vload4(i, in);
                float4 v = vload4(i, floats), w = v.wzyx;
                float x = v.x, y = v.y;
                if (i == 99) tile[0] = 0;
                out += i;
                {puts}
            }}"
        );
        let case = Case::parse("k", &source);
        let got = run(&case, &clang(&source), &context);
        let wanted = case.run(&context);
        for ((got, wanted), expression) in got.chunks(32).zip(wanted.chunks(32)).zip(*family) {
            assert_eq!(got, wanted, "{expression}");
        }
    }
}

#[test]
fn an_image_decides_the_sign_that_the_module_leaves_open() -> cruller::Result<()> {
    let module = clang(
        "kernel void k(read_only image2d_t from, write_only image2d_t to, global int *out) {
            int4 texel = read_imagei(from, (int2)0);
            *out = texel.x;
            write_imagei(to, (int2)0, texel * 2);
        }",
    );
    let context = open(settings(TierPolicy::One));
    let queue = context.queue();
    let kernel = context.build_spirv(&module)?.kernel("k")?;
    for (channel, read, doubled) in
        [(ChannelType::I8, -112, [0x80, 2, 0x7f, 0xfe]), (ChannelType::U8, 144, [0xff, 2, 0xe0, 0xff])]
    {
        let image = || context.image(ImageShape::d2(1, 1), Format { order: ChannelOrder::Rgba, channel });
        let from = image()?;
        let to = image()?;
        let out = context.buffer::<i32>(1)?;
        queue.write_image(&from, &[0x90_u8, 1, 0x70, 0xff])?;
        // SAFETY: the one work-item writes one element.
        unsafe { queue.launch(&kernel, 1, &[&from as &dyn AsArg, &to, &out]) }?;
        assert_eq!((queue.read(&out)?, queue.read_image(&to)?), (vec![read], doubled.into()), "{channel:?}");
    }
    Ok(())
}

#[test]
fn a_kernel_keeps_its_attributes_and_parameters() -> cruller::Result<()> {
    let module = clang(
        "// options: -cl-std=CL3.0
        typedef struct { char small; float4 wide; } Both;
        __attribute__((reqd_work_group_size(8, 2, 1), intel_reqd_sub_group_size(8)))
        kernel void k(global float *out, Both both, local int *tile, sampler_t sampler) { *out = both.wide.y; }",
    );
    let program = open(settings(TierPolicy::One)).build_spirv(&module)?;
    let kernel = &program.kernels()[0];
    assert_eq!((kernel.required_local_size, kernel.required_sub_group_size), (Some([8, 2, 1]), Some(8)));
    let kinds: Vec<_> = kernel.args.iter().map(|arg| format!("{:?}", arg.kind)).collect();
    assert_eq!(kinds, ["Pointer(Global)", "Value { size: 32, align: 16 }", "Pointer(Local)", "Sampler"]);
    Ok(())
}

#[test]
fn a_module_may_require_a_number_of_sub_groups() {
    const SUB_GROUP_SIZE: [u32; 2] = [35, 8];
    const SUB_GROUPS: [u32; 2] = [36, 3];
    let source = "// global: 96\n// args: out:i32:1
        __attribute__((intel_reqd_sub_group_size(8))) kernel void k(global int *out) { *out = get_local_size(0); }";
    // OpenCL C cannot say it, so one execution mode is turned into the other.
    let mut words: Vec<u32> = bytemuck::pod_collect_to_vec(&super::try_clang(source, "-O2").unwrap());
    let at = words.windows(2).position(|mode| mode == SUB_GROUP_SIZE).unwrap();
    words[at..at + 2].copy_from_slice(&SUB_GROUPS);
    let module = cruller::Spirv::new(bytemuck::cast_slice(&words).to_vec()).unwrap();
    let context = open(settings(TierPolicy::One));
    assert_eq!(run(&Case::parse("k", source), &module, &context), [48]);
    let kernel = context.build_spirv(&module).unwrap().kernel("k").unwrap();
    let local_size =
        |local| kernel.local_size(&context.devices()[0], cruller::WorkSize::from(960).local([local]));
    assert_eq!(local_size(40).unwrap(), [40, 1, 1]);
    assert!(local_size(32).unwrap_err().to_string().contains("3 sub-groups"));
}
