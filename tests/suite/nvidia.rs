//! The NVIDIA device. Without a GPU only its PTX can be checked; `make test` runs the rest where there is one.

use std::time::Duration;

use cruller::settings::{DeviceChoice, TierPolicy};
use cruller::{Context, Platform, Settings, Tier, WorkSize};
use cruller_abi::nvidia::Target;
use cruller_abi::{BuildOptions, DeviceKind, Dumps, KnownArg, Specialisation};
use cruller_jit::nvidia::{Rung, SEMANTICS};
use cruller_jit::{Level, Priority, Source};

use crate::kernels::expected;
use crate::support::{Case, Parameter, Trace, open, settings, wait_for_promotions};

fn ptx_of_each_rung(case: &Case, target: Target) -> Vec<String> {
    let (options, dumps) = (BuildOptions::default(), Dumps::default());
    let source = Source {
        text: case.source.as_bytes(),
        headers: &[],
        options: &options,
        device: DeviceKind::Nvidia,
        use_pch: true,
    };
    let program = cruller_jit::build(&source, false, &dumps).unwrap();
    let axes = |sizes: &[usize]| std::array::from_fn(|axis| sizes.get(axis).map_or(1, |&size| size as u64));
    let known = |parameter: &Parameter| match *parameter {
        Parameter::Int(value) => Some(KnownArg::Integer(value as u64)),
        Parameter::Image(..) => {
            Some(KnownArg::ImageFormat { channel_order: 0x10b5, channel_type: 0x10d2, texel_size: 4 })
        }
        _ => None,
    };
    let facts = Specialisation {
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
    };
    let rungs = [
        (Rung::General, &Specialisation::default()),
        (Rung::Specialised(Level::O1), &facts),
        (Rung::Specialised(Level::O2), &facts),
    ];
    let bitcode = cruller_jit::isolate(&program, 0, SEMANTICS, &dumps).unwrap();
    let compiled = cruller_jit::with_untouched(&bitcode, Priority::Normal, dumps, &|| true, |untouched| {
        let compile = |&(rung, facts)| {
            cruller_jit::nvidia::compile(untouched, &program.kernels[0], target, rung, facts)
                .map(|(_, code)| String::from_utf8(code.image).unwrap())
        };
        rungs.iter().map(compile).collect()
    });
    compiled.unwrap_or_else(|reason| panic!("{}: {reason}", case.name))
}

/// What NVIDIA's assembler gets wrong in some company.
const MISASSEMBLED: &str =
    "neg.s16 neg.s32 sub.s16 abs.s16 abs.s64 min.s16 max.s16 min.u16 max.u16 mul.hi.s32 mul.hi.u32 bfe.s32";

/// `KEEP=FOLDER` writes the PTX there, for NVIDIA's assembler. `SEEDS=0..500` takes more random kernels.
#[test]
fn every_test_kernel_gives_ptx_that_stands_alone_and_rounds_each_operation() {
    let random =
        crate::random::seeds(20).map(crate::random::case).chain((0..4).map(crate::random::arithmetic::case));
    for case in ["tests/kernels", "benches/kernels"].into_iter().flat_map(Case::all_in).chain(random) {
        crate::random::keep(&case.name, case.source.as_bytes());
        for (rung, ptx) in [Target { capability: 90 }, Target::OLDEST]
            .into_iter()
            .flat_map(|target| ptx_of_each_rung(&case, target))
            .enumerate()
        {
            if let Some(folder) = std::env::var_os("KEEP") {
                std::fs::write(std::path::Path::new(&folder).join(format!("{}.{rung}.ptx", case.name)), &ptx)
                    .unwrap();
            }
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
            // The driver would be free to fuse these, and might at one tier only.
            assert_eq!(
                count(&|word| ["add.f32", "sub.f32", "mul.f32", "add.f64", "sub.f64", "mul.f64"]
                    .contains(&word)),
                0,
                "{ptx}"
            );
            assert_eq!(count(&|word| MISASSEMBLED.split(' ').any(|opcode| opcode == word)), 0, "{ptx}");
            // A random kernel's barrier may be in dead code.
            let (has_barrier, may_have) =
                (count(&|word| word.starts_with("bar.sync")) > 0, case.source.contains("barrier("));
            assert!(has_barrier == may_have || may_have && case.name.starts_with("random"), "{ptx}");
        }
    }
}

/// Random kernels in which NVIDIA's assembler would count a loop's turns once for the whole warp.
const PARTING_SEEDS: [u64; 3] = [442, 516, 561];

#[test]
fn only_loops_whose_threads_may_part_carry_their_counters_for_each_thread() {
    let is_apart = |case: &Case| ptx_of_each_rung(case, Target::OLDEST)[2].contains("%laneid");
    assert!(PARTING_SEEDS.map(crate::random::case).iter().all(is_apart));
    assert!(!Case::all_in("benches/kernels").iter().any(is_apart));
}

#[test]
fn division_is_approximate_unless_an_option_forbids_it() {
    let (source, context) = (
        "kernel void k(global float2 *p) { *p /= p[1]; }",
        open(settings(TierPolicy::One).devices([DeviceChoice::NvidiaPtx])),
    );
    for (options, instruction) in
        [("", "div.full.f32"), ("-cl-fp32-correctly-rounded-divide-sqrt", "div.rn.f32")]
    {
        let (trace, program) =
            (Trace::start(), context.build(cruller::Source::new(source).options(options)).unwrap());
        assert_eq!(
            String::from_utf8_lossy(program.modules()[0].binary().unwrap()).matches(instruction).count(),
            2
        );
        assert_eq!(trace.values("parse", "pch"), ["true"]);
        assert!(trace.named("Clang refused the PCH, so the header is parsed").is_empty());
    }
}

#[test]
fn the_device_is_there_exactly_where_its_driver_is() {
    let devices = Platform::new(on_gpu(TierPolicy::Auto)).devices().len();
    assert_eq!(devices > 0, std::path::Path::new("/dev/nvidiactl").exists());
}

fn on_gpu(tier: TierPolicy) -> Settings {
    settings(tier).devices([DeviceChoice::Nvidia])
}

fn both_tiers() -> [Context; 2] {
    [TierPolicy::One, TierPolicy::Two].map(|tier| open(on_gpu(tier)))
}

mod gpu {
    use super::{Case, Context, DeviceChoice, Duration, Platform, Tier, TierPolicy, Trace, WorkSize};
    use super::{both_tiers, expected, on_gpu, open, settings, wait_for_promotions};

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn kernel_files_give_the_stated_results() {
        for context in both_tiers() {
            for case in Case::all_in("tests/kernels") {
                assert_eq!(case.run(&context), expected(&case), "{}", case.name);
            }
        }
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn benchmark_kernels_write_the_same_bits_in_each_tier() {
        let [first, second] = both_tiers();
        for case in Case::all_in("benches/kernels") {
            let (general, trace) = (case.run(&first), Trace::start());
            assert!(case.run(&second) == general, "{}", case.name);
            assert_eq!(trace.values("compiled", "rung"), ["O2 specialised"], "{}", case.name);
            assert!(trace.values("compiled", "registers")[0].parse::<u32>().unwrap() > 0);
        }
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn threads_that_run_several_items_of_a_stencil_write_the_same_bits() {
        let source = "// global: 2048 1536\n// args: out:i32:3145728 in:i32:3145728
            kernel void stencil(global int *out, global const int *in) {
                int x = get_global_id(0), y = get_global_id(1), sum = 0;
                for (int dy = -1; dy <= 2; dy++)
                    for (int dx = -3; dx <= 1; dx++)
                        if (x + dx >= 0) sum = sum * 3 + in[clamp(y + dy, 0, 1535) * 2048 + min(x + dx, 2047)];
                out[y * 2048 + x] = sum;
            }";
        let (case, [first, second]) = (Case::parse("stencil", source), both_tiers());
        let (general, trace) = (case.run(&first), Trace::start());
        assert!(case.run(&second) == general);
        assert_eq!(trace.values("compiled", "items_per_thread"), ["4"]);
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn a_kernel_that_spills_only_at_o2_is_compiled_at_o1() {
        // Unrolled, the window wants more than the 64 registers that each of 1024 threads can have.
        let source = "// global: 1024\n// local: 1024\n// args: out:f32:163840 in:f32:163840
            kernel void normalise(global float *out, global const float *in) {
                float window[160], sum = 0.0f;
                for (int k = 0; k < 160; k++) sum += window[k] = in[k * 1024 + get_local_id(0)] / (sum + 9.0f);
                for (int k = 0; k < 160; k++) out[k * 1024 + get_local_id(0)] = window[k] * sum;
            }";
        let (case, [first, second]) = (Case::parse("normalise", source), both_tiers());
        let (general, trace) = (case.run(&first), Trace::start());
        assert!(case.run(&second) == general);
        assert!(trace.values("rung failed", "reason")[0].starts_with("out of registers"));
        assert_eq!(trace.values("compiled", "rung"), ["O1 specialised"]);
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn random_kernels_agree_with_the_cpu() {
        let tiers = both_tiers();
        crate::random::compare_all(60, |_| tiers.to_vec());
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn random_arithmetic_agrees_with_the_cpu() {
        let tiers = both_tiers();
        crate::random::arithmetic::compare_all(30, |_| tiers.to_vec());
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn threads_that_part_in_a_loop_count_its_turns_apart() {
        let tiers = both_tiers();
        super::PARTING_SEEDS.into_iter().for_each(|seed| _ = crate::random::compare(seed, &tiers));
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn binaries_made_without_a_gpu_run_on_one() {
        let maker = open(settings(TierPolicy::One).devices([DeviceChoice::NvidiaPtx]));
        for case in Case::all_in("tests/kernels") {
            let binary = maker.build(case.source.as_str()).unwrap().modules()[0].binary().unwrap().to_vec();
            let (trace, context) = (Trace::start(), open(on_gpu(TierPolicy::One)));
            let kernel = context.load(&binary).unwrap().kernel(&case.name).unwrap();
            assert_eq!(
                crate::support::Prepared { context, kernel }.run(&case),
                expected(&case),
                "{}",
                case.name
            );
            assert!(trace.named("compile").is_empty());
        }
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn a_range_beyond_one_grid_runs_whole() {
        let source = "kernel void ids(global uint *out) { out[get_global_id(1) - 7] = get_group_id(1) * 3 + get_num_groups(1); }";
        for context in both_tiers() {
            let (queue, out) = (context.queue(), context.buffer::<u32>(200_000).unwrap());
            let size = WorkSize::new(&[1, out.len()]).local([1, 1]).offset([0, 7]);
            // SAFETY: the buffer has an element for each work-item.
            unsafe { queue.launch(&context.build(source).unwrap().kernel("ids").unwrap(), size, &[&out]) }
                .unwrap();
            assert!(queue.read(&out).unwrap().into_iter().eq((0..200_000).map(|group| group * 3 + 200_000)));
        }
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn launches_in_flight_keep_their_order_across_a_promotion_and_between_devices() {
        let platform = Platform::new(
            on_gpu(TierPolicy::Auto)
                .devices([DeviceChoice::Nvidia, DeviceChoice::Cpu])
                .hot_threshold(Duration::ZERO),
        );
        let context = Context::new(&platform, platform.devices()).unwrap();
        let queues = [&platform.devices()[0], platform.devices().last().unwrap()]
            .map(|device| context.queue_on(device, Default::default()).unwrap());
        let kernel = context.build("kernel void fold(global uint *x, uint step) { x[get_global_id(0)] = x[get_global_id(0)] * 3 + step; }").unwrap().kernel("fold").unwrap();
        let (values, mut expected) = (context.buffer::<u32>(4096).unwrap(), 0u32);
        for queue in queues.iter().cycle().take(6) {
            for step in 0..500u32 {
                // SAFETY: the buffer has an element for each work-item.
                unsafe { queue.launch(&kernel, values.len(), &[&values, &step]) }.unwrap();
                expected = expected.wrapping_mul(3).wrapping_add(step);
            }
            queue.finish().unwrap();
            wait_for_promotions(&context);
        }
        assert_eq!(kernel.tier(), Some(Tier::Two));
        assert_eq!(queues[0].read(&values).unwrap(), [expected; 4096]);
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn a_kernel_that_faults_fails_its_event_and_the_host_lives() {
        assert!(crate::support::in_own_process("nvidia::fault", &[]).status.success());
    }
}

#[test]
#[ignore = "run by another test, since a fault ends all use of the GPU in its process"]
fn fault() {
    let context = open(on_gpu(TierPolicy::One));
    let kernel = context
        .build("kernel void stray(global int *p) { p[1L << 40] = 1; }")
        .unwrap()
        .kernel("stray")
        .unwrap();
    // SAFETY: the stray write is on the GPU, which nothing else in this process uses.
    let event = unsafe { context.queue().launch(&kernel, 1, &[&context.buffer::<i32>(1).unwrap()]) }.unwrap();
    assert!(event.wait().unwrap_err().to_string().contains("illegal memory access"));
}
