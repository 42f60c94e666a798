//! One launch under way, and what its time decides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cruller_abi::Specialisation;
use parking_lot::Mutex;

use crate::contest::{Contest, Measurement};
use crate::profile::FamilyId;
use crate::{KernelCompiler, Tiered, Version};

/// About how long a promotion takes, for a threshold that is set well.
const THRESHOLDS_PER_COMPILE: f64 = 3.0;

/// Any of the threads that work on the launch may use this.
pub struct Run<C: KernelCompiler> {
    first: Arc<Version<C>>,
    timing: Option<Box<Timing<C>>>,
}

struct Timing<C: KernelCompiler> {
    kernel: Arc<Tiered<C>>,
    purpose: Purpose<C>,
    started: Instant,
    /// How much of the launch's time has been added to the heat already.
    counted: Mutex<Duration>,
}

/// Why a launch is timed.
#[expect(clippy::large_enum_variant, reason = "It is kept in a box already, as a part of `Timing`.")]
pub(crate) enum Purpose<C: KernelCompiler> {
    /// It began in tier 1 as no promotion covers it, and so heats its family up.
    Heat(Specialisation, FamilyId),
    Contest(Arc<Contest<C>>, Measurement),
}

impl<C: KernelCompiler> Run<C> {
    pub(crate) fn new(kernel: &Arc<Tiered<C>>, first: Arc<Version<C>>, purpose: Option<Purpose<C>>) -> Self {
        let timing = |purpose| Timing {
            kernel: kernel.clone(),
            purpose,
            started: Instant::now(),
            counted: Mutex::default(),
        };
        Self { first, timing: purpose.map(|purpose| Box::new(timing(purpose))) }
    }

    /// The code that the launch began with.
    pub fn version(&self) -> &Arc<Version<C>> {
        &self.first
    }

    /// Gives tier 2 if it has arrived. A long launch asks between batches, with the share of its work that is
    /// done, so that it makes itself hot and speeds up midway.
    pub fn promoted(&self, share_done: f64) -> Option<Arc<Version<C>>> {
        let timing = self.timing.as_ref()?;
        let Purpose::Heat(launch, family) = &timing.purpose else { return None };
        if let Some(contest) = timing.kernel.covering(launch) {
            return contest.champion();
        }
        // A compile that cannot end before the launch does would only take a core from it.
        let spent = timing.started.elapsed();
        let threshold = timing.kernel.threshold()?;
        let seconds_left = spent.as_secs_f64() * (1.0 - share_done) / share_done;
        if share_done == 0.0 || seconds_left >= THRESHOLDS_PER_COMPILE * threshold.as_secs_f64() {
            timing.count(*family, spent);
        }
        None
    }

    /// Whether this launch's time will decide anything. If not, [`Self::finish`] may be left out, and such
    /// launches will get this same code from now on.
    pub fn is_timed(&self) -> bool {
        self.timing.is_some()
    }

    /// Whether it is timed outside a trial, where a sample of such launches would do.
    pub fn may_be_sampled(&self) -> bool {
        let is_in_trial = |purpose: &Purpose<C>| matches!(purpose, Purpose::Contest(_, measurement) if measurement.is_in_trial);
        self.timing.as_ref().is_some_and(|timing| !is_in_trial(&timing.purpose))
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
        let kernel = &timing.kernel;
        let cost = spent.as_secs_f64() / work_items as f64;
        match &timing.purpose {
            Purpose::Heat(launch, _) if kernel.covering(launch).is_some() => {}
            &Purpose::Heat(ref launch, family) => {
                // Tier 2 must prove itself against the baseline, which a head start may be slower than.
                if kernel.head_start_for(launch).is_none() {
                    kernel.note_baseline_cost(family, cost);
                }
                timing.count(family, spent);
            }
            Purpose::Contest(contest, measurement) => {
                kernel.note_measurement(contest, *measurement, spent, cost)
            }
        }
    }
}

impl<C: KernelCompiler> Timing<C> {
    /// `spent` is all of the launch's time so far.
    fn count(&self, family: FamilyId, spent: Duration) {
        let before = std::mem::replace(&mut *self.counted.lock(), spent);
        self.kernel.heat_up(family, spent.saturating_sub(before));
    }
}
