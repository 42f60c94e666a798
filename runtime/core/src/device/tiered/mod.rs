//! Joins a device's back end to the tiers and the cache. Every device's kernels get their code this way.

pub(super) mod backend;
mod entries;
mod history;
mod source;

use std::sync::{Arc, OnceLock};

use cruller_abi::{Argument, CompileError, Debugging, KernelInfo, Range, Specialisation};
use cruller_tiers::{History, Policy, Run, Tier, Tiered};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::backend::Backend;
pub(crate) use self::source::CodeSource;
use super::{BuiltProgram, DeviceError, Export, Services, Tiering, Turn};

/// One kernel of one program, on one device.
pub(crate) struct TieredKernel<B: Backend> {
    source: CodeSource<B>,
    /// Made at first use, so that a program's unused kernels cost no look-up.
    tiers: OnceLock<Arc<Tiered<CodeSource<B>>>>,
}

impl<B: Backend> TieredKernel<B> {
    pub fn new(
        backend: Arc<B>,
        services: &Arc<Services>,
        program: &Arc<BuiltProgram>,
        kernel: usize,
    ) -> Self {
        let is_stepped = match (program.executable.kernels[kernel].debugging, services.settings.policy()) {
            (Debugging::Off, _) | (Debugging::OnDemand, Policy::AtOnce) => false,
            (Debugging::OnDemand, Policy::WhenHot(_)) => cruller_host::debugger::is_attached(),
            (Debugging::OnDemand, Policy::Never) | (Debugging::Always, _) => true,
        };
        let source = CodeSource::new(backend, services.clone(), program.clone(), kernel, is_stepped);
        Self { source, tiers: OnceLock::new() }
    }

    pub fn info(&self) -> &KernelInfo {
        self.source.info()
    }

    pub fn specialisation(&self, range: &Range, args: &[Argument<'_>]) -> Specialisation {
        Specialisation::of_launch(self.info(), range, args)
    }

    /// Picks the code for a launch. The caller runs it, and then calls [`Run::finish`].
    pub fn start(
        &self,
        range: &Range,
        args: &[Argument<'_>],
        turn: &Turn,
    ) -> Result<Run<CodeSource<B>>, DeviceError> {
        let launch = self.specialisation(range, args);
        if turn.is_nonblocking {
            let run = self.tiers.get().and_then(|tiers| tiers.try_start(&launch));
            return run.ok_or(DeviceError::WouldBlock);
        }
        Ok(self.tiers().start(&launch)?)
    }

    /// The best code that serves every launch, made by `backend`, which may be for another machine. If the
    /// program came with finished code, that is given instead.
    pub fn general_code<Other: Backend>(
        &self,
        which: Export,
        backend: Arc<Other>,
        pack: impl FnOnce(Other::Artifact) -> Vec<u8>,
    ) -> Result<Vec<u8>, DeviceError> {
        if let Some(finished) = self.source.program.finished_code(self.source.kernel) {
            return Ok(finished.to_vec());
        }
        let CodeSource { services, program, kernel, .. } = self.source.clone();
        let is_stepped = self.info().debugging == Debugging::Always;
        let source = CodeSource::new(backend, services, program, kernel, is_stepped);
        if which == Export::Existing {
            let cached = source.stored("general");
            return Ok(cached.and_then(|encoded| decode(&encoded).ok()).map(pack).unwrap_or_default());
        }
        // If tier 2 fails, tier 1 stands in. That is not cached as the general code, so tier 2 is tried again next
        // time.
        let encoded =
            source.unspecialised("general", Tier::Two).or_else(|_| source.unspecialised("tier 1", Tier::One));
        encoded.and_then(|encoded| decode(&encoded)).map(pack).map_err(DeviceError::from)
    }

    pub fn tiers(&self) -> &Arc<Tiered<CodeSource<B>>> {
        self.tiers.get_or_init(|| {
            let source = self.source.clone();
            let services = &self.source.services;
            let is_promoted = services.compiler.label().is_some() && !source.is_stepped;
            let policy = if is_promoted { services.settings.policy() } else { Policy::Never };
            let history = if policy == Policy::Never { History::default() } else { source.load_history() };
            Tiered::new(source, policy, services.promoter.clone(), history)
        })
    }
}

impl<B: Backend> Tiering for TieredKernel<B> {
    fn tier(&self) -> Option<Tier> {
        self.tiers().tier()
    }

    fn prepare(&self) -> Result<(), DeviceError> {
        Ok(self.tiers().baseline().map(drop)?)
    }

    fn anticipate(&self) {
        self.tiers().anticipate();
    }

    fn warm(&self, range: &Range, args: &[Argument<'_>]) -> Result<(), DeviceError> {
        Ok(self.tiers().promote_now(&self.specialisation(range, args))?)
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CompileError> {
    postcard::from_bytes(bytes)
        .map_err(|error| CompileError::Invalid(format!("the stored code is damaged: {error}")))
}
