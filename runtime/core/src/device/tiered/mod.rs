//! Joins a device's back end to the tiers and the cache. Every device's kernels get their code this way.
//!
//! The cache has a kernel's untouched module under the key of its program. Its other entries are under the
//! kernel's *id*, a hash of all that a code generator is given of it. Those are its tier 1 code and its *history*: each
//! promotion, with its specialisation, its fastest code and the candidates that are left to try. So a kernel keeps its
//! code for as long as edits of its file do not reach it, and can never get stale code.

use std::borrow::Cow;
use std::fmt::Debug;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cruller_abi::printf::Table;
use cruller_abi::{
    Argument, CompileError, Compiled, Debugging, KernelInfo, Level, Range, Request, Rung, Specialisation,
    borrow,
};
use cruller_cache::{Key, KeyBuilder};
use cruller_tiers::{
    Agenda, History, KernelCompiler, MAX_VERSIONS, Policy, Promotion, Proof, Run, Tier, Tiered, Urgency,
    Winner,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{BuiltProgram, DeviceError, Export, Services, Tiering, Turn};
use crate::CompileEvent;
use crate::compiler::Session;

/// In bytes of the untouched module. A larger kernel's head start would take longer to compile than it saves.
const MOST_FOR_A_HEAD_START: usize = 6 << 10;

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

    /// The candidates that may be faster than `artifact`, and a [last resort](Agenda::last_resort).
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

/// One kernel of one program, on one device.
pub(crate) struct TieredKernel<B: Backend> {
    source: CodeSource<B>,
    /// Made at first use, so that a program's unused kernels cost no look-up.
    tiers: OnceLock<Arc<Tiered<CodeSource<B>>>>,
}

/// Where a kernel's code comes from: a program binary, the cache or the compiler.
pub(crate) struct CodeSource<B> {
    backend: Arc<B>,
    services: Arc<Services>,
    program: Arc<BuiltProgram>,
    kernel: usize,
    /// Whether the code is for a debugger to step through. It is then never promoted.
    is_stepped: bool,
    /// Known once the untouched module has been seen.
    id: OnceLock<Key>,
}

/// A [`History`], as the cache keeps it.
#[derive(Serialize, Deserialize)]
struct StoredHistory<Candidate> {
    promotions: Vec<StoredPromotion<Candidate>>,
    heat: Duration,
}

#[derive(Serialize, Deserialize)]
struct StoredPromotion<Candidate> {
    /// What the launches had in common. The code relies on a part of that.
    asked_for: Specialisation,
    relies_on: Specialisation,
    /// An encoded artifact, unless tier 1 is the fastest.
    code: Option<ByteBuf>,
    agenda: Agenda<Candidate>,
}

impl<Candidate> Default for StoredHistory<Candidate> {
    fn default() -> Self {
        Self { promotions: Vec::new(), heat: Duration::ZERO }
    }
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

impl<B> Clone for CodeSource<B> {
    fn clone(&self) -> Self {
        Self {
            backend: self.backend.clone(),
            services: self.services.clone(),
            program: self.program.clone(),
            kernel: self.kernel,
            is_stepped: self.is_stepped,
            id: self.id.clone(),
        }
    }
}

impl<B: Backend> KernelCompiler for CodeSource<B> {
    type Code = B::Code;
    type Candidate = B::Candidate;

    fn baseline(&self) -> Result<B::Code, CompileError> {
        // A binary's code is optimised, so a kernel that is to be stepped through is compiled anew if it can be.
        let needs_its_own = self.is_stepped && self.services.compiler.label().is_some();
        if let Some(finished) = self.program.finished_code(self.kernel).filter(|_| !needs_its_own) {
            return self.backend.load(self.info(), Tier::One, self.backend.read_finished(finished)?);
        }
        self.load(Tier::One, &self.unspecialised("tier 1", Tier::One)?)
    }

    fn head_start(&self, launch: &Specialisation) -> Option<(Specialisation, B::Code)> {
        let rung = self.backend.head_start(self.info(), launch.work_items()?)?;
        let encoded = match self.stored("head start") {
            Some(encoded) => encoded,
            None if self.program.finished_code(self.kernel).is_some() || self.stored("tier 1").is_some() => {
                return None;
            }
            None => {
                // It has to serve until tier 2 comes, so it assumes only what seldom changes.
                let specialisation =
                    Specialisation { global_size: [None; 3], ..launch.clone().without_integers() };
                let session = &mut self.awaited_session();
                if self.untouched_module(session).ok()?.len() > MOST_FOR_A_HEAD_START {
                    return None;
                }
                let compile = |session: &mut _| {
                    Ok(encode(&self.compile(Tier::One, &[rung], &specialisation, session)?))
                };
                self.cached("head start", session, compile).ok()?
            }
        };
        let (relies_on, artifact) = decode(&encoded).ok()?;
        Some((relies_on, self.backend.load(self.info(), Tier::One, artifact).ok()?))
    }

    fn promote(
        &self,
        specialisation: &Specialisation,
        proof: Proof,
        urgency: Urgency,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Promotion<Self>, CompileError> {
        let _span = tracing::info_span!("promote", kernel = self.info().name).entered();
        // This comes first, as the next edit may replace the kernel before its compile ends.
        self.pass_on_promotion(specialisation);
        let (relies_on, artifact) = self.compile(
            Tier::Two,
            &self.ladder(Tier::Two),
            specialisation,
            &mut self.services.compiler.session(urgency, wanted),
        )?;
        let (untried, last_resort) = self.backend.other_candidates(&artifact);
        let encoded = encode(&artifact);
        let agenda = Agenda { proof, untried, last_resort };
        let code = self.backend.load(self.info(), Tier::Two, artifact)?;
        self.edit_history(|StoredHistory { promotions, heat }| {
            promotions.retain(|other| other.relies_on != relies_on);
            promotions.drain(..promotions.len().saturating_sub(MAX_VERSIONS - 1));
            promotions.push(StoredPromotion {
                asked_for: specialisation.clone(),
                relies_on: relies_on.clone(),
                code: Some(encoded.into()),
                agenda: agenda.clone(),
            });
            *heat = Duration::ZERO;
        });
        Ok(Promotion { relies_on, code: Some(code), agenda })
    }

    fn candidate(
        &self,
        specialisation: &Specialisation,
        candidate: &B::Candidate,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<B::Code, CompileError> {
        let _span = tracing::info_span!("promote", kernel = self.info().name, ?candidate).entered();
        let rung = self
            .backend
            .rung_for(candidate)
            .ok_or_else(|| CompileError::Invalid("the device has no such candidate".into()))?;
        let compile =
            |session: &mut _| Ok(encode(&self.compile(Tier::Two, &[rung], specialisation, session)?.1));
        let session = &mut self.services.compiler.session(Urgency::Background, wanted);
        self.load(Tier::Two, &self.cached(&candidate_entry(specialisation, candidate), session, compile)?)
    }

    fn record(
        &self,
        specialisation: &Specialisation,
        winner: Winner<B::Candidate>,
        agenda: Agenda<B::Candidate>,
    ) {
        let kernel = &self.info().name;
        match &winner {
            Winner::Champion => {}
            Winner::TierOne => tracing::info!(kernel, "promotion taken back: tier 2 was slower"),
            Winner::Candidate(candidate) => {
                tracing::info!(kernel, ?candidate, "another candidate was faster")
            }
        }
        self.edit_history(|history| {
            let Some(stored) =
                history.promotions.iter_mut().find(|stored| stored.relies_on == *specialisation)
            else {
                return;
            };
            match winner {
                Winner::Champion => {}
                Winner::TierOne => stored.code = None,
                Winner::Candidate(candidate) => {
                    // If its code has been evicted, the stored agenda keeps the candidate, and a later process tries it
                    // again.
                    let Some(code) = self.stored(&candidate_entry(specialisation, &candidate)) else {
                        return;
                    };
                    stored.code = Some(code.into());
                }
            }
            stored.agenda = agenda;
        });
    }

    fn record_heat(&self, heat: Duration) {
        self.edit_history(|history| history.heat = heat);
        self.services
            .inherited_profiles
            .edit(&self.profile_key(), self.info(), |inherited| inherited.heat = inherited.heat.max(heat));
    }
}

fn candidate_entry(specialisation: &Specialisation, candidate: &impl Debug) -> String {
    format!("{candidate:?} for {specialisation:?}")
}

impl<B: Backend> CodeSource<B> {
    fn info(&self) -> &KernelInfo {
        &self.program.executable.kernels[self.kernel]
    }

    fn new(
        backend: Arc<B>,
        services: Arc<Services>,
        program: Arc<BuiltProgram>,
        kernel: usize,
        is_stepped: bool,
    ) -> Self {
        let source = Self { backend, services, program, kernel, is_stepped, id: OnceLock::new() };
        // Finding the id takes the compiler, which a kernel from a binary must do without. Its program's key serves
        // instead.
        if source.program.finished_code(kernel).is_some() {
            source.id.get_or_init(|| source.untouched_key());
        }
        source
    }

    /// Starts a key that is about a kernel of this name, on this device, from this compiler.
    fn key(&self, domain: &str) -> KeyBuilder {
        let compiler = self.services.compiler.label().unwrap_or_default();
        Key::builder(domain).add(compiler).add(self.backend.identity()).add(&self.info().name)
    }

    fn untouched_key(&self) -> Key {
        self.key("untouched module").add(self.program.key).add([u8::from(self.is_stepped)]).finish()
    }

    /// The key of an empty entry, which says that the cache has met a kernel of this name.
    fn namesake_key(&self) -> Key {
        self.key("namesake").finish()
    }

    /// Names the profile that this kernel shares with earlier and later builds of its file.
    fn profile_key(&self) -> Key {
        self.key("profile").add(self.program.file).finish()
    }

    /// What a code generator is told of the kernel. The table of `printf` is the whole program's, and only for the
    /// host.
    fn info_for_generator(&self) -> KernelInfo {
        KernelInfo { printf: Table::default(), ..self.info().clone() }
    }

    fn identify(&self, untouched: &[u8]) -> Key {
        let id = || self.key("kernel").add(untouched).add(encode(&self.info_for_generator())).finish();
        *self.id.get_or_init(id)
    }

    /// The key of one of the kernel's entries, if its id can be had without the compiler.
    fn entry_key(&self, entry: &str) -> Option<Key> {
        if !self.uses_cache() {
            return None;
        }
        let from_cache = || Some(self.identify(&self.services.cache.get(&self.untouched_key())?));
        Some(Key::builder(entry).add(self.id.get().copied().or_else(from_cache)?).finish())
    }

    /// A dump is printed while compiling, so it rules out the cache.
    fn uses_cache(&self) -> bool {
        !self.services.settings.dumps().any()
    }

    fn stored(&self, entry: &str) -> Option<Vec<u8>> {
        Some(self.services.cache.get(&self.entry_key(entry)?)?.to_vec())
    }

    fn cached<'s>(
        &self,
        entry: &str,
        session: &mut Session<'s>,
        compute: impl FnOnce(&mut Session<'s>) -> Result<Vec<u8>, CompileError>,
    ) -> Result<Vec<u8>, CompileError> {
        if self.uses_cache() && self.id.get().is_none() {
            self.untouched_module(session)?;
        }
        match self.entry_key(entry) {
            Some(key) => Ok(self.services.cache.get_or_compute(&key, || compute(session))?.to_vec()),
            None => compute(session),
        }
    }

    /// The encoded code of a tier that assumes nothing, from the cache's `entry` or else compiled into it.
    fn unspecialised(&self, entry: &str, tier: Tier) -> Result<Vec<u8>, CompileError> {
        let ladder = self.ladder(tier);
        let specialisation = Specialisation::default();
        let compile = |session: &mut _| Ok(encode(&self.compile(tier, &ladder, &specialisation, session)?.1));
        self.cached(entry, &mut self.awaited_session(), compile)
    }

    /// The kernel's history from the cache, or else the profile that its predecessor has passed on.
    fn load_history(&self) -> History<Self> {
        // The history is under the kernel's id, which after an edit only the compiler can tell. It is asked now only if
        // an earlier kernel had this name. Otherwise there is no history, and the first compile finds the id more
        // cheaply.
        if self.uses_cache()
            && self.entry_key("history").is_none()
            && self.services.cache.get(&self.namesake_key()).is_some()
        {
            // If this fails, the launch will meet the same failure and report it.
            self.untouched_module(&mut self.awaited_session()).ok();
        }
        let stored = self.history();
        if stored.promotions.is_empty() {
            let inherited = self.services.inherited_profiles.of(&self.profile_key(), self.info());
            let expected = inherited.families;
            return History { promotions: Vec::new(), heat: stored.heat.max(inherited.heat), expected };
        }
        let load = |StoredPromotion { asked_for, relies_on, code, agenda }: StoredPromotion<_>| {
            self.pass_on_promotion(&asked_for);
            let code = code.map(|encoded| self.load(Tier::Two, &encoded)).transpose().ok()?;
            Some(Promotion { relies_on, code, agenda })
        };
        let promotions = stored.promotions.into_iter().filter_map(load).collect();
        History { promotions, heat: stored.heat, expected: Vec::new() }
    }

    fn pass_on_promotion(&self, specialisation: &Specialisation) {
        self.services.inherited_profiles.edit(&self.profile_key(), self.info(), |inherited| {
            inherited.heat = self.services.settings.hot_threshold;
            inherited.learn(specialisation);
        });
    }

    fn history(&self) -> StoredHistory<B::Candidate> {
        self.stored("history").and_then(|bytes| decode(&bytes).ok()).unwrap_or_default()
    }

    /// Two writers at once may lose one edit, whose work is then done again.
    fn edit_history(&self, edit: impl FnOnce(&mut StoredHistory<B::Candidate>)) {
        if let Some(key) = self.entry_key("history") {
            let mut history = self.history();
            edit(&mut history);
            self.services.cache.put(&key, encode(&history));
        }
    }

    fn ladder(&self, tier: Tier) -> Vec<Rung> {
        self.backend.ladder(if tier == Tier::One { Level::O1 } else { Level::O2 })
    }

    fn load(&self, tier: Tier, encoded: &[u8]) -> Result<B::Code, CompileError> {
        self.backend.load(self.info(), tier, decode(encoded)?)
    }

    /// Descends `ladder`, and returns the code with the part of `specialisation` that it relies on.
    fn compile(
        &self,
        tier: Tier,
        ladder: &[Rung],
        specialisation: &Specialisation,
        session: &mut Session<'_>,
    ) -> Result<(Specialisation, B::Artifact), CompileError> {
        let kernel = self.info().name.as_str();
        let compiler = &self.services.compiler;
        let _span = tracing::info_span!("compile", kernel, tier = tier as u8).entered();
        let first_tier = self.ladder(Tier::One);
        let untouched = match tier {
            // The compiler then has the module at hand for the first rung.
            Tier::One => self.untouched_module(session)?,
            // A launch may be waiting to share it, so it is made at normal priority and to its end.
            Tier::Two => self.untouched_module(&mut self.awaited_session())?,
        };
        let mut generate = |rung: &Rung| {
            let kernel = Cow::Owned(self.info_for_generator());
            let specialisation = Cow::Borrowed(specialisation);
            session.ask(&Request::Generate {
                untouched: borrow(&untouched),
                kernel,
                rung: rung.clone(),
                facts: specialisation,
            })
        };
        let attempt = |rung: &Rung| {
            // With nothing to assume, the low rungs of tier 2 give the very code of tier 1, which the cache may have.
            let is_tier_one = tier == Tier::Two
                && *specialisation == Specialisation::default()
                && first_tier.contains(rung);
            if let Some(encoded) = is_tier_one.then(|| self.stored("tier 1")).flatten() {
                return Ok((Specialisation::default(), decode(&encoded)?));
            }
            let compiled = self.backend.finish(rung, &mut generate);
            let rung = &rung.to_string();
            compiler.tell(match &compiled {
                Ok(Compiled { report, .. }) => CompileEvent::Compiled { kernel, rung, report: *report },
                // Under test, a bug must not be hidden by a lower rung that happens to work.
                Err(bug @ CompileError::Internal(_)) if self.services.settings.verify_passes => {
                    panic!("{kernel}, {rung}: {bug}")
                }
                Err(reason) => CompileEvent::RungFailed { kernel, rung, reason },
            });
            compiled.map(|compiled| (compiled.relied_on, compiled.code))
        };
        cruller_tiers::descend(ladder, attempt)
    }

    fn awaited_session(&self) -> Session<'_> {
        self.services.compiler.session(Urgency::Awaited, &|| true)
    }

    fn untouched_module(&self, session: &mut Session<'_>) -> Result<Vec<u8>, CompileError> {
        let mut isolate = || {
            let _span = tracing::info_span!("isolate", kernel = self.info().name).entered();
            let any_rung = &self.ladder(Tier::One)[0];
            let request = Request::isolate(&self.program.executable, self.kernel, any_rung, self.is_stepped);
            session.ask(&request).map(ByteBuf::into_vec)
        };
        if !self.uses_cache() {
            return isolate();
        }
        let cache = &self.services.cache;
        let untouched = cache.get_or_compute(&self.untouched_key(), || {
            isolate().inspect(|_| cache.put(&self.namesake_key(), Vec::new()))
        })?;
        self.identify(&untouched);
        Ok(untouched.to_vec())
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CompileError> {
    postcard::from_bytes(bytes)
        .map_err(|error| CompileError::Invalid(format!("the stored code is damaged: {error}")))
}
