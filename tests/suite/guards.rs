//! Each assumption that tier 2 specialises on is broken by a later launch, whose guards must then fail.

use cruller::settings::TierPolicy;

use crate::support::{Case, Parameter, Trace, open, settings};

/// Every assumption changes what this kernel writes: `noalias` would let it keep `before` for the second read.
const SOURCE: &str = "
// global: 128
// local: 32
// args: out:i32:256 in:i32:256 i32:3
kernel void guarded(global uint *out, global const uint *in, uint rounds) {
    size_t id = get_global_id(0);
    uint i = id % 256 + get_global_id(1) * 64, before = in[i];
    out[i] = 7;
    uint sum = before - in[i] + get_local_id(0) + get_work_dim() * 1000 + get_global_size(0) + (id >> 24);
    for (uint round = 0; round < rounds; round++) sum = sum * 3 + get_local_size(0);
    out[i] = sum;
}";

fn relaunch_with(change: impl FnOnce(&mut Case)) {
    let first = Case::parse("guarded", SOURCE);
    let mut second = first.clone();
    change(&mut second);
    let scalar = first.build(&open(settings(TierPolicy::One)));
    let expected = [scalar.run(&first), scalar.run(&second)];
    assert_ne!(expected[0], expected[1]);

    let trace = Trace::start();
    let vectorised = first.build(&open(settings(TierPolicy::Two)));
    for _ in 0..2 {
        assert_eq!([vectorised.run(&first), vectorised.run(&second)], expected);
    }
    assert_eq!(trace.values("compiled", "rung"), ["O2 vectorised"; 2]);
    assert_eq!(trace.values("run", "tier"), ["2"; 4]);
}

#[test]
fn aliased_buffers() {
    relaunch_with(|case| case.parameters[1] = Parameter::Alias(0));
}

#[test]
fn a_changed_scalar() {
    relaunch_with(|case| case.parameters[2] = Parameter::Int(4));
}

#[test]
fn an_offset() {
    relaunch_with(|case| case.offset = Some(vec![5]));
}

#[test]
fn ids_past_32_bits() {
    relaunch_with(|case| case.offset = Some(vec![(1 << 32) - 50]));
}

#[test]
fn another_local_size() {
    relaunch_with(|case| case.local = Some(vec![8]));
}

#[test]
fn another_global_size() {
    relaunch_with(|case| case.global = vec![96]);
}

#[test]
fn more_dimensions() {
    relaunch_with(|case| (case.global, case.local) = (vec![128, 1], Some(vec![32, 1])));
}

#[test]
fn arguments_that_never_settle_cause_few_compiles() {
    let mut case = Case::parse("guarded", SOURCE);
    let scalar = case.build(&open(settings(TierPolicy::One)));
    let trace = Trace::start();
    let vectorised = case.build(&open(settings(TierPolicy::Two)));
    for launch in 0..60 {
        let local = 1 + launch % 30;
        (case.global, case.local, case.offset) =
            (vec![local * (1 + launch % 4)], Some(vec![local]), Some(vec![launch % 3]));
        case.parameters[2] = Parameter::Int(launch as i32);
        assert_eq!(vectorised.run(&case), scalar.run(&case), "launch {launch}");
    }
    assert_eq!(trace.named("promote").len(), 8);
}
