//! One kernel's code at both tiers.
//!
//! Launches read the list of versions through arc-swap, so none waits for a promotion. Code is freed with its
//! last launch.
//!
//! No failure is final, since its cause may pass: a thread that could not start, or a GPU that was full.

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
}

impl<C: Compiler> Version<C> {
    fn new(code: C::Code, relies_on: Option<C::Facts>, baseline_cost: Option<f64>) -> Arc<Self> {
        Arc::new(Self { code, relies_on, trial: Mutex::new(Trial::new(baseline_cost)) })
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
        if self.covering(launch).is_some() {
            return Ok(());
        }
        let family = self.observe(launch);
        let Some(facts) = self.profile.lock().begin_compile(family) else {
            return Err(CompileError::TooLarge("the kernel has had all its tier 2 compiles".into()));
        };
        let began = Instant::now();
        self.publish(family, began, self.compiler.promote(&facts, Urgency::Awaited, &|| true))
    }

    /// Picks the code for a launch, and starts its clock.
    pub fn start(self: &Arc<Self>, launch: C::Facts) -> Result<Run<C>, CompileError> {
        let mut family = None;
        let mut version = self.covering(&launch);
        if version.is_none() && self.policy != Policy::Never {
            let id = *family.insert(self.observe(&launch));
            if self.policy == Policy::AtOnce {
                // A launch on another thread waits for this compile too.
                let _turn = self.awaited_compile.lock();
                if self.covering(&launch).is_none()
                    && self.profile.lock().heat_up(id, Duration::ZERO, Duration::ZERO)
                {
                    // A failure is traced, and tier 1 then runs.
                    self.promote_now(&launch).ok();
                }
                version = self.covering(&launch);
            }
        }
        let trial = version.as_ref().map(|version| *version.trial.lock());
        let first = match &version {
            Some(version) if !trial.is_some_and(Trial::wants_baseline) => version.clone(),
            _ => self.baseline()?,
        };
        let started = Instant::now();
        Ok(Run {
            kernel: self.clone(),
            launch,
            first,
            warming: family.filter(|_| version.is_none()),
            on_trial: version.filter(|_| trial != Some(Trial::Kept)),
            started,
            counted_until: Mutex::new(started),
        })
    }

    fn covering(&self, launch: &C::Facts) -> Option<Arc<Version<C>>> {
        let versions = self.versions.load();
        versions
            .iter()
            .find(|version| version.relies_on.as_ref().is_some_and(|facts| facts.covers(launch)))
            .cloned()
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
    kernel: Arc<Tiered<C>>,
    launch: C::Facts,
    first: Arc<Version<C>>,
    /// The family that this launch heats up, if it began in tier 1 for want of a version.
    warming: Option<FamilyId>,
    on_trial: Option<Arc<Version<C>>>,
    started: Instant,
    counted_until: Mutex<Instant>,
}

impl<C: Compiler> Run<C> {
    /// The code that the launch began with.
    pub fn version(&self) -> &Arc<Version<C>> {
        &self.first
    }

    /// Gives tier 2 if it has arrived. A long launch asks between batches, with the share of its work that is
    /// done, so that it makes itself hot and speeds up midway.
    pub fn promoted(&self, share_done: f64) -> Option<Arc<Version<C>>> {
        let (family, Policy::WhenHot(threshold)) = (self.warming?, self.kernel.policy) else { return None };
        let version = self.kernel.covering(&self.launch);
        // A compile that cannot end before the launch does would only take a core from it.
        let seconds_left = self.started.elapsed().as_secs_f64() * (1.0 - share_done) / share_done;
        if version.is_none()
            && (share_done == 0.0 || seconds_left >= THRESHOLDS_PER_COMPILE * threshold.as_secs_f64())
        {
            self.count_time(family);
        }
        version
    }

    fn count_time(&self, family: FamilyId) {
        let now = Instant::now();
        let since = std::mem::replace(&mut *self.counted_until.lock(), now);
        self.kernel.heat_up(family, now.saturating_duration_since(since));
    }

    /// Whether this launch's time will decide anything. If not, [`Self::finish`] may be left out.
    pub fn is_timed(&self) -> bool {
        self.warming.is_some() || self.on_trial.is_some()
    }

    /// For a device that had to wait for earlier work.
    pub fn restart_clock(&mut self) {
        self.started = Instant::now();
        *self.counted_until.get_mut() = self.started;
    }

    pub fn finish(&self, work_items: u64) {
        if !self.is_timed() {
            return;
        }
        let cost = self.started.elapsed().as_secs_f64() / work_items as f64;
        if let Some(family) = self.warming
            && self.kernel.covering(&self.launch).is_none()
        {
            self.kernel.profile.lock().note_baseline_cost(family, cost);
            self.count_time(family);
        }
        if let Some(version) = &self.on_trial {
            let mut trial = version.trial.lock();
            let after = trial.after(self.first.tier(), cost);
            if std::mem::replace(&mut *trial, after) != after && after == Trial::Lost {
                self.kernel.withdraw(version, &self.launch);
            }
        }
    }
}
