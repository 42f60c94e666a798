//! One kernel's code at both tiers.
//!
//! Launches read the list of promotions through arc-swap, so none waits for a promotion. Code is freed with its
//! last launch.
//!
//! No failure is final, since its cause may pass: a thread that could not start, or a GPU that was full.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use cruller_abi::{CompileError, Specialisation};
use parking_lot::Mutex;

use crate::contest::{Code, Contest, Measurement, Rival, Task};
use crate::profile::{FamilyId, Profile};
use crate::run::Purpose;
use crate::{History, KernelCompiler, Policy, Promoter, Promotion, Proof, Run, Tier, Urgency};

/// Heat is recorded in this many steps on the way to the threshold.
const RECORDED_STEPS: u32 = 8;

pub struct Tiered<C: KernelCompiler> {
    compiler: Arc<C>,
    policy: Policy,
    promoter: Promoter,
    baseline: OnceLock<Arc<Version<C>>>,
    /// Takes the baseline's place for a large first launch, and for those like it, until tier 2 comes.
    head_start: OnceLock<Arc<Version<C>>>,
    tier_one_compile: Mutex<()>,
    /// Oldest first, which is most specialised first.
    contests: ArcSwap<Vec<Arc<Contest<C>>>>,
    profile: Mutex<Profile>,
    /// Held while a launch waits for tier 2 under [`Policy::AtOnce`].
    awaited_compile: Mutex<()>,
}

/// Code that is ready to run.
pub struct Version<C: KernelCompiler> {
    pub code: C::Code,
    tier: Tier,
    /// `None` in the baseline.
    relies_on: Option<Specialisation>,
}

impl<C: KernelCompiler> Version<C> {
    pub(crate) fn promoted(code: C::Code, relies_on: Specialisation) -> Arc<Self> {
        Arc::new(Self { code, tier: Tier::Two, relies_on: Some(relies_on) })
    }

    /// The guard: whether this code is right for such a launch.
    pub fn covers(&self, launch: &Specialisation) -> bool {
        self.relies_on.as_ref().is_none_or(|specialisation| specialisation.covers(launch))
    }

    pub fn tier(&self) -> Tier {
        self.tier
    }
}

impl<C: KernelCompiler> Tiered<C> {
    pub fn new(compiler: C, policy: Policy, promoter: Promoter, history: History<C>) -> Arc<Self> {
        let is_open = matches!(policy, Policy::WhenHot(_));
        // A host that insists on tier 2 gets it, even where tier 1 has won.
        let kept = history.promotions.into_iter().filter(|promotion| is_open || promotion.code.is_some());
        let contests: Vec<_> = kept.map(|promotion| Contest::new(promotion, is_open)).collect();
        Arc::new(Self {
            compiler: Arc::new(compiler),
            policy,
            promoter,
            baseline: OnceLock::new(),
            head_start: OnceLock::new(),
            tier_one_compile: Mutex::default(),
            profile: Mutex::new(Profile::new(contests.len(), history.heat, history.expected)),
            awaited_compile: Mutex::default(),
            contests: ArcSwap::from_pointee(contests),
        })
    }

    /// The best tier that has code.
    pub fn tier(&self) -> Option<Tier> {
        if self.contests.load().iter().any(|contest| contest.champion().is_some()) {
            return Some(Tier::Two);
        }
        self.baseline.get().or(self.head_start.get()).map(|_| Tier::One)
    }

    /// The code that serves every launch, which each caller tries to compile until one has.
    pub fn baseline(&self) -> Result<Arc<Version<C>>, CompileError> {
        let _lock = self.baseline.get().is_none().then(|| self.tier_one_compile.lock());
        if let Some(version) = self.baseline.get() {
            return Ok(version.clone());
        }
        let version = Arc::new(Version { code: self.compiler.baseline()?, tier: Tier::One, relies_on: None });
        Ok(self.baseline.get_or_init(|| version).clone())
    }

    /// Compiles the baseline, unless a launch has come first. If that fails, the launch tries again and reports it.
    pub fn anticipate(&self) {
        if self.tier_one_compile.try_lock().is_some() && self.tier().is_none() {
            self.baseline().ok();
        }
    }

    /// Compiles tier 2 for such a launch now, unless there is a version for it.
    pub fn promote_now(&self, launch: &Specialisation) -> Result<(), CompileError> {
        self.promote(launch, Urgency::Awaited, &|| true)
    }

    /// Gives `then` a tier 2 version for such launches, for a caller whose launches cannot report their time. That
    /// happens at once if there is one, and otherwise as the policy says, but without waiting for heat. The compile
    /// is abandoned once `owner` is gone.
    pub fn promote_for<Owner: Send + Sync + 'static>(
        self: &Arc<Self>,
        launch: Specialisation,
        owner: &Arc<Owner>,
        then: impl FnOnce(&Owner, Arc<Version<C>>) + Send + 'static,
    ) {
        let is_immediate = self.policy == Policy::AtOnce || self.covering(&launch).is_some();
        let kernel = self.clone();
        let owner = Arc::downgrade(owner);
        let promote = move |urgency| {
            let wanted = || owner.strong_count() > 0;
            // A failure is traced, and tier 1 then stays.
            if !wanted() || kernel.promote(&launch, urgency, &wanted).is_err() {
                return;
            }
            let version = kernel.covering(&launch).and_then(|contest| contest.champion());
            if let Some((owner, version)) = owner.upgrade().zip(version) {
                then(&owner, version);
            }
        };
        if is_immediate {
            promote(Urgency::Awaited);
        } else if self.policy != Policy::Never {
            self.promoter.submit(move |thread| {
                if thread.is_ok() {
                    promote(Urgency::Background);
                }
            });
        }
    }

    fn promote(
        &self,
        launch: &Specialisation,
        urgency: Urgency,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), CompileError> {
        if self.covering(launch).is_some() {
            return Ok(());
        }
        let family = self.observe(launch);
        let Some(specialisation) = self.profile.lock().begin_compile(family) else {
            return Err(CompileError::TooLarge("the kernel has had all its tier 2 compiles".into()));
        };
        let began = Instant::now();
        let proof = self.proof(family);
        self.publish(family, began, self.compiler.promote(&specialisation, proof, urgency, wanted))
    }

    /// Picks the code for a launch, which may mean waiting for a compile, and starts its clock.
    pub fn start(self: &Arc<Self>, launch: &Specialisation) -> Result<Run<C>, CompileError> {
        if self.must_promote_first(launch) {
            let family = self.observe(launch);
            // A launch on another thread waits for this compile too.
            let _lock = self.awaited_compile.lock();
            // With a threshold of zero, `heat_up` refuses only while the family backs off or has had all its compiles.
            if self.covering(launch).is_none()
                && self.profile.lock().heat_up(family, Duration::ZERO, Duration::ZERO)
            {
                // A failure is traced, and tier 1 then runs.
                self.promote_now(launch).ok();
            }
        }
        if let Some(run) = self.choose(launch) {
            return Ok(run);
        }
        // Where a contest asks for tier 1, it means the baseline, which is what it measures.
        if self.covering(launch).is_none()
            && self.make_head_start(launch)
            && let Some(run) = self.choose(launch)
        {
            return Ok(run);
        }
        self.baseline()?;
        Ok(self.choose(launch).expect("the baseline serves every launch"))
    }

    /// Like [`Self::start`], but gives `None` in place of compiling or loading anything.
    pub fn try_start(self: &Arc<Self>, launch: &Specialisation) -> Option<Run<C>> {
        if self.must_promote_first(launch) { None } else { self.choose(launch) }
    }

    /// Returns whether there is now a head start for this launch. Only a kernel that has no code at all gets one.
    fn make_head_start(&self, launch: &Specialisation) -> bool {
        let _lock = self.tier_one_compile.lock();
        if self.threshold().is_some()
            && self.tier().is_none()
            && let Some((relies_on, code)) = self.compiler.head_start(launch)
        {
            self.head_start
                .get_or_init(|| Arc::new(Version { code, tier: Tier::One, relies_on: Some(relies_on) }));
        }
        self.head_start_for(launch).is_some()
    }

    pub(crate) fn head_start_for(&self, launch: &Specialisation) -> Option<Arc<Version<C>>> {
        self.head_start.get().filter(|version| version.covers(launch)).cloned()
    }

    fn must_promote_first(&self, launch: &Specialisation) -> bool {
        self.policy == Policy::AtOnce && self.covering(launch).is_none()
    }

    /// Gives `None` if the launch needs tier 1, and that has no code yet.
    fn choose(self: &Arc<Self>, launch: &Specialisation) -> Option<Run<C>> {
        let contests = self.contests.load();
        let (code, purpose) = match contests.iter().find(|contest| contest.relies_on.covers(launch)) {
            Some(contest) => match contest.winner() {
                Some(winner) => (winner.clone(), None),
                None => {
                    let (code, measurement) = contest.next_turn();
                    (code, Some(Purpose::Contest(contest.clone(), measurement)))
                }
            },
            // The launch has failed the guard of every tier 2 version, if there are any, so it deoptimises to tier 1.
            // Its time there counts towards a new version, which will assume less.
            None => {
                let family = (self.policy != Policy::Never).then(|| self.observe(launch));
                let warming = family.filter(|&family| !self.profile.lock().is_settled(family));
                (self.head_start_for(launch), warming.map(|family| Purpose::Heat(launch.clone(), family)))
            }
        };
        Some(Run::new(self, code.or_else(|| self.baseline.get().cloned())?, purpose))
    }

    pub(crate) fn covering(&self, launch: &Specialisation) -> Option<Arc<Contest<C>>> {
        self.contests.load().iter().find(|contest| contest.relies_on.covers(launch)).cloned()
    }

    fn observe(&self, launch: &Specialisation) -> FamilyId {
        let contests = self.contests.load();
        self.profile.lock().observe(launch, contests.iter().map(|contest| &contest.relies_on))
    }

    pub(crate) fn threshold(&self) -> Option<Duration> {
        if let Policy::WhenHot(threshold) = self.policy { Some(threshold) } else { None }
    }

    pub(crate) fn note_baseline_cost(&self, family: FamilyId, cost: f64) {
        self.profile.lock().note_baseline_cost(family, cost);
    }

    fn proof(&self, family: FamilyId) -> Proof {
        self.profile.lock().baseline_cost(family).map_or(Proof::Owed, Proof::Against)
    }

    pub(crate) fn heat_up(self: &Arc<Self>, family: FamilyId, spent: Duration) {
        let Some(threshold) = self.threshold() else { return };
        let mut profile = self.profile.lock();
        let before = profile.heat(family);
        let is_hot = profile.heat_up(family, spent, threshold);
        let heat = profile.heat(family);
        drop(profile);
        let step = |heat: Duration| {
            heat.min(threshold).as_nanos().checked_div((threshold / RECORDED_STEPS).as_nanos())
        };
        if step(heat) > step(before) {
            self.compiler.record_heat(heat);
        }
        if is_hot {
            let kernel = Arc::downgrade(self);
            self.promoter.submit(move |thread| {
                Self::promote_in_background(&kernel, family, thread);
            });
        }
    }

    /// Holds the kernel weakly, so that releasing it abandons the compile.
    fn promote_in_background(
        kernel: &Weak<Self>,
        family: FamilyId,
        thread: Result<(), String>,
    ) -> Option<()> {
        let (compiler, specialisation, proof) = {
            let kernel = kernel.upgrade()?;
            let specialisation = kernel.profile.lock().begin_compile(family)?;
            (kernel.compiler.clone(), specialisation, kernel.proof(family))
        };
        let began = Instant::now();
        let wanted = || kernel.strong_count() > 0;
        let compiled = thread
            .map_err(CompileError::Transient)
            .and_then(|()| compiler.promote(&specialisation, proof, Urgency::Background, &wanted));
        kernel.upgrade()?.publish(family, began, compiled).ok()
    }

    fn publish(
        &self,
        family: FamilyId,
        began: Instant,
        compiled: Result<Promotion<C>, CompileError>,
    ) -> Result<(), CompileError> {
        let mut profile = self.profile.lock();
        let promotion = compiled.inspect_err(|reason| {
            tracing::warn!(%reason, "promotion failed; the running code stays");
            profile.fail_compile(family, began.elapsed());
        })?;
        let contest = Contest::new(promotion, self.threshold().is_some());
        self.contests.rcu(|contests| contests.iter().chain([&contest]).cloned().collect::<Vec<_>>());
        profile.rewarm(family);
        Ok(())
    }

    pub(crate) fn note_measurement(
        self: &Arc<Self>,
        contest: &Arc<Contest<C>>,
        measurement: Measurement,
        spent: Duration,
        cost: f64,
    ) {
        let threshold = self.threshold().unwrap_or_default();
        match contest.note(measurement, spent, cost, threshold, || self.promoter.pending() == 0) {
            None => {}
            Some(Task::Record(winner, agenda)) => self.compiler.record(&contest.relies_on, winner, agenda),
            Some(Task::MakeRival(Rival::TierOne)) if self.baseline.get().is_some() => {
                contest.begin_trial(None)
            }
            Some(Task::MakeRival(rival)) => {
                let kernel = Arc::downgrade(self);
                let contest = contest.clone();
                self.promoter.submit(move |thread| {
                    match thread.ok().and_then(|()| Self::make_rival(&kernel, &contest, rival)) {
                        Some(code) => contest.begin_trial(code),
                        None => contest.skip_trial(),
                    }
                });
            }
        }
    }

    /// Gives `None` if the kernel is gone or the compile fails. The trace then has the reason.
    fn make_rival(kernel: &Weak<Self>, contest: &Contest<C>, rival: Rival<C::Candidate>) -> Option<Code<C>> {
        let code = match rival {
            Rival::TierOne => {
                kernel.upgrade()?.baseline().ok()?;
                None
            }
            Rival::Candidate(candidate) => {
                let compiler = kernel.upgrade()?.compiler.clone();
                let wanted = || kernel.strong_count() > 0;
                let code = compiler.candidate(&contest.relies_on, &candidate, &wanted).ok()?;
                Some(Version::promoted(code, contest.relies_on.clone()))
            }
        };
        Some(code)
    }
}
