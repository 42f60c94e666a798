//! The two devices, through the runtime: results, the ladder, and what is refused.

use cruller::settings::{DeviceChoice, SimdWidth, TierPolicy};
use cruller::{Context, WorkSize};

use super::judges::stand_in;
use super::{assert_right, benchmarks, on_simulator};
use crate::kernels::expected;
use crate::random::{Rivals, compare_all};
use crate::support::{Case, Trace, in_own_process, open, settings};

/// OpenCL leaves it undefined. The CPU device is lenient, but a Gen barrier counts every thread of its group.
pub const HANGS_A_GPU: &str = "return_before_barrier";

fn named(folder: &str, name: &str) -> Case {
    Case::all_in(folder).into_iter().find(|case| case.name == name).unwrap()
}

/// Runs an ignored test of this module with the stand-in preloaded.
#[track_caller]
pub(super) fn on_stand_in(test: &str, variables: &[(&str, &str)]) {
    let preload = stand_in();
    let output = in_own_process(
        &format!("intel::{test}"),
        &[variables, &[("LD_PRELOAD", preload.to_str().unwrap())]].concat(),
    );
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{printed}{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn both_tiers_are_right_and_write_the_same_bits() {
    let [one, two] = [TierPolicy::One, TierPolicy::Two].map(|tier| open(on_simulator(tier)));
    for case in Case::all_in("gen/kernels").into_iter().chain(benchmarks()) {
        let first = case.run(&one);
        assert_right(&case, &first);
        let trace = Trace::start();
        assert!(case.run(&two) == first, "{} differs in tier 2", case.name);
        let rung = trace.values("compiled", "rung").remove(0);
        // At O2, each of these two keeps more values than there are registers.
        assert!(
            rung.starts_with("O2") || ["spill", "motion_search"].contains(&&*case.name),
            "{} fell to {rung}",
            case.name
        );
    }
}

#[test]
fn kernel_files_give_their_stated_results_at_both_widths() {
    for tier in [TierPolicy::One, TierPolicy::Two] {
        for (width, lanes) in [(SimdWidth::W8, "8"), (SimdWidth::W16, "16")] {
            let context = open(on_simulator(tier).simd_width(width));
            for case in Case::all_in("tests/kernels").into_iter().filter(|case| case.name != HANGS_A_GPU) {
                let trace = Trace::start();
                assert_eq!(case.run(&context), expected(&case), "{} at {tier:?}, {width:?}", case.name);
                // The initialiser of a program's variables is compiled as a kernel of its own.
                let mut widths = trace.values("compiled", "lanes");
                widths.dedup();
                assert_eq!(widths, [lanes], "{}", case.name);
            }
        }
    }
}

#[test]
fn a_value_that_only_the_back_end_finds_constant_keeps_its_sign() {
    // LLVM does not know that no group is this large, so it leaves a phi for `step`.
    let source = "// global: 16\n// args: out:f32:16
        kernel void lower(global float *p) {
            float step = 2.0f;
            if (get_local_id(0) > 1024) step = atomic_inc((global int *)p);
            p[get_global_id(0)] -= step;
        }";
    let case = Case::parse("lower", source);
    for tier in [TierPolicy::One, TierPolicy::Two] {
        assert_right(&case, &case.run(&open(on_simulator(tier))));
    }
}

/// The rungs that failed, each for want of registers, and then the one that gave code.
fn descent(case: &Case, tier: TierPolicy) -> Vec<String> {
    let trace = Trace::start();
    let output = case.run(&open(on_simulator(tier)));
    assert!(
        trace.values("rung failed", "reason").iter().all(|reason| reason.starts_with("out of registers"))
    );
    let rungs = [trace.values("rung failed", "rung"), trace.values("compiled", "rung")].concat();
    assert_right(case, &output);
    rungs
}

#[test]
fn a_kernel_that_unrolls_past_the_registers_is_compiled_at_o1() {
    // O2 unrolls both loops, and then the whole window wants to be in registers.
    let source = "// global: 64\n// args: out:f32:10240 in:f32:10240
        kernel void normalise(global float *out, global const float *in) {
            float window[160], sum = 0.0f;
            for (int k = 0; k < 160; k++) sum += window[k] = in[k * 64 + get_global_id(0)];
            for (int k = 0; k < 160; k++) out[k * 64 + get_global_id(0)] = window[k] * sum;
        }";
    assert_eq!(
        descent(&Case::parse("normalise", source), TierPolicy::Two),
        ["O2 SIMD16", "O2 SIMD8", "O1 SIMD16"]
    );
}

#[test]
fn a_kernel_that_fits_nowhere_spills() {
    let source = "// global: 50\n// args: out:f32:8000 i32:5
        #define EACH(f) f(0, 3) f(1, 4) f(2, 5) f(3, 6) f(4, 7) f(5, 8) f(6, 9) f(7, 0) f(8, 1) f(9, 2)
        #define LOAD(k, other) float16 v##k = p[k];
        #define MIX(k, other) v##k = v##k * 0.5f + v##other.sfedcba9876543210 * 0.25f;
        #define STORE(k, other) p[k] = v##k;
        kernel void diffuse(global float16 *p, int n) {
            p += 10 * get_global_id(0);
            EACH(LOAD)
            for (int round = get_global_id(0) % 7; round < n; round++) { EACH(MIX) }
            EACH(STORE)
        }";
    let case = Case::parse("diffuse", source);
    let lower_half = ["O1 SIMD16", "O1 SIMD8", "O1 SIMD8 with spills"];
    assert_eq!(descent(&case, TierPolicy::One), lower_half);
    assert_eq!(descent(&case, TierPolicy::Two), [&["O2 SIMD16", "O2 SIMD8"][..], &lower_half].concat());
}

#[test]
fn a_program_binary_holds_a_zebin_that_runs() {
    let case = named("gen/kernels", "mathk");
    let context = open(on_simulator(TierPolicy::One));
    let binary = context.build(case.source.as_str()).unwrap().modules()[0].binary().unwrap().to_vec();
    let trace = Trace::start();
    let context = open(on_simulator(TierPolicy::One));
    let kernel = context.load(&binary).unwrap().kernel("mathk").unwrap();
    let output = crate::support::BuiltCase { context, kernel }.run(&case);
    assert!(trace.named("compiled").is_empty());
    assert_right(&case, &output);
}

#[test]
fn launches_that_the_simulator_cannot_run_fail_with_their_reason() {
    let failure = |size: WorkSize| {
        let context = open(on_simulator(TierPolicy::One));
        let kernel = context
            .build("kernel void fill(global int *p) { p[get_global_id(0)] = 1; }")
            .unwrap()
            .kernel("fill")
            .unwrap();
        let buffer = context.buffer::<i32>(32).unwrap();
        // SAFETY: the simulator lets no access past the buffer.
        let launch = unsafe { context.queue().launch(&kernel, size, &[&buffer]) };
        launch.and_then(|event| event.wait()).unwrap_err().to_string()
    };
    assert!(failure(WorkSize::new(&[33])).contains("outside the kernel's memory"));
    assert!(failure(WorkSize::new(&[1]).offset([1 << 32])).contains("32 bits"));
}

#[test]
fn the_hardware_device_agrees_with_the_cpu_on_random_kernels_beside_a_contrary_partner() {
    on_stand_in("devices::random_kernels", &[("I915_STAND_IN_CONTRARY", "1")]);
}

#[test]
#[ignore = "needs the stand-in"]
fn random_kernels() {
    compare_all(40, Rivals::Gen);
}

#[test]
fn other_intel_gpus_are_not_offered() {
    // Skylake's, which has the same walker but other instructions.
    on_stand_in("devices::skylake", &[("I915_STAND_IN_DEVICE_ID", "1912")]);
}

#[test]
fn later_parts_of_the_family_are_offered() {
    // The N150, and a Raptor Lake refresh.
    ["46d4", "a7ac"]
        .into_iter()
        .for_each(|id| on_stand_in("batch::launch", &[("I915_STAND_IN_DEVICE_ID", id)]));
}

#[test]
#[ignore = "needs the stand-in"]
fn skylake() {
    let trace = Trace::start();
    assert!(Context::open(settings(TierPolicy::One).devices([DeviceChoice::Gen])).is_err());
    assert!(trace.values("no Gen device", "error")[0].contains("0x1912 is not a known Gen12LP"));
}
