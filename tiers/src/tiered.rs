//! One kernel's code at both tiers.
//!
//! Launches read the list of versions through arc-swap, so none waits for a promotion. Code is freed with its
//! last launch.
//!
//! No failure is final, since its cause may pass: a thread that could not start, or a GPU that was full.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use cruller_abi::CompileError;
use parking_lot::Mutex;

use crate::profile::{FamilyId, Profile};
use crate::trial::Trial;
use crate::{Compiler, Facts, Policy, Promoter, Tier, Urgency};

/// About how long a promotion takes, for a threshold that is set well.
const THRESHOLDS_PER_COMPILE: f64 = 3.0;

pub struct Tiered<C: Compiler> {
    compiler: Arc<C>,
    policy: Policy,
    promoter: Promoter,
    baseline: OnceLock<Arc<Version<C>>>,
    baseline_compile: Mutex<()>,
    /// Oldest first, which is most specialised first.
    versions: ArcSwap<Vec<Arc<Version<C>>>>,
    profile: Mutex<Profile<C::Facts>>,
    awaited_compile: Mutex<()>,
}

/// Code that is ready to run.
pub struct Version<C: Compiler> {
    pub code: C::Code,
    /// `None` in tier 1.
    relies_on: Option<C::Facts>,
    trial: Mutex<Trial>,
    /// Whether the trial is won, for launches to read without its lock.
    is_kept: AtomicBool,
}

impl<C: Compiler> Version<C> {
    fn new(code: C::Code, relies_on: Option<C::Facts>, baseline_cost: Option<f64>) -> Arc<Self> {
        let trial = Trial::new(baseline_cost);
        Arc::new(Self { code, relies_on, trial: Mutex::new(trial), is_kept: (trial == Trial::Kept).into() })
    }

    /// Whether this code is right for such a launch.
    pub fn covers(&self, launch: &C::Facts) -> bool {
        self.relies_on.as_ref().is_none_or(|facts| facts.covers(launch))
    }

    pub fn tier(&self) -> Tier {
        if self.relies_on.is_some() { Tier::Two } else { Tier::One }
    }
}

impl<C: Compiler> Tiered<C> {
    /// `cached` are the tier 2 versions that an earlier process made.
    pub fn new(
        compiler: C,
        policy: Policy,
        promoter: Promoter,
        cached: Vec<(C::Facts, C::Code)>,
    ) -> Arc<Self> {
        let versions: Vec<_> =
            cached.into_iter().map(|(facts, code)| Version::new(code, Some(facts), None)).collect();
        Arc::new(Self {
            compiler: Arc::new(compiler),
            policy,
            promoter,
            baseline: OnceLock::new(),
            baseline_compile: Mutex::default(),
            profile: Mutex::new(Profile::new(versions.len())),
            awaited_compile: Mutex::default(),
            versions: ArcSwap::from_pointee(versions),
        })
    }

    /// The best tier that has code.
    pub fn tier(&self) -> Option<Tier> {
        match self.versions.load().is_empty() {
            false => Some(Tier::Two),
            true => self.baseline.get().map(|_| Tier::One),
        }
    }

    /// Tier 1, which each caller tries to compile until one has.
    pub fn baseline(&self) -> Result<Arc<Version<C>>, CompileError> {
        let _turn = self.baseline.get().is_none().then(|| self.baseline_compile.lock());
        if let Some(version) = self.baseline.get() {
            return Ok(version.clone());
        }
        let version = Version::new(self.compiler.baseline()?, None, None);
        Ok(self.baseline.get_or_init(|| version).clone())
    }

    /// Compiles tier 2 for such a launch now, unless there is a version for it.
    pub fn promote_now(&self, launch: &C::Facts) -> Result<(), CompileError> {
        self.promote(launch, Urgency::Awaited, &|| true)
    }

    /// Gives `then` a tier 2 version for such launches, for a caller whose launches cannot report their time. That
    /// happens at once if there is one, and otherwise as the policy says, but without waiting for heat. The compile
    /// is abandoned once `owner` is gone.
    pub fn promote_for<Owner: Send + Sync + 'static>(
        self: &Arc<Self>,
        launch: C::Facts,
        owner: &Arc<Owner>,
        then: impl FnOnce(&Owner, Arc<Version<C>>) + Send + 'static,
    ) {
        let is_immediate = self.policy == Policy::AtOnce || self.covering(&launch).is_some();
        let (kernel, owner) = (self.clone(), Arc::downgrade(owner));
        let promote = move |urgency| {
            let wanted = || owner.strong_count() > 0;
            // A failure is traced, and tier 1 then stays.
            if wanted()
                && kernel.promote(&launch, urgency, &wanted).is_ok()
                && let Some((owner, version)) = owner.upgrade().zip(kernel.covering(&launch))
            {
                then(&owner, version);
            }
        };
        if is_immediate {
            promote(Urgency::Awaited);
        } else if self.policy != Policy::Never {
            self.promoter.submit(move |turn| turn.map_or((), |()| promote(Urgency::Background)));
        }
    }

    fn promote(
        &self,
        launch: &C::Facts,
        urgency: Urgency,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), CompileError> {
        if self.covering(launch).is_some() {
            return Ok(());
        }
        let family = self.observe(launch);
        let Some(facts) = self.profile.lock().begin_compile(family) else {
            return Err(CompileError::TooLarge("the kernel has had all its tier 2 compiles".into()));
        };
        let began = Instant::now();
        self.publish(family, began, self.compiler.promote(&facts, urgency, wanted))
    }

    /// Picks the code for a launch, which may mean waiting for a compile, and starts its clock.
    pub fn start(self: &Arc<Self>, launch: &C::Facts) -> Result<Run<C>, CompileError> {
        if self.must_promote_first(launch) {
            let family = self.observe(launch);
            // A launch on another thread waits for this compile too.
            let _turn = self.awaited_compile.lock();
            if self.covering(launch).is_none()
                && self.profile.lock().heat_up(family, Duration::ZERO, Duration::ZERO)
            {
                // A failure is traced, and tier 1 then runs.
                self.promote_now(launch).ok();
            }
        }
        loop {
            match self.choose(launch) {
                Some(run) => return Ok(run),
                None => self.baseline()?,
            };
        }
    }

    /// Like [`Self::start`], but gives `None` in place of compiling or loading anything.
    pub fn try_start(self: &Arc<Self>, launch: &C::Facts) -> Option<Run<C>> {
        if self.must_promote_first(launch) { None } else { self.choose(launch) }
    }

    fn must_promote_first(&self, launch: &C::Facts) -> bool {
        self.policy == Policy::AtOnce && self.covering(launch).is_none()
    }

    /// Gives `None` if the launch needs tier 1, and that has no code yet.
    fn choose(self: &Arc<Self>, launch: &C::Facts) -> Option<Run<C>> {
        let (first, purpose) = match self.covering(launch) {
            Some(version) if version.is_kept.load(Ordering::Relaxed) => (version, None),
            Some(version) => {
                let wants_baseline = version.trial.lock().wants_baseline();
                let first = if wants_baseline { self.baseline.get()? } else { &version };
                (first.clone(), Some(Purpose::Trial(version)))
            }
            None => {
                let family = (self.policy != Policy::Never).then(|| self.observe(launch));
                let warming = family.filter(|&family| !self.profile.lock().is_settled(family));
                (self.baseline.get()?.clone(), warming.map(Purpose::Heat))
            }
        };
        let timing = |purpose| {
            let (kernel, launch) = (self.clone(), launch.clone());
            Box::new(Timing { kernel, launch, purpose, started: Instant::now(), counted: Mutex::default() })
        };
        Some(Run { first, timing: purpose.map(timing) })
    }

    fn covering(&self, launch: &C::Facts) -> Option<Arc<Version<C>>> {
        self.versions.load().iter().find(|version| version.covers(launch)).cloned()
    }

    fn observe(&self, launch: &C::Facts) -> FamilyId {
        let versions = self.versions.load();
        self.profile.lock().observe(launch, versions.iter().filter_map(|version| version.relies_on.as_ref()))
    }

    fn heat_up(self: &Arc<Self>, family: FamilyId, spent: Duration) {
        if let Policy::WhenHot(threshold) = self.policy
            && self.profile.lock().heat_up(family, spent, threshold)
        {
            let kernel = Arc::downgrade(self);
            self.promoter.submit(move |turn| {
                Self::promote_in_background(&kernel, family, turn);
            });
        }
    }

    /// Holds the kernel weakly, so that releasing it abandons the compile.
    fn promote_in_background(kernel: &Weak<Self>, family: FamilyId, turn: Result<(), String>) -> Option<()> {
        let (compiler, facts) = {
            let kernel = kernel.upgrade()?;
            let facts = kernel.profile.lock().begin_compile(family)?;
            (kernel.compiler.clone(), facts)
        };
        let began = Instant::now();
        let wanted = || kernel.strong_count() > 0;
        let compiled = turn
            .map_err(CompileError::Passing)
            .and_then(|()| compiler.promote(&facts, Urgency::Background, &wanted));
        kernel.upgrade()?.publish(family, began, compiled).ok()
    }

    fn publish(
        &self,
        family: FamilyId,
        began: Instant,
        compiled: Result<(C::Facts, C::Code), CompileError>,
    ) -> Result<(), CompileError> {
        let mut profile = self.profile.lock();
        let (facts, code) = compiled.inspect_err(|reason| {
            tracing::warn!(%reason, "promotion failed; the running code stays");
            profile.fail_compile(family, began.elapsed());
        })?;
        let version = Version::new(code, Some(facts), profile.baseline_cost(family));
        self.versions.rcu(|versions| versions.iter().chain([&version]).cloned().collect::<Vec<_>>());
        profile.rewarm(family);
        Ok(())
    }

    fn withdraw(&self, version: &Arc<Version<C>>, launch: &C::Facts) {
        let family = self.observe(launch);
        self.profile.lock().settle(family);
        let others = |versions: &Arc<Vec<_>>| {
            versions.iter().filter(|other| !Arc::ptr_eq(other, version)).cloned().collect()
        };
        self.versions.rcu::<Vec<_>, _>(others);
        if let Some(facts) = &version.relies_on {
            self.compiler.withdrawn(facts);
        }
    }
}

/// One launch under way. Any of the threads that work on it may use this.
pub struct Run<C: Compiler> {
    first: Arc<Version<C>>,
    timing: Option<Box<Timing<C>>>,
}

struct Timing<C: Compiler> {
    kernel: Arc<Tiered<C>>,
    launch: C::Facts,
    purpose: Purpose<C>,
    started: Instant,
    /// How much of the launch's time has been added to the heat already.
    counted: Mutex<Duration>,
}

/// Why a launch is timed.
enum Purpose<C: Compiler> {
    /// It began in tier 1 for want of a version, and so heats this family up.
    Heat(FamilyId),
    /// This version has yet to prove that it is no slower than tier 1.
    Trial(Arc<Version<C>>),
}

impl<C: Compiler> Run<C> {
    /// The code that the launch began with.
    pub fn version(&self) -> &Arc<Version<C>> {
        &self.first
    }

    /// Gives tier 2 if it has arrived. A long launch asks between batches, with the share of its work that is
    /// done, so that it makes itself hot and speeds up midway.
    pub fn promoted(&self, share_done: f64) -> Option<Arc<Version<C>>> {
        let timing = self.timing.as_ref()?;
        let (&Purpose::Heat(family), Policy::WhenHot(threshold)) = (&timing.purpose, timing.kernel.policy)
        else {
            return None;
        };
        let (version, spent) = (timing.kernel.covering(&timing.launch), timing.started.elapsed());
        // A compile that cannot end before the launch does would only take a core from it.
        let seconds_left = spent.as_secs_f64() * (1.0 - share_done) / share_done;
        if version.is_none()
            && (share_done == 0.0 || seconds_left >= THRESHOLDS_PER_COMPILE * threshold.as_secs_f64())
        {
            timing.count(family, spent);
        }
        version
    }

    /// Whether this launch's time will decide anything. If not, [`Self::finish`] may be left out, and such
    /// launches will get this same code from now on.
    pub fn is_timed(&self) -> bool {
        self.timing.is_some()
    }

    /// Reports that the launch has ended just now.
    pub fn finish(&self, work_items: u64) {
        if let Some(timing) = &self.timing {
            self.finish_in(timing.started.elapsed(), work_items);
        }
    }

    /// Like [`Self::finish`], for a device that has a clock of its own.
    pub fn finish_in(&self, spent: Duration, work_items: u64) {
        let Some(timing) = &self.timing else { return };
        let (kernel, cost) = (&timing.kernel, spent.as_secs_f64() / work_items as f64);
        match &timing.purpose {
            Purpose::Heat(_) if kernel.covering(&timing.launch).is_some() => {}
            &Purpose::Heat(family) => {
                kernel.profile.lock().note_baseline_cost(family, cost);
                timing.count(family, spent);
            }
            Purpose::Trial(version) => {
                let mut trial = version.trial.lock();
                let after = trial.after(self.first.tier(), cost);
                version.is_kept.store(after == Trial::Kept, Ordering::Relaxed);
                if std::mem::replace(&mut *trial, after) != after && after == Trial::Lost {
                    kernel.withdraw(version, &timing.launch);
                }
            }
        }
    }
}

impl<C: Compiler> Timing<C> {
    /// `spent` is all of the launch's time so far.
    fn count(&self, family: FamilyId, spent: Duration) {
        let before = std::mem::replace(&mut *self.counted.lock(), spent);
        self.kernel.heat_up(family, spent.saturating_sub(before));
    }
}
