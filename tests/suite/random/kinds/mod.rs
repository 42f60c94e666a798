//! The kinds of code that a kernel may have beyond plain integers and structured control flow.
//!
//! A kernel gets only a few. That keeps it small, and no kind that turns an optimisation off, as an atomic or a
//! wait does, can hide the faults of the others.

mod calls;
mod floats;
mod groups;
mod images;
mod integers;
mod memory;
mod modern;
mod patterns;
mod small_numbers;

use fastrand::Rng;

pub use self::calls::CALLS;
pub use self::floats::{DENORMALS, DOUBLES};
pub use self::groups::{BARRIERS, MASKS, MEETINGS, WAITS};
pub use self::memory::{NARROWING, POINTERS};
use self::modern::SUB_GROUPS;
use super::grammar::Rule;
use super::launch::Argument;

pub static ALL: &[&Kind] = &[
    &BARRIERS,
    &GRAPHS,
    &MASKS,
    &NARROWING,
    &memory::TRIPLES,
    &memory::PADDING,
    &memory::UNWRITTEN,
    &memory::PUNNING,
    &POINTERS,
    &integers::OVERFLOW,
    &integers::INDICES,
    &integers::CONSTANTS,
    &floats::NANS,
    &DOUBLES,
    &images::IMAGES,
    &WAITS,
    &MEETINGS,
    &DENORMALS,
    &CALLS,
    &memory::ROWS,
    &modern::GENERIC,
    &SUB_GROUPS,
    &patterns::TILES,
    &patterns::EDGES,
    &patterns::TICKETS,
    &small_numbers::HALVES,
    &small_numbers::BYTES_AND_BITS,
];

/// The seeds from this one on, and no others, have [`DENORMALS`].
pub const FIRST_FLUSHING_SEED: u64 = 1_000_000_000;
/// The seeds from this one on have [`CALLS`], up to the flushing ones. So do as many of those.
pub const FIRST_CALLING_SEED: u64 = FIRST_FLUSHING_SEED / 2;

/// Arbitrary control flow, which takes more than templates: `control` writes it.
pub const GRAPHS: Kind = Kind { name: "graphs", percent: 20, showpieces: &[], rules: &[], scaffolding: bare };

pub struct Kind {
    pub name: &'static str,
    /// The share of kernels that have it.
    percent: u8,
    /// Each kernel of this kind has one of these statements, outside all control flow.
    pub showpieces: &'static [&'static str],
    /// Its own rules, and what it adds to the common ones.
    pub rules: &'static [Rule],
    pub scaffolding: fn(&mut Rng) -> Scaffolding,
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// A declaration that ends in the parameter's name, and what is passed for it.
pub type Parameter = (&'static str, Argument);

/// What a kind's rules need round them. The texts are templates.
#[derive(Default)]
pub struct Scaffolding {
    /// These come before the kernel.
    pub definitions: String,
    pub parameters: Vec<Parameter>,
    pub variables: &'static str,
    /// Statements at the kernel's end that let the variables be seen.
    pub results: &'static str,
    /// The kernel's very last statements.
    pub ending: &'static str,
    pub other_kernels: &'static str,
}

fn bare(_: &mut Rng) -> Scaffolding {
    Scaffolding::default()
}

/// Those of `KINDS`, or a random few.
pub fn choose(seed: u64, random: &mut Rng) -> Vec<&'static Kind> {
    let is_chosen = |&kind: &&Kind| match kind {
        _ if *kind == DENORMALS => seed >= FIRST_FLUSHING_SEED,
        _ if *kind == CALLS => seed % FIRST_FLUSHING_SEED >= FIRST_CALLING_SEED,
        _ => random.u8(..100) < kind.percent,
    };
    let mut by_chance: Vec<_> = ALL.iter().copied().filter(is_chosen).collect();
    // A loop that calls a sub-group's function runs in lock step, so a wait in such a loop might never end.
    if by_chance.contains(&&WAITS) {
        by_chance.retain(|&kind| *kind != SUB_GROUPS);
    }
    let named = |name: &str| {
        let kind = ALL.iter().copied().find(|kind| kind.name == name);
        kind.unwrap_or_else(|| {
            panic!("{name:?} is none of {:?}", Vec::from_iter(ALL.iter().map(|kind| kind.name)))
        })
    };
    std::env::var("KINDS").map_or(by_chance, |names| names.split_terminator(',').map(named).collect())
}
