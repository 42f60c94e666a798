//! Cruller's Gen back end beside Intel's compiler, on the benchmark kernels: `cargo bench --bench gen [KERNEL...]`.
//!
//! Both compile in process, with no cache, and use 64-bit stateless addresses. A time is the median of three, after
//! a first kernel has loaded each compiler. The simulator counts the instructions of one whole launch.

#[path = "../tests/suite/intel/judges.rs"]
#[expect(dead_code, reason = "the tests use more of it")]
mod judges;
#[path = "../tests/suite/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use more of it")]
mod support;

use std::time::Instant;

use cruller::settings::{DeviceChoice, TierPolicy};

use self::judges::{IntelDriver, STATELESS};
use self::support::{Case, Parameter, Trace, open, settings};

fn simulator(tier: TierPolicy) -> cruller::Context {
    open(settings(tier).devices([DeviceChoice::GenSimulator]))
}

fn median(mut times: [f64; 3]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[1]
}

fn our_compile_ms(case: &Case) -> f64 {
    let context = simulator(TierPolicy::One);
    let start = Instant::now();
    context.build(case.source.as_str()).unwrap().modules()[0].prepare().unwrap();
    start.elapsed().as_secs_f64() * 1e3
}

/// The rung, the instructions and the messages.
fn our_counts(case: &Case) -> (String, [f64; 2]) {
    let trace = Trace::start();
    case.run(&simulator(TierPolicy::Two));
    let count = |field| trace.values("simulated", field)[0].parse().unwrap();
    (trace.values("compiled", "rung").remove(0), [count("instructions"), count("messages")])
}

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let intel = IntelDriver { options: STATELESS, ..IntelDriver::default() };
    let empty = Case::parse("empty", "// global: 1\n// args: out:i32:1\nkernel void empty(global int *p) {}");
    our_compile_ms(&empty);

    println!("{:<14} {:>24} {:>36}  messages", "", "source to tier 1, ms", "tier 2, million instructions");
    println!(
        "{:<14} {:>8} {:>7} {:>7} {:>12} {:>7} {:>7} {:>7} {:>9}",
        "", "Intel", "ours", "faster", "our rung", "Intel", "ours", "ratio", "ratio"
    );
    let mut ratios = [const { Vec::new() }; 3];
    for case in Case::all_in("benches/kernels") {
        // Intel's code reads images through the sampler unit, which is not simulated.
        let has_image = case.parameters.iter().any(|parameter| matches!(parameter, Parameter::Image(..)));
        if has_image || !(wanted.is_empty() || wanted.contains(&case.name)) {
            continue;
        }
        // Two of the three builds are followed by a launch of only one work-group.
        let sizes = case.local.clone().unwrap_or(vec![1; case.global.len()]);
        let global = sizes.iter().fold("// global:".to_owned(), |line, size| format!("{line} {size}"));
        let brief = Case { source: format!("{global}\n{}", case.source), ..case.clone() };
        let outcomes = intel.run(&[empty.clone(), brief.clone(), brief, case.clone()]);
        let their_ms = median([1, 2, 3].map(|run| outcomes[run].build_ms));
        let our_ms = median([&case; 3].map(our_compile_ms));
        let theirs = outcomes[3].report.walks[0].counters;
        let (rung, [instructions, messages]) = our_counts(&case);
        let row =
            [their_ms / our_ms, instructions / theirs.instructions as f64, messages / theirs.messages as f64];
        ratios.iter_mut().zip(row).for_each(|(column, ratio)| column.push(ratio));
        let [theirs, ours] = [theirs.instructions as f64 / 1e6, instructions / 1e6];
        println!(
            "{:<14} {their_ms:>8.1} {our_ms:>7.2} {:>6.1}x {rung:>12} {theirs:>7.2} {ours:>7.2} {:>7.2} {:>9.2}",
            case.name, row[0], row[1], row[2]
        );
    }
    let [speed, instructions, messages] =
        ratios.map(|column| (column.iter().map(|ratio| ratio.ln()).sum::<f64>() / column.len() as f64).exp());
    println!("{:<31} {speed:>6.1}x {instructions:>36.2} {messages:>9.2}", "geometric mean");
}
