//! When a kernel is recompiled, how, and how its new code is published.
//!
//! This crate knows neither LLVM nor any device. A device implements [`Compiler`], and [`Tiered`] then
//! answers one question at each launch: which code runs now?

mod ladder;
mod profile;
mod promoter;
mod tiered;
mod trial;

use std::time::Duration;

use cruller_abi::CompileError;

pub use ladder::descend;
pub use profile::MAX_VERSIONS;
pub use promoter::Promoter;
pub use tiered::{Run, Tiered, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// Compiled quickly, and right for every launch.
    One = 1,
    /// Compiled well, and right for the launches that its [`Facts`] cover.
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

/// What is true of one launch, or of several. Fewer facts cover more launches.
pub trait Facts: Clone + Send + Sync + 'static {
    /// Whether every fact in `self` holds in `launch`.
    fn covers(&self, launch: &Self) -> bool;
    /// Whether the two agree on the facts that are worth a version each.
    fn is_akin(&self, other: &Self) -> bool;
    /// Forgets what is not also true of `other`.
    fn keep_common(&mut self, other: &Self);
    /// Forgets everything, and so covers every launch.
    fn forget(&mut self);
}

/// Makes the code of one kernel for one device.
pub trait Compiler: Send + Sync + 'static {
    type Facts: Facts;
    type Code: Send + Sync;

    fn baseline(&self) -> Result<Self::Code, CompileError>;

    /// Compiles tier 2, and tells which of `facts` the code relies on. It may give up as soon as
    /// `wanted` says no.
    fn promote(
        &self,
        facts: &Self::Facts,
        urgency: Urgency,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<(Self::Facts, Self::Code), CompileError>;

    /// The version that relies on `facts` proved slower than tier 1, and will not run again.
    fn withdrawn(&self, facts: &Self::Facts);
}
