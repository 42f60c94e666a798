//! Finds the fastest code for the launches that one specialisation covers.
//!
//! The compiler's likeliest candidate starts as the *champion*. It must first prove no slower than tier 1. Then, for as
//! long as the kernel stays hot, each other candidate is compiled and tried against the champion. Every verdict is
//! recorded, so that a later process goes on from there.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cruller_abi::Specialisation;
use parking_lot::Mutex;

use crate::trial::{Contestant, Trial};
use crate::{Agenda, KernelCompiler, Promotion, Proof, Version, Winner};

/// Tier 2 loses to tier 1 where it takes this many times as long.
const BASELINE_MARGIN: f64 = 1.15;
const CANDIDATE_MARGIN: f64 = 1.05;
/// Tier 2 that takes more than this share of tier 1's time has not done what the compiler expected.
const DISAPPOINTING: f64 = 0.5;
/// Launches that must all look slower than tier 1 did before the two take turns.
const SUSPICIOUS_LAUNCHES: u32 = 4;
/// How hot a champion must get before another candidate is worth its compile.
const THRESHOLDS_PER_CANDIDATE: u32 = 3;

/// Tier 2 code, or `None` for tier 1.
pub(crate) type Code<C> = Option<Arc<Version<C>>>;

pub(crate) struct Contest<C: KernelCompiler> {
    pub relies_on: Specialisation,
    /// Once it is set, launches take no lock and are not timed.
    winner: OnceLock<Code<C>>,
    state: Mutex<ContestState<C>>,
}

struct ContestState<C: KernelCompiler> {
    champion: Code<C>,
    agenda: Agenda<C::Candidate>,
    phase: Phase<C>,
    /// Changes with the phase, so that a launch which began in an earlier one is not counted.
    round: u32,
}

enum Phase<C: KernelCompiler> {
    /// The champion runs alone. It has run for `heat` so far, and so many of its launches have not proved it fast.
    Running {
        heat: Duration,
        slow_launches: u32,
    },
    /// The rival is being made.
    Waiting,
    Trial(Code<C>, Trial),
}

impl<C: KernelCompiler> Phase<C> {
    const START: Self = Self::Running { heat: Duration::ZERO, slow_launches: 0 };
}

/// A timed launch's part in a contest.
#[derive(Clone, Copy)]
pub(crate) struct Measurement {
    contestant: Contestant,
    round: u32,
    /// Whether the champion is taking turns with a rival.
    pub is_in_trial: bool,
}

/// What the caller must now see to.
pub(crate) enum Task<Candidate> {
    /// Make this rival's code, and then [begin the trial](Contest::begin_trial) or [skip it](Contest::skip_trial).
    MakeRival(Rival<Candidate>),
    Record(Winner<Candidate>, Agenda<Candidate>),
}

pub(crate) enum Rival<Candidate> {
    TierOne,
    Candidate(Candidate),
}

impl<C: KernelCompiler> Contest<C> {
    /// Unless it `is_open`, nothing is measured and the first champion stays.
    pub fn new(Promotion { relies_on, code, agenda }: Promotion<C>, is_open: bool) -> Arc<Self> {
        let champion = code.map(|code| Version::promoted(code, relies_on.clone()));
        let winner = if is_open && !agenda.is_done() { OnceLock::new() } else { champion.clone().into() };
        let state = ContestState { champion, agenda, phase: Phase::START, round: 0 };
        Arc::new(Self { relies_on, winner, state: Mutex::new(state) })
    }

    pub fn winner(&self) -> Option<&Code<C>> {
        self.winner.get()
    }

    pub fn champion(&self) -> Code<C> {
        self.winner().cloned().unwrap_or_else(|| self.state.lock().champion.clone())
    }

    /// The code for the next launch.
    pub fn next_turn(&self) -> (Code<C>, Measurement) {
        let ContestState { champion, phase, round, .. } = &mut *self.state.lock();
        let measurement = Measurement {
            contestant: Contestant::Champion,
            round: *round,
            is_in_trial: matches!(phase, Phase::Trial(..)),
        };
        if let Phase::Trial(rival, trial) = phase
            && trial.next_turn() == Contestant::Rival
        {
            return (rival.clone(), Measurement { contestant: Contestant::Rival, ..measurement });
        }
        (champion.clone(), measurement)
    }

    /// Notes a launch that took `spent` in all, and `cost` seconds for each work-item. A further candidate is asked for
    /// only while the compiler is idle, as other kernels gain more from their first promotion.
    pub fn note(
        &self,
        measurement: Measurement,
        spent: Duration,
        cost: f64,
        threshold: Duration,
        is_compiler_idle: impl FnOnce() -> bool,
    ) -> Option<Task<C::Candidate>> {
        let mut state = self.state.lock();
        let ContestState { agenda, phase, round, .. } = &mut *state;
        // The ratio is the champion's cost over its rival's.
        let (winner, ratio) = match phase {
            _ if measurement.round != *round => return None,
            Phase::Waiting => return None,
            Phase::Trial(_, trial) => (trial.note(measurement.contestant, cost)?, trial.ratio()),
            Phase::Running { .. }
                if let Proof::Against(baseline) = agenda.proof
                    && cost <= baseline * BASELINE_MARGIN =>
            {
                (Contestant::Champion, cost / baseline)
            }
            Phase::Running { heat, slow_launches } => {
                *heat += spent;
                *slow_launches = slow_launches.saturating_add(1);
                let rival = match agenda.proof {
                    Proof::Against(_) if *slow_launches >= SUSPICIOUS_LAUNCHES => Rival::TierOne,
                    Proof::Owed if *heat >= threshold => Rival::TierOne,
                    Proof::Given if *heat >= threshold * THRESHOLDS_PER_CANDIDATE && is_compiler_idle() => {
                        Rival::Candidate(agenda.untried.first()?.clone())
                    }
                    _ => return None,
                };
                state.enter(Phase::Waiting);
                return Some(Task::MakeRival(rival));
            }
        };
        let last_resort = state.agenda.last_resort.take();
        state.agenda.untried.extend(last_resort.filter(|_| ratio > DISAPPOINTING));
        Some(self.close_round(&mut state, winner))
    }

    pub fn begin_trial(&self, rival: Code<C>) {
        let mut state = self.state.lock();
        let margin = if state.agenda.proof == Proof::Given { CANDIDATE_MARGIN } else { BASELINE_MARGIN };
        state.enter(Phase::Trial(rival, Trial::new(margin)));
    }

    /// For a rival that could not be made. The champion stays, but no verdict is recorded.
    pub fn skip_trial(&self) {
        self.close_round(&mut self.state.lock(), Contestant::Champion);
    }

    fn close_round(&self, state: &mut ContestState<C>, winner: Contestant) -> Task<C::Candidate> {
        // The first round is against tier 1, and each later one against the first untried candidate.
        let was_proven = std::mem::replace(&mut state.agenda.proof, Proof::Given) == Proof::Given;
        let candidate = was_proven.then(|| state.agenda.untried.remove(0));
        let winner = match (winner, &mut state.phase) {
            (Contestant::Rival, Phase::Trial(rival, _)) => {
                state.champion = rival.take();
                candidate.map_or(Winner::TierOne, Winner::Candidate)
            }
            _ => Winner::Champion,
        };
        state.enter(Phase::START);
        if state.agenda.is_done() {
            self.winner.get_or_init(|| state.champion.clone());
            state.enter(Phase::Waiting);
        }
        Task::Record(winner, state.agenda.clone())
    }
}

impl<C: KernelCompiler> ContestState<C> {
    fn enter(&mut self, phase: Phase<C>) {
        self.phase = phase;
        self.round += 1;
    }
}
