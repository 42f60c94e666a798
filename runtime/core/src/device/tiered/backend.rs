//! What a device gives the tiers: its rungs, its candidates, and a way to load its code.

use std::fmt::Debug;

use cruller_abi::{CompileError, Compiled, KernelInfo, Level, Rung};
use cruller_tiers::Tier;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What differs between devices.
pub(crate) trait Backend: Send + Sync + 'static {
    /// Compiled code, as the cache keeps it.
    type Artifact: Serialize + DeserializeOwned + Send;
    /// Code that is ready to run.
    type Code: Send + Sync;
    /// One of several ways to compile tier 2 for the same specialisation.
    type Candidate: Clone + Debug + Serialize + DeserializeOwned + Send + Sync;

    /// All that the code depends on, other than the program.
    fn identity(&self) -> &[u8];

    fn load(
        &self,
        kernel: &KernelInfo,
        tier: Tier,
        artifact: Self::Artifact,
    ) -> Result<Self::Code, CompileError>;

    /// Reads what a program binary holds for one kernel.
    fn read_finished(&self, finished: &[u8]) -> Result<Self::Artifact, CompileError>;

    /// The rungs from `top` down. That is O1 for tier 1, and O2 for tier 2.
    fn ladder(&self, top: Level) -> Vec<Rung>;

    /// The rung that gives the result of so large a first launch sooner than the baseline, if any does.
    fn head_start(&self, _kernel: &KernelInfo, _work_items: u64) -> Option<Rung> {
        None
    }

    /// The candidates that may be faster than `artifact`, and a [last resort](cruller_tiers::Agenda::last_resort).
    fn other_candidates(
        &self,
        _artifact: &Self::Artifact,
    ) -> (Vec<Self::Candidate>, Option<Self::Candidate>) {
        (Vec::new(), None)
    }

    fn rung_for(&self, _candidate: &Self::Candidate) -> Option<Rung> {
        None
    }

    /// Makes one rung's artifact. The compiler can `generate` it whole, unless the device's driver has a step to add.
    fn finish(
        &self,
        rung: &Rung,
        generate: Generate<'_, Self>,
    ) -> Result<Compiled<Self::Artifact>, CompileError> {
        generate(rung)
    }
}

pub(crate) type Generate<'a, B> =
    &'a mut dyn FnMut(&Rung) -> Result<Compiled<<B as Backend>::Artifact>, CompileError>;
