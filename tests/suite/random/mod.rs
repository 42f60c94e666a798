//! The compiler against itself, on random kernels.
//!
//! `SEEDS=0..20000` runs other seeds, and `KEEP=FOLDER` writes each kernel to a file that
//! `benches/compare.py --check --kernels` can run on another runtime.

mod expression;
pub mod kernel;

use std::sync::atomic::{AtomicU64, Ordering};

use cruller::settings::{CpuLevel, SimdWidth, TierPolicy};

use crate::kernels::cpu_levels;
use crate::support::{Case, Parameter, Trace, open, settings};

pub fn case(seed: u64) -> Case {
    let name = format!("random_{seed}");
    Case::parse(&name, &kernel::generate(&mut fastrand::Rng::with_seed(seed), &name))
}

/// The same kernel, launched so as to break some of the guards of its first launch.
pub fn relaunch(random: &mut fastrand::Rng, mut case: Case) -> Case {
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

/// Gives the reason for each step down the ladder.
fn compare_tiers(seed: u64) -> Vec<String> {
    let (mut random, first) = (fastrand::Rng::with_seed(!seed), case(seed));
    if let Some(folder) = std::env::var_os("KEEP") {
        std::fs::write(std::path::Path::new(&folder).join(format!("{}.cl", first.name)), &first.source)
            .unwrap();
    }
    let level = random.choice([cpu_levels(), vec![CpuLevel::Native; 2]].concat()).unwrap();
    let width = random
        .choice([SimdWidth::Auto, SimdWidth::Auto, SimdWidth::Auto, SimdWidth::W8, SimdWidth::W16])
        .unwrap();
    let scalar = first.build(&open(settings(TierPolicy::One)));
    let vectorised = first.build(&open(settings(TierPolicy::Two).cpu_level(level).simd_width(width)));
    let trace = Trace::start();
    for case in [first.clone(), relaunch(&mut random, first)] {
        let (expected, got) = (scalar.run(&case), vectorised.run(&case));
        let wrong = expected.iter().zip(&got).position(|(expected, got)| expected != got);
        assert_eq!(wrong, None, "seed {seed} at {level:?} and {width:?}: {case:?}");
    }
    trace.values("rung failed", "reason").into_iter().map(|reason| format!("seed {seed}: {reason}")).collect()
}

#[test]
fn tiers_agree_on_random_kernels() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..200".into());
    let (first, end) =
        seeds.split_once("..").map(|(first, end)| (first.parse().unwrap(), end.parse().unwrap())).unwrap();
    let next = AtomicU64::new(first);
    let work = || {
        std::iter::from_fn(|| Some(next.fetch_add(1, Ordering::Relaxed)))
            .take_while(|&seed| seed < end)
            .flat_map(compare_tiers)
            .collect::<Vec<_>>()
    };
    let falls = std::thread::scope(|scope| {
        [scope.spawn(work), scope.spawn(work)].map(|thread| thread.join().unwrap()).concat()
    });
    assert!(falls.is_empty(), "{} falls to a lower rung in {} kernels: {falls:#?}", falls.len(), end - first);
}
