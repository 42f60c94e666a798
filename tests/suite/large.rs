//! Kernels near the limits, which take other ways through the compiler than small ones.

use cruller::settings::{DeviceChoice, TierPolicy};

use crate::support::{Case, Trace, open, settings};

/// A kernel that runs `step` on its work-item's id `x`, 2 to the power of `doublings` times.
pub fn repeating(step: &str, doublings: u32) -> Case {
    let functions: String =
        (0..doublings).map(|n| format!("uint f{}(uint x) {{ return f{n}(f{n}(x)); }}\n", n + 1)).collect();
    let source = format!(
        "// global: 32\n// local: 16\n// args: out:i32:32
        uint f0(uint x) {{ {step} return x; }}
        {functions}
        kernel void k(global uint *out) {{ out[get_global_id(0)] = f{doublings}(get_global_id(0)); }}"
    );
    Case::parse("k", &source)
}

pub fn repeated(step: fn(u32) -> u32, doublings: u32) -> Vec<u32> {
    (0..32).map(|id| (0..1 << doublings).fold(id, |x, _| step(x))).collect()
}

#[test]
fn a_long_block_is_right_at_both_tiers() {
    let case = repeating("x = x * 77 + (x >> 3);", 10);
    let expected = repeated(|x| x.wrapping_mul(77).wrapping_add(x >> 3), 10);
    assert_eq!(case.run(&open(settings(TierPolicy::One))), expected);
    let trace = Trace::start();
    assert_eq!(case.run(&open(settings(TierPolicy::Two))), expected);
    trace.assert_vectorised_at_o2("a long block");
}

#[test]
fn very_many_values_and_copies_are_right_on_gen() {
    let context = open(settings(TierPolicy::One).devices([DeviceChoice::GenSimulator]));
    let expected = repeated(|x| x.wrapping_mul(77).wrapping_add(x >> 3), 14);
    assert_eq!(repeating("x = x * 77 + (x >> 3);", 14).run(&context), expected);
    // The phis of all these branches share one place.
    let branches = repeating("if (x & 4) { mem_fence(CLK_GLOBAL_MEM_FENCE); x = x * 3 + 8; }", 10);
    let expected = repeated(|x| if x & 4 == 0 { x } else { x.wrapping_mul(3).wrapping_add(8) }, 10);
    assert_eq!(branches.run(&context), expected);
}

#[test]
fn a_kernel_of_very_many_loops_stays_in_tier_one() {
    let case = repeating("do x = x * 5 + 1; while (x & 1); x += 3;", 11);
    let trace = Trace::start();
    let step = |x: u32| {
        let mut turns = std::iter::successors(Some(x), |x| Some(x.wrapping_mul(5).wrapping_add(1))).skip(1);
        turns.find(|x| x & 1 == 0).unwrap().wrapping_add(3)
    };
    assert_eq!(case.run(&open(settings(TierPolicy::Two))), repeated(step, 11));
    assert!(trace.values("rung failed", "reason")[0].contains("512 loops"));
    assert_eq!(trace.values("compiled", "rung"), ["O1 scalar"]);
}

#[test]
fn a_kernel_of_very_many_branches_is_not_optimised_fully() {
    let case = repeating("if (x & 4) { mem_fence(CLK_GLOBAL_MEM_FENCE); x = x * 3 + 8; }", 12);
    let expected = repeated(|x| if x & 4 == 0 { x } else { x.wrapping_mul(3).wrapping_add(8) }, 12);
    for (device, reason) in
        [(DeviceChoice::Cpu, "8192 basic blocks"), (DeviceChoice::GenSimulator, "4096 basic blocks")]
    {
        let trace = Trace::start();
        assert_eq!(case.run(&open(settings(TierPolicy::Two).devices([device]))), expected);
        assert!(trace.values("rung failed", "reason")[0].contains(reason));
    }
}

#[test]
fn barriers_past_the_limits_are_refused() {
    const WAIT: &str = "x = x * 3 + 1; barrier(CLK_LOCAL_MEM_FENCE);";
    let context = open(settings(TierPolicy::One));
    assert_eq!(repeating(WAIT, 8).run(&context), repeated(|x| x.wrapping_mul(3).wrapping_add(1), 8));
    let error = context.build(repeating(WAIT, 12).source.as_str()).err().unwrap();
    assert!(error.to_string().contains("over 2048 barriers"), "{error}");
}

#[test]
fn a_thousand_barriers_may_each_be_skipped() {
    let case = repeating("if (get_num_groups(0) > 99) barrier(CLK_LOCAL_MEM_FENCE); x = x * 3 + 2;", 10);
    assert_eq!(
        case.run(&open(settings(TierPolicy::One))),
        repeated(|x| x.wrapping_mul(3).wrapping_add(2), 10)
    );
}

#[test]
fn a_gpu_refuses_very_many_branches() {
    let case = repeating("if (x & 4) mem_fence(CLK_GLOBAL_MEM_FENCE); x = x * 3 + 1;", 14);
    for device in [DeviceChoice::GenSimulator, DeviceChoice::NvidiaPtx] {
        let program = open(settings(TierPolicy::One).devices([device])).build(case.source.as_str()).unwrap();
        let error = program.modules()[0].binary().unwrap_err();
        assert!(error.to_string().contains("over 16384 basic blocks"), "{error}");
    }
}
