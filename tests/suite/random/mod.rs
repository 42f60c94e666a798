//! The compiler against itself, on random kernels.
//!
//! | Variable | Effect |
//! |---|---|
//! | `SEEDS=0..20000` | Runs those seeds. From 1000000000 on, their kernels are built with `-cl-denorms-are-zero`. From 500000000 and from 1500000000 on, they have real calls |
//! | `KINDS=graphs,masks` | Gives every kernel just these of the [kinds](kinds::ALL). Empty, it gives none |
//! | `KEEP=FOLDER` | Writes each kernel to a file, with its launches in the first comments, and what tier 1 wrote to another |
//! | `PATIENCE=5` | Takes a rival to hang after so many seconds on one seed, and not after 60 |
//!
//! `benches/compare.py --check --kernels` runs a kept kernel on another runtime, unless it has pointers or waits,
//! which need their buffers prepared.

pub mod arithmetic;
mod bit_selects;
mod control;
mod expression;
mod grammar;
mod kernel;
mod kinds;
mod launch;
mod planted;
mod rivals;
mod short_vectors;
pub mod special_values;
mod workers;

use std::collections::BTreeMap;

use self::kernel::Subject;
use self::kinds::{FIRST_CALLING_SEED, FIRST_FLUSHING_SEED};
pub use self::rivals::Rivals;
use crate::support::{Case, keep_file, seeds};

/// The kernel of a seed and its first launch, for tests that only compile it.
pub fn case(seed: u64) -> Case {
    let subject = Subject::new(seed);
    Case::parse(&subject.name, &subject.source)
}

pub fn keep(name: &str, source: &[u8]) {
    keep_file(&format!("{name}.cl"), source);
}

/// Compares `count` kernels on `rivals` with the CPU's tier 1. It goes on past failures, and lists them at the end.
/// A quarter as many that flush denormals come on top, a quarter with real calls, and a few with both,
/// unless `SEEDS` is set.
pub fn compare_all(count: u64, rivals: Rivals) {
    compare(seeds(count), rivals);
    if std::env::var_os("SEEDS").is_none() {
        let both = FIRST_FLUSHING_SEED + FIRST_CALLING_SEED;
        for (first, share) in [(FIRST_FLUSHING_SEED, 4), (FIRST_CALLING_SEED, 4), (both, 12)] {
            compare(first..first + count / share, rivals);
        }
    }
}

fn compare(seeds: std::ops::Range<u64>, rivals: Rivals) {
    let (mut failed, mut falls) = (Vec::new(), BTreeMap::<_, u32>::new());
    workers::judge_all(seeds.clone(), rivals, |verdict| {
        let kinds = Subject::new(verdict.seed).kind_names();
        for failure in &verdict.failures {
            println!("seed {} [{kinds}] on {failure}", verdict.seed);
        }
        failed.extend((!verdict.failures.is_empty()).then_some(verdict.seed));
        verdict.falls.into_iter().for_each(|rung| *falls.entry(rung).or_default() += 1);
    });
    failed.sort_unstable();
    assert!(failed.is_empty(), "{} of seeds {seeds:?} fail: {failed:?}", failed.len());
    println!("seeds {seeds:?} agree. Falls from each rung: {falls:?}");
}

#[test]
fn the_cpu_and_the_gen_simulator_agree_at_both_tiers() {
    compare_all(200, Rivals::Local);
}

/// With the kinds that come on top, these are a few more than 500.
const FOR_A_PORT: u64 = 320;

#[test]
#[ignore = "run by `make test-aarch64`"]
fn both_tiers_agree_on_500_kernels() {
    compare_all(FOR_A_PORT, Rivals::Cpu);
}

#[test]
#[ignore = "run by `make test-aarch64`, for the results that it keeps"]
fn tier_one_runs_500_kernels() {
    compare_all(FOR_A_PORT, Rivals::Nobody);
}

#[test]
fn checks_report_a_planted_access_and_nothing_else_on_the_cpu() {
    compare_all(24, Rivals::CheckedCpu);
}

#[test]
fn checks_report_a_planted_access_and_nothing_else_on_gen() {
    compare_all(8, Rivals::CheckedGen);
}
