//! The kernel files, through Clang's SPIR-V.

use cruller::settings::{DeviceChoice, TierPolicy};
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::{clang, run, try_clang};
use crate::intel::devices::HANGS_A_GPU;
use crate::intel::{assert_right, benchmarks};
use crate::kernels::expected;
use crate::support::{BuiltCase, Case, Trace, open, settings};

/// Clang's module does not mean what the file does.
const LOST_IN_CLANG: &[&str] = &[
    // These count on what C leaves open, and Clang settles otherwise.
    "nan_in_private_sums",
    "restrict_across_barrier",
    "undefined_constants",
    // Clang turns `max` into `fmax`.
    "denormals_moved",
    // It extends the sign in `convert_ulong4`.
    "distance_negated_or_widened",
    // It threads the jump on a flag, which moves a sub-group's sum out of its loop.
    "waterfall",
    "locks_and_votes",
    // A module does not show which blocks were written within a loop.
    "waterfall_with_breaks",
    // It takes an offset in bytes for an index, in a variable's first value.
    "program_variables",
    // Its back end fails.
    "missing_fourth_element",
];

#[test]
fn kernel_files_give_their_stated_results() {
    let ways = [
        (DeviceChoice::Cpu, TierPolicy::One),
        (DeviceChoice::Cpu, TierPolicy::Two),
        (DeviceChoice::GenSimulator, TierPolicy::Two),
    ];
    let contexts = ways.map(|(device, tier)| open(settings(tier).devices([device])));
    let is_wrong = |case: Case| {
        let module = clang(&case.source);
        let ways = if case.name == HANGS_A_GPU { &contexts[..2] } else { &contexts };
        ways.iter().any(|context| run(&case, &module, context) != expected(&case)).then_some(case.name)
    };
    let cases =
        Case::all_in("tests/kernels").into_par_iter().filter(|case| !LOST_IN_CLANG.contains(&&*case.name));
    assert_eq!(cases.filter_map(is_wrong).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_module_is_checked_too() {
    let source =
        "// global: 9\n// args: out:i32:8\nkernel void k(global int *out) { out[get_global_id(0)] = 1; }";
    let case = Case::parse("k", source);
    let context = open(settings(TierPolicy::One).check(true));
    let program = context.build_spirv(&clang(source)).unwrap();
    let report = BuiltCase::new(&context, &program, "k").try_run(&case).unwrap_err().to_string();
    assert!(
        report.starts_with("kernel k, work-item (8, 0, 0): a write of 4 bytes at offset 32 is outside `"),
        "{report}"
    );
}

#[test]
fn benchmark_kernels_are_right_and_vectorised() {
    let [first, second] = [TierPolicy::One, TierPolicy::Two].map(|tier| open(settings(tier)));
    for case in Case::all_in("benches/kernels") {
        let (module, trace) = (clang(&case.source), Trace::start());
        let got = run(&case, &module, &second);
        trace.assert_vectorised_at_o2(&case.name);
        assert_right(&case, &got);
        assert!(run(&case, &module, &first) == got, "{} differs between the tiers", case.name);
    }
}

#[test]
fn benchmark_kernels_are_right_on_gen() {
    let context = open(settings(TierPolicy::Two).devices([DeviceChoice::GenSimulator]));
    for case in benchmarks() {
        assert_right(&case, &run(&case, &clang(&case.source), &context));
    }
}

/// Some compilers put a loop's exit before the loop, whose values it uses.
#[test]
fn blocks_may_come_in_any_order_after_the_first() {
    const FUNCTION_END: u32 = 56;
    const LABEL: u32 = 248;
    let source = "// global: 1\n// args: out:i32:1 i32:5
        kernel void k(global int *out, int n) { int x = 1; for (int i = 0; i < n; i++) x = 3 * x + i; *out = x; }";
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(&try_clang(source, "-O2").unwrap());
    let starts = std::iter::successors(Some(5), |&at| Some(at + (words.get(at)? >> 16) as usize));
    let is_border =
        |&at: &usize| words.get(at).is_some_and(|word| [LABEL, FUNCTION_END].contains(&(word & 0xffff)));
    let borders: Vec<_> = starts.filter(is_border).collect();
    let mut reversed = words.clone();
    for function in borders.split_inclusive(|&at| words[at] & 0xffff == FUNCTION_END) {
        let blocks = function[1..].windows(2).rev().flat_map(|block| &words[block[0]..block[1]]);
        reversed.splice(function[1]..function[function.len() - 1], blocks.copied());
    }
    assert_ne!(reversed, words);
    let module = cruller::Spirv::new(bytemuck::cast_slice(&reversed).to_vec()).unwrap();
    assert_eq!(run(&Case::parse("k", source), &module, &open(settings(TierPolicy::One))), [301]);
}
