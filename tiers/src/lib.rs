//! When a kernel is recompiled, how, and how its new code is published.
//!
//! This crate knows neither LLVM nor any device. A device implements [`KernelCompiler`], and [`Tiered`] then
//! answers one question at each launch: which code runs now?
//!
//! Tier 2 is speculative. Each version relies on a [`Specialisation`], and its guard, [`Specialisation::covers`], is
//! tested before a launch starts. A launch that fails every guard deoptimises to tier 1. No running code is ever
//! left midway, so there is no state to transfer.

mod contest;
mod ladder;
mod profile;
mod promoter;
mod run;
mod tiered;
mod trial;

use std::time::Duration;

use cruller_abi::{CompileError, Specialisation};
use serde::{Deserialize, Serialize};

pub use ladder::descend;
pub use profile::MAX_VERSIONS;
pub use promoter::Promoter;
pub use run::Run;
pub use tiered::{Tiered, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// Compiled quickly. The baseline is right for every launch, and a head start for those like the first.
    One = 1,
    /// Compiled well, and right for the launches that its [`Specialisation`] covers.
    Two = 2,
}

/// When tier 2 is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Never,
    /// In the background, once launches have spent this long in tier 1.
    WhenHot(Duration),
    /// Before each launch that no version covers.
    AtOnce,
}

/// Whether a launch is waiting for a compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Awaited,
    Background,
}

/// Makes the code of one kernel for one device.
pub trait KernelCompiler: Sized + Send + Sync + 'static {
    type Code: Send + Sync;
    /// One of several ways to compile tier 2 for the same specialisation.
    type Candidate: Clone + Send + Sync;

    fn baseline(&self) -> Result<Self::Code, CompileError>;

    /// Code that ends a large first launch sooner than the baseline would, compile included, with the
    /// specialisation that it relies on.
    fn head_start(&self, launch: &Specialisation) -> Option<(Specialisation, Self::Code)>;

    /// Compiles the likeliest candidate for tier 2, and keeps it for later processes. It may give up as soon as
    /// `wanted` says no. The result's agenda has this `proof`.
    fn promote(
        &self,
        specialisation: &Specialisation,
        proof: Proof,
        urgency: Urgency,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Promotion<Self>, CompileError>;

    /// Compiles another candidate of the promotion that relies on `specialisation`, in the background.
    fn candidate(
        &self,
        specialisation: &Specialisation,
        candidate: &Self::Candidate,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Self::Code, CompileError>;

    /// Keeps a verdict on that promotion for later processes, with what is left to try.
    fn record(
        &self,
        specialisation: &Specialisation,
        winner: Winner<Self::Candidate>,
        agenda: Agenda<Self::Candidate>,
    );

    /// Keeps, for later processes, how long the kernel has run in tier 1 without a promotion.
    fn record_heat(&self, heat: Duration);
}

/// Tier 2 for the launches that one specialisation covers.
pub struct Promotion<C: KernelCompiler> {
    pub relies_on: Specialisation,
    /// The fastest so far, or `None` if that is tier 1.
    pub code: Option<C::Code>,
    pub agenda: Agenda<C::Candidate>,
}

/// What is yet to be measured of a promotion.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agenda<Candidate> {
    pub proof: Proof,
    /// The likeliest first.
    pub untried: Vec<Candidate>,
    /// Worth a try only if the proof shows that the likeliest gains little over tier 1.
    pub last_resort: Option<Candidate>,
}

/// Whether a promotion has proved to be no slower than tier 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Proof {
    /// Not yet, and tier 1 has not been timed.
    Owed,
    /// Not yet. Tier 1's fastest launch took this many seconds for each work-item.
    Against(f64),
    Given,
}

/// Who won a trial.
#[derive(Clone, Debug, PartialEq)]
pub enum Winner<Candidate> {
    /// The code that was the fastest before.
    Champion,
    TierOne,
    Candidate(Candidate),
}

/// What earlier processes and builds have left of one kernel.
pub struct History<C: KernelCompiler> {
    pub promotions: Vec<Promotion<C>>,
    pub heat: Duration,
    /// What the launches of its predecessor had in common. Tier 2 assumes no more than that.
    pub expected: Vec<Specialisation>,
}

impl<Candidate> Agenda<Candidate> {
    fn is_done(&self) -> bool {
        self.proof == Proof::Given && self.untried.is_empty()
    }
}

impl<C: KernelCompiler> Default for History<C> {
    fn default() -> Self {
        Self { promotions: Vec::new(), heat: Duration::ZERO, expected: Vec::new() }
    }
}
