//! Joins a device's back end to the tiers and the cache. Every device's kernels get their code this way.
//!
//! A kernel has three cache entries: its untouched module, its tier 1 code, and all its tier 2 versions
//! with their guards. A new process reads the last of these first, and needs the compiler only for a
//! launch that neither tier has code for.

use std::sync::{Arc, OnceLock};

use cruller_abi::{Argument, KernelInfo, Range, Specialisation};
use cruller_cache::Key;
use cruller_tiers::{Compiler, Facts, MAX_VERSIONS, Policy, Run, Tier, Tiered, Urgency};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{BuiltProgram, DeviceError, Services};

/// What differs between devices.
pub(crate) trait Backend: Send + Sync + 'static {
    /// Compiled code, as the cache keeps it.
    type Artifact: Serialize + DeserializeOwned + Send;
    /// Code that is ready to run.
    type Code: Send + Sync;
    #[cfg(feature = "compiler")]
    type Rung: std::fmt::Display + PartialEq;

    /// All that the code depends on, other than the program.
    fn identity(&self) -> &[u8];

    fn load(&self, kernel: &KernelInfo, tier: Tier, artifact: Self::Artifact) -> Result<Self::Code, String>;

    /// Reads what a program binary holds for one kernel.
    fn read_finished(&self, finished: &[u8]) -> Result<Self::Artifact, String>;

    #[cfg(feature = "compiler")]
    fn semantics(&self) -> cruller_jit::Semantics;

    /// The ladder for a tier, best first.
    #[cfg(feature = "compiler")]
    fn rungs(&self, tier: Tier) -> Vec<Self::Rung>;

    /// Compiles a fresh clone, and tells which of `facts` the code relies on.
    #[cfg(feature = "compiler")]
    fn compile(
        &self,
        untouched: &cruller_jit::Untouched<'_>,
        kernel: &KernelInfo,
        rung: &Self::Rung,
        facts: &Specialisation,
    ) -> Result<(Specialisation, Self::Artifact), String>;
}

#[derive(Clone)]
pub(crate) struct Guards(Specialisation);

impl Facts for Guards {
    fn covers(&self, launch: &Self) -> bool {
        self.0.covers(&launch.0)
    }

    fn is_akin(&self, other: &Self) -> bool {
        self.0.is_akin(&other.0)
    }

    fn keep_common(&mut self, other: &Self) {
        self.0.keep_common(&other.0);
    }

    fn forget(&mut self) {
        self.0 = Specialisation::default();
    }
}

/// One kernel of one program, on one device.
pub(crate) struct TieredKernel<B: Backend> {
    source: Source<B>,
    /// Made at first use, so that a program's unused kernels cost no look-up.
    tiers: OnceLock<Arc<Tiered<Source<B>>>>,
}

/// Where a kernel's code comes from: a program binary, the cache or the compiler.
pub(crate) struct Source<B> {
    backend: Arc<B>,
    services: Arc<Services>,
    program: Arc<BuiltProgram>,
    kernel: usize,
}

/// Tier 2 versions in the cache, each with its encoded artifact.
type Versions = Vec<(Specialisation, serde_bytes::ByteBuf)>;

impl<B: Backend> TieredKernel<B> {
    pub fn new(
        backend: Arc<B>,
        services: &Arc<Services>,
        program: &Arc<BuiltProgram>,
        kernel: usize,
    ) -> Self {
        Self {
            source: Source { backend, services: services.clone(), program: program.clone(), kernel },
            tiers: OnceLock::new(),
        }
    }

    pub fn info(&self) -> &KernelInfo {
        self.source.info()
    }

    pub fn tier(&self) -> Option<Tier> {
        self.tiers().tier()
    }

    pub fn prepare(&self) -> Result<(), DeviceError> {
        self.tiers().baseline().map(drop).map_err(DeviceError::Compile)
    }

    pub fn warm(&self, range: &Range, args: &[Argument<'_>]) -> Result<(), DeviceError> {
        self.tiers()
            .promote_now(&Guards(Specialisation::of_launch(self.info(), range, args)))
            .map_err(DeviceError::Compile)
    }

    /// Picks the code for a launch. The caller runs it, and then calls [`Run::finish`].
    pub fn start(&self, range: &Range, args: &[Argument<'_>]) -> Result<Run<Source<B>>, DeviceError> {
        self.tiers()
            .start(Guards(Specialisation::of_launch(self.info(), range, args)))
            .map_err(DeviceError::Compile)
    }

    /// The best code that serves every launch, made by `backend`, which may be for another machine. If the
    /// program came with finished code, that is given instead.
    pub fn general_code<Other: Backend>(
        &self,
        backend: Arc<Other>,
        pack: impl FnOnce(Other::Artifact) -> Vec<u8>,
    ) -> Result<Vec<u8>, DeviceError> {
        if let Some(finished) = self.source.program.finished.get(self.source.kernel) {
            return Ok(finished.clone());
        }
        let Source { services, program, kernel, .. } = self.source.clone();
        let source = Source { backend, services, program, kernel };
        // Tier 1 keeps to its own entry, so that tier 2 is tried again next time.
        let encoded =
            source.unspecialised("general", Tier::Two).or_else(|_| source.unspecialised("tier 1", Tier::One));
        encoded.and_then(|encoded| decode(&encoded)).map(pack).map_err(DeviceError::Compile)
    }

    fn tiers(&self) -> &Arc<Tiered<Source<B>>> {
        self.tiers.get_or_init(|| {
            let (source, services) = (self.source.clone(), &self.source.services);
            let policy = if cfg!(feature = "compiler") { services.settings.policy() } else { Policy::Never };
            let cached = if policy == Policy::Never { Vec::new() } else { source.versions() };
            let load = |(facts, encoded): (_, serde_bytes::ByteBuf)| {
                Some((Guards(facts), source.load(Tier::Two, &encoded).ok()?))
            };
            let cached = cached.into_iter().filter_map(load).collect();
            Tiered::new(source, policy, services.promoter.clone(), cached)
        })
    }
}

impl<B> Clone for Source<B> {
    fn clone(&self) -> Self {
        Self {
            backend: self.backend.clone(),
            services: self.services.clone(),
            program: self.program.clone(),
            kernel: self.kernel,
        }
    }
}

impl<B: Backend> Compiler for Source<B> {
    type Facts = Guards;
    type Code = B::Code;

    fn baseline(&self) -> Result<B::Code, String> {
        if let Some(finished) = self.program.finished.get(self.kernel) {
            return self.backend.load(self.info(), Tier::One, self.backend.read_finished(finished)?);
        }
        self.load(Tier::One, &self.unspecialised("tier 1", Tier::One)?)
    }

    fn promote(
        &self,
        facts: &Guards,
        urgency: Urgency,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<(Guards, B::Code), String> {
        let _span = tracing::info_span!("promote", kernel = self.info().name).entered();
        let (relied_on, artifact) = self.compile(Tier::Two, &facts.0, urgency, wanted)?;
        let encoded = encode(&artifact);
        let code = self.backend.load(self.info(), Tier::Two, artifact)?;
        self.edit_versions(|versions| {
            versions.retain(|(facts, _)| *facts != relied_on);
            versions.drain(..versions.len().saturating_sub(MAX_VERSIONS - 1));
            versions.push((relied_on.clone(), encoded.into()));
        });
        Ok((Guards(relied_on), code))
    }

    #[cfg(feature = "compiler")]
    fn has_shut_down(&self) -> bool {
        cruller_jit::is_exiting()
    }

    fn withdrawn(&self, facts: &Guards) {
        tracing::info!(kernel = self.info().name, "promotion taken back: tier 2 was slower");
        self.edit_versions(|versions| versions.retain(|(other, _)| *other != facts.0));
    }
}

impl<B: Backend> Source<B> {
    fn info(&self) -> &KernelInfo {
        &self.program.executable.kernels[self.kernel]
    }

    fn key(&self, entry: &str) -> Key {
        Key::builder(entry)
            .add(self.program.key.as_bytes())
            .add(&self.info().name)
            .add(self.backend.identity())
            .finish()
    }

    /// A dump is printed while compiling, so it rules out the cache.
    fn uses_cache(&self) -> bool {
        !self.services.settings.dumps().any()
    }

    fn cached(
        &self,
        entry: &str,
        compute: impl FnOnce() -> Result<Vec<u8>, String>,
    ) -> Result<Vec<u8>, String> {
        match self.uses_cache() {
            true => self.services.cache.get_or_compute(&self.key(entry), compute).map(|bytes| bytes.to_vec()),
            false => compute(),
        }
    }

    /// The encoded code of a tier that assumes nothing, from the cache's `entry` or else compiled into it.
    fn unspecialised(&self, entry: &str, tier: Tier) -> Result<Vec<u8>, String> {
        let compile = || self.compile(tier, &Specialisation::default(), Urgency::Awaited, &|| true);
        self.cached(entry, || Ok(encode(&compile()?.1)))
    }

    fn versions(&self) -> Versions {
        let stored = self.uses_cache().then(|| self.services.cache.get(&self.key("tier 2"))).flatten();
        stored.and_then(|bytes| decode(&bytes).ok()).unwrap_or_default()
    }

    /// Two writers at once may lose one version, which is then compiled again.
    fn edit_versions(&self, edit: impl FnOnce(&mut Versions)) {
        if self.uses_cache() {
            let mut versions = self.versions();
            edit(&mut versions);
            self.services.cache.put(&self.key("tier 2"), encode(&versions));
        }
    }

    fn load(&self, tier: Tier, encoded: &[u8]) -> Result<B::Code, String> {
        self.backend.load(self.info(), tier, decode(encoded)?)
    }

    #[cfg(feature = "compiler")]
    fn compile(
        &self,
        tier: Tier,
        facts: &Specialisation,
        urgency: Urgency,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<(Specialisation, B::Artifact), String> {
        use cruller_jit::Priority;

        let _span = tracing::info_span!("compile", kernel = self.info().name, tier = tier as u8).entered();
        let (backend, dumps) = (&self.backend, self.services.settings.dumps());
        // This runs at normal priority even for a promotion, since a launch may be waiting to share it.
        let isolate =
            || cruller_jit::isolate(&self.program.executable, self.kernel, backend.semantics(), &dumps);
        let bitcode = self.cached("untouched module", isolate)?;
        let priority = if urgency == Urgency::Awaited { Priority::Normal } else { Priority::Background };
        cruller_jit::with_untouched(&bitcode, priority, dumps, wanted, |untouched| {
            cruller_tiers::descend(
                backend.rungs(tier),
                || untouched.is_wanted(),
                |rung| {
                    let is_tier_one = tier == Tier::Two
                        && *facts == Specialisation::default()
                        && backend.rungs(Tier::One).contains(rung);
                    match is_tier_one.then(|| self.services.cache.get(&self.key("tier 1"))).flatten() {
                        Some(encoded) => Ok((Specialisation::default(), decode(&encoded)?)),
                        None => backend.compile(untouched, self.info(), rung, facts),
                    }
                },
            )
        })
    }

    #[cfg(not(feature = "compiler"))]
    fn compile(
        &self,
        _: Tier,
        _: &Specialisation,
        _: Urgency,
        _: &(dyn Fn() -> bool + Sync),
    ) -> Result<(Specialisation, B::Artifact), String> {
        Err("this build of Cruller has no compiler, and the program has no finished code for this device"
            .into())
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    postcard::from_bytes(bytes).map_err(|error| format!("the stored code is damaged: {error}"))
}
