//! Gets the code that the tiers ask for.

use std::borrow::Cow;
use std::fmt::Debug;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cruller_abi::{CompileError, Compiled, KernelInfo, Level, Request, Rung, Specialisation, borrow};
use cruller_cache::Key;
use cruller_tiers::{Agenda, KernelCompiler, MAX_VERSIONS, Promotion, Proof, Tier, Urgency, Winner};
use serde_bytes::ByteBuf;

use super::history::{StoredHistory, StoredPromotion};
use super::{Backend, decode, encode};
use crate::CompileEvent;
use crate::compiler::Session;
use crate::device::{BuiltProgram, Services};

/// In bytes of the untouched module. A larger kernel's head start would take longer to compile than it saves.
const MOST_FOR_A_HEAD_START: usize = 6 << 10;

/// Where a kernel's code comes from: a program binary, the cache or the compiler.
pub(crate) struct CodeSource<B> {
    pub(super) backend: Arc<B>,
    pub(super) services: Arc<Services>,
    pub(super) program: Arc<BuiltProgram>,
    pub(super) kernel: usize,
    /// Whether the code is for a debugger to step through. It is then never promoted.
    pub(super) is_stepped: bool,
    /// Known once the untouched module has been seen.
    pub(super) id: OnceLock<Key>,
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
    pub(super) fn info(&self) -> &KernelInfo {
        &self.program.executable.kernels[self.kernel]
    }

    pub(super) fn new(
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

    /// The encoded code of a tier that assumes nothing, from the cache's `entry` or else compiled into it.
    pub(super) fn unspecialised(&self, entry: &str, tier: Tier) -> Result<Vec<u8>, CompileError> {
        let ladder = self.ladder(tier);
        let specialisation = Specialisation::default();
        let compile = |session: &mut _| Ok(encode(&self.compile(tier, &ladder, &specialisation, session)?.1));
        self.cached(entry, &mut self.awaited_session(), compile)
    }

    fn ladder(&self, tier: Tier) -> Vec<Rung> {
        self.backend.ladder(if tier == Tier::One { Level::O1 } else { Level::O2 })
    }

    pub(super) fn load(&self, tier: Tier, encoded: &[u8]) -> Result<B::Code, CompileError> {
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

    pub(super) fn awaited_session(&self) -> Session<'_> {
        self.services.compiler.session(Urgency::Awaited, &|| true)
    }

    pub(super) fn untouched_module(&self, session: &mut Session<'_>) -> Result<Vec<u8>, CompileError> {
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
