//! What can be checked of the PTX without a GPU.

use cruller::settings::{DeviceChoice, TierPolicy};
use cruller_abi::nvidia::{Code, Target};
use cruller_abi::{DeviceKind, KnownArg, Level, Rung, Specialisation};

use super::{DIVERGING_KERNELS, limits};
use crate::language;
use crate::support::{Case, Parameter, Trace, open, settings};

const HOPPER: Target = Target::new(90);

/// What tier 2 knows of the case's launch.
fn facts_of(case: &Case) -> Specialisation {
    let axes = |sizes: &[usize]| std::array::from_fn(|axis| sizes.get(axis).map_or(1, |&size| size as u64));
    let known = |parameter: &Parameter| match *parameter {
        Parameter::Int(value) => Some(KnownArg::Integer(value as u64)),
        Parameter::Image(..) => {
            Some(KnownArg::ImageFormat { channel_order: 0x10b5, channel_type: 0x10d2, texel_size: 4 })
        }
        Parameter::Local(bytes) | Parameter::Buffer { bytes, .. } => Some(KnownArg::Bytes(bytes as u64)),
        _ => None,
    };
    Specialisation {
        local_size: Some(
            axes(case.local.as_deref().unwrap_or(&[1 << case.global[0].trailing_zeros().min(7)]))
                .map(|size| size as u32),
        ),
        global_size: axes(&case.global).map(Some),
        zero_offset: true,
        small_range: true,
        disjoint_buffers: true,
        args: case.parameters.iter().map(known).collect(),
        ..Specialisation::default()
    }
}

fn ptx_of_each_rung(case: &Case, target: Target) -> Vec<String> {
    let facts = facts_of(case);
    let rungs = [(None, &Specialisation::default()), (Some(Level::O1), &facts), (Some(Level::O2), &facts)];
    let generate = |(level, facts)| {
        let code = case.generate::<Code>(DeviceKind::Nvidia, &Rung::Nvidia(target, level), facts);
        String::from_utf8(code.unwrap_or_else(|reason| panic!("{}: {reason}", case.name)).image).unwrap()
    };
    rungs.map(generate).into()
}

fn at_o2(case: &Case, target: Target) -> Code {
    let code = case.generate(DeviceKind::Nvidia, &Rung::Nvidia(target, Some(Level::O2)), &facts_of(case));
    code.unwrap_or_else(|reason| panic!("{}: {reason}", case.name))
}

fn text_of(code: &Code) -> String {
    String::from_utf8(code.image.clone()).unwrap()
}

fn keep(name: &str, ptx: &str) {
    if let Some(folder) = std::env::var_os("KEEP") {
        std::fs::write(std::path::Path::new(&folder).join(format!("{name}.ptx")), ptx).unwrap();
    }
}

/// The instructions that NVIDIA's assembler miscompiles beside certain others.
const MISASSEMBLED: &str =
    "neg.s16 neg.s32 sub.s16 abs.s16 abs.s64 min.s16 max.s16 min.u16 max.u16 mul.hi.s32 mul.hi.u32 bfe.s32";

/// `KEEP=FOLDER` writes the PTX there, for NVIDIA's assembler. `SEEDS=0..500` takes more random kernels.
#[test]
fn every_test_kernel_gives_ptx_that_stands_alone_and_rounds_each_operation() {
    let random =
        crate::support::seeds(20).map(crate::random::case).chain((0..4).map(crate::random::arithmetic::case));
    let files = ["tests/kernels", "benches/kernels", language::FOLDER].into_iter().flat_map(Case::all_in);
    for case in files.chain(random).chain([language::wide_conversions()]) {
        crate::random::keep(&case.name, case.source.as_bytes());
        for (rung, ptx) in [HOPPER, Target::OLDEST]
            .into_iter()
            .flat_map(|target| ptx_of_each_rung(&case, target))
            .chain([text_of(&at_o2(&case, Target { items: Some(8), ..HOPPER }))])
            .enumerate()
        {
            keep(&format!("{}.{rung}", case.name), &ptx);
            let words: Vec<_> = ptx
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"))
                .flat_map(str::split_whitespace)
                .collect();
            let count = |wanted: &dyn Fn(&str) -> bool| words.iter().filter(|word| wanted(word)).count();
            assert_eq!(count(&|word| word == ".entry"), 1, "{ptx}");
            assert_eq!(count(&|word| word == ".reqntid" || word == ".maxntid"), 1, "{ptx}");
            assert_eq!(
                count(&|word| word == ".func" || word.starts_with("call") || word.contains(".const")),
                0,
                "{ptx}"
            );
            let is_odd_width = |bits: u32| ![8, 16, 32, 64].contains(&bits);
            assert_eq!(
                count(&|word| word
                    .strip_prefix(".u")
                    .and_then(|bits| bits.parse().ok())
                    .is_some_and(is_odd_width)),
                0,
                "{ptx}"
            );
            // The driver would be free to fuse these, and might at one tier only.
            assert_eq!(
                count(&|word| ["add.f32", "sub.f32", "mul.f32", "add.f64", "sub.f64", "mul.f64"]
                    .contains(&word)),
                0,
                "{ptx}"
            );
            assert_eq!(count(&|word| MISASSEMBLED.split(' ').any(|opcode| opcode == word)), 0, "{ptx}");
            // A random kernel's barrier may be in dead code.
            let has_barrier = count(&|word| word.starts_with("bar.sync")) > 0;
            // A barrier also follows the clearing of local memory.
            let may_have =
                ["barrier(", "local ", "work_group_reduce"].iter().any(|word| case.source.contains(word));
            assert!(has_barrier == may_have || may_have && case.name.starts_with("random"), "{ptx}");
        }
    }
}

#[test]
fn real_calls_stay_in_the_ptx_but_before_volta_none_that_may_wait() {
    let waits_in_a_call = |ptx: &String| {
        assert!(
            ptx.contains("call.uni") && !ptx.contains(".extern .func") && !ptx.contains(".const"),
            "{ptx}"
        );
        ptx.split("\n}\n").any(|function| !function.contains(".entry") && function.contains("atom."))
    };
    let case = crate::calls::with_every_need();
    assert!(ptx_of_each_rung(&case, HOPPER).iter().all(waits_in_a_call));
    assert!(!ptx_of_each_rung(&case, Target::OLDEST).iter().any(waits_in_a_call));
}

#[test]
fn only_loops_whose_threads_may_diverge_carry_their_counters_for_each_thread() {
    let is_apart = |case: &Case| ptx_of_each_rung(case, Target::OLDEST)[2].contains("%laneid");
    assert!(Case::all_in(DIVERGING_KERNELS).iter().all(is_apart));
    assert!(!Case::all_in("benches/kernels").iter().any(is_apart));
}

#[test]
fn quotients_and_roots_are_approximate_unless_an_option_forbids_it() {
    let source = "kernel void k(global float2 *p) { *p /= sqrt(p[1]) + native_sqrt(p[2].x); }";
    let context = open(settings(TierPolicy::One).devices([DeviceChoice::NvidiaPtx]));
    for (options, counts) in [("", [2, 3, 0, 0]), ("-cl-fp32-correctly-rounded-divide-sqrt", [0, 1, 2, 2])] {
        let trace = Trace::start();
        let program = context.build(cruller::Source::new(source).options(options)).unwrap();
        let binary = String::from_utf8_lossy(program.modules()[0].binary().unwrap()).into_owned();
        let instructions = ["div.full.f32", "sqrt.approx.f32", "div.rn.f32", "sqrt.rn.f32"];
        assert_eq!(instructions.map(|instruction| binary.matches(instruction).count()), counts);
        assert_eq!(trace.values("parse", "pch"), ["true"]);
    }
}

#[test]
fn claimed_builtins_give_ptx_that_calls_nothing() {
    for (number, case) in
        language::uses_of_claimed_builtins(&open(settings(TierPolicy::One))).iter().enumerate()
    {
        let each = [HOPPER, Target::OLDEST].into_iter().flat_map(|target| ptx_of_each_rung(case, target));
        for (rung, ptx) in each.enumerate() {
            keep(&format!("uses{number}.{rung}"), &ptx);
            assert!(!ptx.contains(".func"), "{ptx}");
        }
    }
}

/// Lays out the declarations in `space` as the assembler does, and gives their end.
fn bytes_declared(ptx: &str, space: &str) -> usize {
    let declarations = ptx.lines().filter_map(|line| line.trim().strip_prefix(space));
    declarations.fold(0, |end, line| {
        let number_after = |key| line.split_once(key)?.1.split([' ', ']']).next()?.parse::<usize>().ok();
        match number_after("[") {
            Some(size) => end.next_multiple_of(number_after(".align ").unwrap()) + size,
            None => end.next_multiple_of(8) + 8,
        }
    })
}

#[test]
fn kernels_at_the_advertised_limits_keep_within_those_of_ptx() {
    for (case, space, bytes) in [
        (limits::full_local_variables(), ".shared", 48 << 10),
        (limits::images(106), ".param", 4336),
        (limits::filtered_images(66), ".param", 4320),
        (limits::filtered_images(67), ".param", 632),
        (limits::images(107), ".param", 952),
        (limits::images(127), ".param", 1112),
    ] {
        for (rung, ptx) in ptx_of_each_rung(&case, Target::OLDEST).iter().enumerate() {
            keep(&format!("{}{bytes}.{rung}", case.name), ptx);
            assert_eq!(bytes_declared(ptx, space), bytes, "{ptx}");
        }
    }
}

#[test]
fn under_a_watchdog_even_a_small_range_may_come_as_several_grids() {
    let case = Case::parse("k", "// global: 64\nkernel void k(global int *p) { p[get_global_id(0)] = 1; }");
    let first_group =
        format!("param_1+{}]", std::mem::offset_of!(cruller_abi::nvidia::Geometry, first_group));
    let reads_it =
        |has_watchdog| ptx_of_each_rung(&case, Target { has_watchdog, ..HOPPER })[2].contains(&first_group);
    assert_eq!([false, true].map(reads_it), [false, true]);
}

#[test]
fn a_move_of_unknown_length_between_address_spaces_reads_its_source() {
    let source = "// global: 4\n// args: out:i32:8 i32:3\nkernel void moves(global uint *data, uint bytes) {
        uint word = 0; __builtin_memmove(&word, data + 1, (bytes + get_global_id(0)) % 5); data[0] = word; }";
    for ptx in ptx_of_each_rung(&Case::parse("moves", source), HOPPER) {
        assert!(ptx.contains("ld.global.b8") || ptx.contains("ld.global.nc.b8"), "{ptx}");
    }
}

#[test]
fn a_choice_between_a_root_and_zero_does_not_become_a_maximum() {
    let source = "// global: 4\n// args: out:i32:8\nkernel void choose(global double *x) {
        double root = sqrt(x[get_global_id(0)]); x[get_global_id(0)] = root > -0.0 ? root : -0.0; }";
    for ptx in ptx_of_each_rung(&Case::parse("choose", source), HOPPER) {
        assert!(ptx.contains("sqrt.rn.f64") && !ptx.contains("max.f64"), "{ptx}");
    }
}

#[test]
fn a_flushing_kernel_flushes_what_it_compares_where_that_matters() {
    let flushes = |test: &str| {
        let head = "// options: -cl-denorms-are-zero\n// global: 1\n// args: out:f32:3";
        let source = format!("{head}\nkernel void compare(global float *x) {{ x[2] = {test}; }}");
        let rungs = ptx_of_each_rung(&Case::parse("compare", &source), HOPPER);
        rungs.iter().map(|ptx| ptx.matches("mul.rn.ftz.f32").count()).collect::<Vec<_>>()
    };
    assert_eq!(flushes("x[0] < x[1]"), [2; 3]);
    assert_eq!(flushes("x[0] + 2 < x[1]"), [1; 3]);
    assert_eq!(flushes("x[0] < 1 | isnan(x[1])"), [0; 3]);
}

#[test]
fn only_the_linear_filter_of_a_2d_image_takes_the_texture_unit() {
    let source = "// global: 4\n// args: out:f32:16 image:2x2 image:2x2
        kernel void k(global float4 *out, image2d_t sharp, image2d_t smooth, image3d_t volume) {
            const sampler_t nearest = CLK_FILTER_NEAREST, linear = CLK_FILTER_LINEAR;
            *out = read_imagef(sharp, nearest, out->xy) + read_imagef(smooth, linear, out->zw)
                 + read_imagef(smooth, nearest, out->yz) + read_imagef(volume, linear, *out);
        }";
    let case = Case::parse("k", source);
    assert!(ptx_of_each_rung(&case, Target::OLDEST).iter().all(|ptx| ptx.matches("tex.2d").count() == 1));
    assert_eq!(at_o2(&case, HOPPER).needs.filtered_images, [2]);
}

#[test]
fn work_items_are_interleaved_unless_they_diverge_at_a_barrier_or_wait() {
    let items = |body: &str| {
        let head = "// global: 512\n// local: 64\n// args: out:i32:512 local:256";
        let source = format!(
            "{head}\nkernel void k(global int *p, local int *q) {{ int i = get_local_id(0); {body} }}"
        );
        at_o2(&Case::parse("k", &source), Target { items: Some(4), ..HOPPER }).grid.items
    };
    let swap = "q[i] = i; barrier(CLK_LOCAL_MEM_FENCE); p[get_global_id(0)] = q[i ^ 1];";
    assert_eq!(items(swap), 4);
    assert_eq!(items(&format!("if (p[0]) {{ {swap} }}")), 4);
    assert_eq!(items(&format!("if (p[get_group_id(0)]) {{ {swap} }}")), 1);
    assert_eq!(items("while (atomic_cmpxchg(q, i, i + 1) != i);"), 1);
}

#[test]
fn one_candidate_looks_small_tables_up_in_shared_memory() {
    let with_tables = |case: &Case| at_o2(case, HOPPER).others.into_iter().find(|grid| grid.copies_tables);
    let case = super::tables(1000);
    let ptx = text_of(&at_o2(&case, Target { grid: with_tables(&case), ..HOPPER }));
    assert!(ptx.contains("ld.shared.b32") && ptx.contains("ld.shared.b8"), "{ptx}");
    assert_eq!(with_tables(&super::tables(4000)), None);
}
