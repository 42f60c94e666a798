//! What shortens the wait for a kernel's first result.

use std::time::{Duration, Instant};

use cruller::settings::TierPolicy;
use cruller::{Settings, Tier};

use crate::support::{Case, Trace, open, settings};

const SOURCE: &str = "
// global: 4096
// local: 64
// args: out:i32:4096 in:i32:4096 i32:3
kernel void rounds(global uint *out, global const uint *in, uint rounds) {
    uint sum = in[get_global_id(0)];
    for (uint round = 0; round < rounds; round++) sum = sum * 3 + get_local_id(0);
    out[get_global_id(0)] = sum;
}";

fn never_hot() -> Settings {
    settings(TierPolicy::Auto).hot_threshold(Duration::from_secs(3600))
}

#[test]
fn a_large_first_launch_is_vectorised_and_one_that_breaks_its_guards_gets_the_baseline() {
    // With more kernels than this, none is compiled ahead.
    let others: String = (0..8).map(|number| format!("kernel void other_{number}() {{}}\n")).collect();
    let large = Case::parse("rounds", &format!("{SOURCE}\n{others}"));
    let other_rounds = Case::parse("rounds", &SOURCE.replace("i32:3", "i32:5"));
    let other_groups = Case::parse("rounds", &SOURCE.replace("local: 64", "local: 32"));
    let cases = [&large, &other_rounds, &other_groups];
    let scalar = large.build(&open(settings(TierPolicy::One)));
    let expected = cases.map(|case| scalar.run(case));

    let trace = Trace::start();
    let built = large.build(&open(never_hot()));
    assert!([built.run(&large), built.run(&other_rounds)] == expected[..2]);
    assert_eq!(trace.values("compiled", "rung"), ["O1 vectorised"]);
    assert!(built.run(&other_groups) == expected[2]);
    assert_eq!(trace.values("compiled", "rung"), ["O1 vectorised", "O1 scalar"]);
    assert_eq!(trace.values("run", "tier"), ["1"; 3]);
}

#[test]
fn the_kernel_of_a_small_program_is_compiled_before_its_launch() {
    let kernel = open(never_hot()).build(SOURCE).unwrap().kernel("rounds").unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    while kernel.tier().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    assert_eq!(kernel.tier(), Some(Tier::One));
}
