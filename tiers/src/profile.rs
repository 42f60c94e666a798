//! What the launches of one kernel had in common, and how long they ran in tier 1.
//!
//! Launches are sorted into families by the properties that are worth a version each, such as an image's
//! format. Within a family, assumptions are only ever dropped, so an argument that changes is specialised
//! on once at most.

use std::time::{Duration, Instant};

use cruller_abi::Specialisation;

/// The most tier 2 versions that are compiled for one kernel. The last one assumes nothing, so it ends the series.
pub const MAX_VERSIONS: usize = 8;

/// After a failed promotion, the least time until the next. What it lacked, such as memory, may be there by then.
const LEAST_BACKOFF: Duration = Duration::from_secs(1);
/// The backoff is also this many times as long as the attempt, and doubles each time. So a kernel that can never be
/// promoted costs little.
const BACKOFF_PER_ATTEMPT: u32 = 10;

pub(crate) struct Profile {
    families: Vec<Family>,
    compiles: usize,
    /// From earlier processes, for the first family of this one.
    inherited_heat: Duration,
    /// See [`History::expected`](crate::History::expected).
    expected: Vec<Specialisation>,
}

struct Family {
    common: Specialisation,
    heat: Duration,
    /// Seconds for each work-item, in the fastest launch that ran wholly in tier 1. The latest launches would mislead,
    /// as they shared the processor with the compile.
    baseline_cost: Option<f64>,
    state: FamilyState,
    /// How long the last backoff was.
    backoff: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FamilyState {
    Warming,
    Promoting,
    /// A promotion failed, and none is tried before this time.
    BackingOff(Instant),
    /// The kernel has had all its compiles.
    Settled,
}

#[derive(Clone, Copy)]
pub(crate) struct FamilyId(usize);

impl Profile {
    /// `compiles` counts the versions that came from the cache.
    pub fn new(compiles: usize, inherited_heat: Duration, expected: Vec<Specialisation>) -> Self {
        Self { families: Vec::new(), compiles: compiles.min(MAX_VERSIONS - 1), inherited_heat, expected }
    }

    /// Notes a launch that no version covers. `earlier` are what the versions that missed it rely on.
    pub fn observe<'a>(
        &mut self,
        launch: &Specialisation,
        earlier: impl Iterator<Item = &'a Specialisation>,
    ) -> FamilyId {
        let index = match self.families.iter().position(|family| family.common.is_same_family(launch)) {
            Some(index) => index,
            // Any further families are merged into the last.
            None if self.families.len() == MAX_VERSIONS => MAX_VERSIONS - 1,
            None => {
                // What a cached version got wrong about this launch will vary in this process too.
                let mut common = launch.clone();
                let mut learn = |specialisation: &Specialisation| {
                    if specialisation.is_same_family(launch) {
                        common.keep_common(specialisation);
                    }
                };
                earlier.for_each(&mut learn);
                self.expected.iter().for_each(learn);
                let family = Family {
                    common,
                    heat: std::mem::take(&mut self.inherited_heat),
                    baseline_cost: None,
                    state: FamilyState::Warming,
                    backoff: Duration::ZERO,
                };
                self.families.push(family);
                self.families.len() - 1
            }
        };
        self.families[index].common.keep_common(launch);
        FamilyId(index)
    }

    /// Adds tier 1 time, and says whether the caller must now see to a promotion.
    pub fn heat_up(&mut self, id: FamilyId, spent: Duration, threshold: Duration) -> bool {
        let family = &mut self.families[id.0];
        match family.state {
            FamilyState::Warming => {}
            FamilyState::BackingOff(until) if Instant::now() >= until => {}
            FamilyState::BackingOff(_) | FamilyState::Promoting | FamilyState::Settled => return false,
        }
        family.heat += spent;
        let hot = family.heat >= threshold;
        if hot {
            family.state = FamilyState::Promoting;
        }
        hot
    }

    /// The specialisation to compile for, or `None` once this kernel has had all its compiles.
    pub fn begin_compile(&mut self, id: FamilyId) -> Option<Specialisation> {
        if self.compiles == MAX_VERSIONS {
            self.families[id.0].state = FamilyState::Settled;
            return None;
        }
        self.compiles += 1;
        let is_last = self.compiles == MAX_VERSIONS;
        Some(if is_last { Specialisation::default() } else { self.families[id.0].common.clone() })
    }

    /// Lets the family warm up again: its launches may yet break the new version's guards.
    pub fn rewarm(&mut self, id: FamilyId) {
        let family = &mut self.families[id.0];
        family.state = FamilyState::Warming;
        family.heat = Duration::ZERO;
    }

    /// Takes back the compile that [`Self::begin_compile`] counted, which failed after running for `spent`.
    pub fn fail_compile(&mut self, id: FamilyId, spent: Duration) {
        self.compiles -= 1;
        let family = &mut self.families[id.0];
        family.backoff = LEAST_BACKOFF.max(spent * BACKOFF_PER_ATTEMPT).max(family.backoff * 2);
        family.state = FamilyState::BackingOff(Instant::now() + family.backoff);
    }

    pub fn heat(&self, id: FamilyId) -> Duration {
        self.families[id.0].heat
    }

    /// Whether the family stays in tier 1 for good.
    pub fn is_settled(&self, id: FamilyId) -> bool {
        self.families[id.0].state == FamilyState::Settled
    }

    pub fn baseline_cost(&self, id: FamilyId) -> Option<f64> {
        self.families[id.0].baseline_cost
    }

    pub fn note_baseline_cost(&mut self, id: FamilyId, cost: f64) {
        let least = self.families[id.0].baseline_cost.get_or_insert(cost);
        *least = least.min(cost);
    }
}
