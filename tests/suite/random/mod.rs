//! The compiler against itself, on random kernels.
//!
//! `SEEDS=0..20000` runs other seeds, and `KEEP=FOLDER` writes each kernel to a file that
//! `benches/compare.py --check --kernels` can run on another runtime.

pub mod arithmetic;
mod expression;
mod kernel;
mod short_vectors;

use std::collections::BTreeMap;

use cruller::Context;
use cruller::settings::{CpuLevel, DeviceChoice, SimdWidth, TierPolicy};
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use crate::kernels::cpu_levels;
use crate::support::{Case, Parameter, Trace, open, settings};

pub fn case(seed: u64) -> Case {
    let name = format!("random_{seed}");
    Case::parse(&name, &kernel::generate(&mut fastrand::Rng::with_seed(seed), &name))
}

/// The same kernel, launched so as to break some of the guards of its first launch.
fn relaunch(random: &mut fastrand::Rng, mut case: Case) -> Case {
    match random.u8(..4) {
        0 => case.parameters[2] = Parameter::Alias(1),
        1 => case.offset = Some(vec![random.usize(1..100), random.usize(..3)]),
        2 => {
            let (global, local) = kernel::range(random);
            (case.global, case.local) = (global.into(), Some(local.into()));
        }
        _ => {}
    }
    case.parameters[3] = Parameter::Int(random.i32(..));
    case.parameters[4] = Parameter::Int(random.i32(1..5));
    case
}

/// Runs one kernel on each of `rivals` and in the CPU's tier 1. Gives the rungs that ran out of registers.
pub fn compare(seed: u64, rivals: &[Context]) -> Vec<String> {
    let first = case(seed);
    keep(&first.name, first.source.as_bytes());
    let cases = [first.clone(), relaunch(&mut fastrand::Rng::with_seed(!seed), first)];
    let run = |context| {
        let built = cases[0].build(context);
        cases.each_ref().map(|case| built.run(case))
    };
    let scalar = open(settings(TierPolicy::One));
    let (expected, trace) = (run(&scalar), Trace::start());
    for rival in rivals {
        assert!(run(rival) == expected, "seed {seed} differs on {}: {cases:?}", describe(rival));
    }
    let reasons = trace.values("rung failed", "reason");
    assert!(reasons.iter().all(|reason| reason.starts_with("out of registers")), "seed {seed}: {reasons:?}");
    trace.values("rung failed", "rung")
}

fn describe(context: &Context) -> String {
    let settings = context.platform().settings();
    format!("{:?}", (&settings.devices, settings.tier, settings.cpu_level, settings.simd_width))
}

pub fn keep(name: &str, source: &[u8]) {
    if let Some(folder) = std::env::var_os("KEEP") {
        std::fs::write(std::path::Path::new(&folder).join(format!("{name}.cl")), source).unwrap();
    }
}

/// The first `count`, or those of `SEEDS`.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    std::env::var("SEEDS").map_or(0..count, |seeds| {
        let (first, end) = seeds.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// Compares `count` kernels, and counts the falls from each rung.
pub fn compare_all(count: u64, rivals: impl Fn(u64) -> Vec<Context> + Sync) -> BTreeMap<String, u32> {
    let seeds = seeds(count);
    let fallen: Vec<_> =
        seeds.clone().into_par_iter().flat_map_iter(|seed| compare(seed, &rivals(seed))).collect();
    let mut falls = BTreeMap::new();
    fallen.into_iter().for_each(|rung| *falls.entry(rung).or_default() += 1);
    println!("seeds {seeds:?} agree. Falls from each rung: {falls:?}");
    falls
}

pub fn both_tiers(device: DeviceChoice) -> Vec<Context> {
    [TierPolicy::One, TierPolicy::Two].map(|tier| open(settings(tier).devices([device]))).into()
}

/// The CPU's tier 2 at some level and width, and the simulator's two tiers.
fn local_rivals(seed: u64) -> Vec<Context> {
    let mut random = fastrand::Rng::with_seed(seed.rotate_left(32));
    let level = random.choice([cpu_levels(), vec![CpuLevel::Native; 2]].concat()).unwrap();
    let width =
        random.choice([vec![SimdWidth::Auto; 3], vec![SimdWidth::W8, SimdWidth::W16]].concat()).unwrap();
    let vectorised = open(settings(TierPolicy::Two).cpu_level(level).simd_width(width));
    [vec![vectorised], both_tiers(DeviceChoice::GenSimulator)].concat()
}

#[test]
fn the_cpu_and_the_gen_simulator_agree_at_both_tiers() {
    let falls = compare_all(200, local_rivals);
    assert!(!falls.contains_key("O2 vectorised"), "the CPU has room for any of these kernels");
}
