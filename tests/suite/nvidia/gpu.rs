//! The tests that need a GPU. `make test` runs them where there is one.

use std::time::Duration;

use cruller::settings::{DeviceChoice, SimdWidth, TierPolicy};
use cruller::{Context, Platform, Tier, WorkSize};

use super::{DIVERGING_KERNELS, limits, on_gpu};
use crate::checks;
use crate::kernels::expected;
use crate::language;
use crate::support::{Case, Trace, open, settings, wait_for_promotions};

fn both_tiers() -> [Context; 2] {
    [TierPolicy::One, TierPolicy::Two].map(|tier| open(on_gpu(tier)))
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn kernel_files_give_the_stated_results() {
    for context in both_tiers().into_iter().chain([open(on_gpu(TierPolicy::Two).simd_width(SimdWidth::W8))]) {
        for case in Case::all_in("tests/kernels") {
            assert_eq!(case.run(&context), expected(&case), "{}", case.name);
        }
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn checks_report_faults_and_leave_the_gpu_usable() {
    for context in &checks::both_tiers(DeviceChoice::Nvidia) {
        checks::assert_faults_are_reported(context, "");
        checks::assert_right_kernels_pass(context, "");
        checks::api::assert_memory_has_its_own_bounds(context);
        checks::api::assert_a_replay_ends_at_its_fault(context);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn checks_report_a_planted_access_and_nothing_else() {
    crate::random::compare_all(48, crate::random::Rivals::CheckedNvidia);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn benchmark_kernels_write_the_same_bits_in_each_tier() {
    let [first, second] = both_tiers();
    let several = open(on_gpu(TierPolicy::Two).simd_width(SimdWidth::W4));
    for case in ["benches/kernels", "benches/science"].into_iter().flat_map(Case::all_in) {
        let (general, trace) = (case.run(&first), Trace::start());
        assert!(case.run(&second) == general, "{}", case.name);
        assert_eq!(trace.values("compiled", "rung"), ["O2 specialised"], "{}", case.name);
        assert!(trace.values("compiled", "registers")[0].parse::<u32>().unwrap() > 0);
        assert!(case.run(&several) == general, "{}", case.name);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_grid_of_a_stencil_writes_the_same_bits() {
    let source = "// global: 2048 1536\n// args: out:i32:3145728 in:i32:3145728
        kernel void stencil(global int *out, global const int *in) {
            int x = get_global_id(0), y = get_global_id(1), sum = 0;
            for (int dy = -1; dy <= 2; dy++)
                for (int dx = -3; dx <= 1; dx++)
                    if (x + dx >= 0) sum = sum * 3 + in[clamp(y + dy, 0, 1535) * 2048 + min(x + dx, 2047)];
            out[y * 2048 + x] = sum;
        }";
    let case = Case::parse("stencil", source);
    let [first, second] = both_tiers();
    let (general, trace) = (case.run(&first), Trace::start());
    assert!(case.run(&second) == general);
    assert_eq!(trace.values("compiled", "items_per_thread"), ["4"]);

    let trace = try_every_grid(&case, &general);
    assert_eq!(trace.values("compiled", "items_per_thread"), ["1", "4", "6", "2", "1", "1"]);
}

/// Runs the case until its candidates have had their trials.
fn try_every_grid(case: &Case, expected: &[u32]) -> Trace {
    let trace = Trace::start();
    let context = open(on_gpu(TierPolicy::Auto).hot_threshold(Duration::from_micros(1)));
    let built = case.build(&context);
    // Each trial takes at most 16 launches.
    for _ in 0..130 {
        assert!(built.run(case) == expected);
        wait_for_promotions(&context);
    }
    trace
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn tables_in_shared_memory_give_the_same_bits() {
    let case = super::tables(1000);
    let trace = try_every_grid(&case, &case.run(&open(settings(TierPolicy::Two))));
    assert!(trace.values("promote", "candidate")[0].contains("copies_tables: true"));
    assert_eq!(trace.values("rung failed", "reason"), [""; 0]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_replay_filters_the_image_as_it_is_then() {
    both_tiers().iter().for_each(|gpu| assert_eq!(super::filter_changing_image(gpu), [1.0, 2.0, 3.0, 4.0]));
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
    let case = Case::parse("normalise", source);
    let [first, second] = both_tiers();
    let (general, trace) = (case.run(&first), Trace::start());
    assert!(case.run(&second) == general);
    assert!(trace.values("rung failed", "reason")[0].starts_with("out of registers"));
    assert_eq!(trace.values("compiled", "rung"), ["O1 specialised"]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_real_call_gets_all_that_it_needs() {
    both_tiers().iter().for_each(crate::calls::assert_calls_agree_with_inlining);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn random_kernels_agree_with_the_cpu() {
    crate::random::compare_all(60, crate::random::Rivals::Nvidia);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn random_arithmetic_agrees_with_the_cpu() {
    let tiers = both_tiers();
    crate::random::arithmetic::compare_all(30, |_| tiers.to_vec());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn special_values_agree_between_the_tiers_and_with_the_cpu() {
    crate::random::special_values::assert_agreement_on(DeviceChoice::Nvidia);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn threads_that_diverge_in_a_loop_count_its_turns_apart() {
    let cpu = open(settings(TierPolicy::One));
    let tiers = both_tiers();
    for case in Case::all_in(DIVERGING_KERNELS) {
        let expected = case.run(&cpu);
        assert!(tiers.iter().all(|gpu| case.run(gpu) == expected), "{}", case.name);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn binaries_made_without_a_gpu_run_on_one() {
    let maker = open(settings(TierPolicy::One).devices([DeviceChoice::NvidiaPtx]));
    for case in Case::all_in("tests/kernels") {
        let binary =
            maker.build(Case::with_options(&case.source)).unwrap().modules()[0].binary().unwrap().to_vec();
        let trace = Trace::start();
        let context = open(on_gpu(TierPolicy::One));
        let kernel = context.load(&binary).unwrap().kernel(&case.name).unwrap();
        assert_eq!(
            crate::support::BuiltCase { context, kernel }.run(&case),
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
        let queue = context.queue();
        let out = context.buffer::<u32>(200_000).unwrap();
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
    let values = context.buffer::<u32>(4096).unwrap();
    let mut expected = 0u32;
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
fn graphs_of_commands_act_as_if_run_in_order() {
    crate::api::model::check([DeviceChoice::Nvidia]);
    crate::api::model::check([DeviceChoice::Cpu, DeviceChoice::Nvidia]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn shared_memory_and_variables_outlive_launches() {
    both_tiers().iter().for_each(crate::api::sharing::check_shared_memory);
    crate::api::sharing::check_variables(&open(on_gpu(TierPolicy::Auto).hot_threshold(Duration::ZERO)));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_kernel_that_faults_fails_its_event_and_the_host_lives() {
    assert!(crate::support::in_own_process("nvidia::fault", &[]).status.success());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_child_that_is_forked_after_listing_and_an_exit_handler_can_use_the_gpu() {
    for test in ["nvidia::fork_after_listing", "nvidia::read_at_exit"] {
        let output = crate::support::in_own_process(test, &[]);
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && printed.contains("read [7, 7]"), "{output:?}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn extensions_of_c_and_claimed_builtins_work() {
    let cpu = open(settings(TierPolicy::One));
    for context in both_tiers() {
        for case in Case::all_in(language::FOLDER) {
            assert_eq!(case.run(&context), expected(&case), "{}", case.name);
        }
        language::check_wide_conversions(&context);
        for case in language::uses_of_claimed_builtins(&context) {
            let words = case.run(&context).into_iter().zip(case.run(&cpu)).enumerate();
            let wrong: Vec<_> = words.filter(|(_, (gpu, cpu))| gpu != cpu).collect();
            assert!(wrong.is_empty(), "{wrong:?} from\n{}", case.source);
        }
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn kernels_at_the_advertised_limits_run() {
    let cpu = open(settings(TierPolicy::One));
    let tiers = both_tiers();
    let images =
        [[100, 106, 107, 127].map(limits::images), [2, 66, 67, 127].map(limits::filtered_images)].concat();
    for case in [limits::full_local_variables(), limits::full_local_arguments()].iter().chain(&images) {
        tiers.iter().for_each(|context| assert_eq!(case.run(context), case.run(&cpu), "{}", case.source));
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn slices_are_lent_both_ways() {
    for context in both_tiers() {
        crate::api::slices::check_scopes(&context);
        crate::api::slices::check_unaligned_vectors(&context);
        crate::api::slices::check_maps(&context);
    }
}
