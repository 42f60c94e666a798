//! Deciding whether a promotion made a kernel slower.
//!
//! Comparing with old tier 1 timings is not enough, as the work may have grown since. So a version that
//! looks slow takes turns with tier 1, and is withdrawn only if it loses nearly every round. The tiers give
//! the same bits, so the turns cannot be seen in any result.

use crate::Tier;

/// Launches that must all look slow before the turns begin.
const SUSPICIOUS_LAUNCHES: u32 = 4;
const ROUNDS_TO_LOSE: u32 = 6;
/// One win may only mean that tier 1's launch was interrupted.
const ROUNDS_TO_WIN: u32 = 2;
/// Tier 2 loses where it takes this many times as long.
const MARGIN: f64 = 1.15;

/// Costs are seconds for each work-item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trial {
    Watching { baseline_cost: f64, slow_launches: u32 },
    BaselinesTurn { won: u32, lost: u32 },
    VersionsTurn { baseline_cost: f64, won: u32, lost: u32 },
    Kept,
    Lost,
}

impl Trial {
    pub fn new(baseline_cost: Option<f64>) -> Self {
        baseline_cost.map_or(Self::Kept, |baseline_cost| Self::Watching { baseline_cost, slow_launches: 0 })
    }

    pub fn wants_baseline(self) -> bool {
        matches!(self, Self::BaselinesTurn { .. })
    }

    pub fn after(self, tier: Tier, cost: f64) -> Self {
        let keeps_up_with = |baseline_cost| cost <= baseline_cost * MARGIN;
        match (self, tier) {
            (Self::Watching { baseline_cost, .. }, Tier::Two) if keeps_up_with(baseline_cost) => Self::Kept,
            (Self::Watching { baseline_cost, slow_launches }, Tier::Two) => match slow_launches + 1 {
                SUSPICIOUS_LAUNCHES => Self::BaselinesTurn { won: 0, lost: 0 },
                slow_launches => Self::Watching { baseline_cost, slow_launches },
            },
            (Self::BaselinesTurn { won, lost }, Tier::One) => {
                Self::VersionsTurn { baseline_cost: cost, won, lost }
            }
            (Self::VersionsTurn { baseline_cost, won, lost }, Tier::Two) => {
                match if keeps_up_with(baseline_cost) { (won + 1, lost) } else { (won, lost + 1) } {
                    (ROUNDS_TO_WIN, _) => Self::Kept,
                    (_, ROUNDS_TO_LOSE) => Self::Lost,
                    (won, lost) => Self::BaselinesTurn { won, lost },
                }
            }
            // A launch on another thread began before the turn changed.
            _ => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(before: f64, tier_one: f64, tier_two: f64) -> Trial {
        verdict_from(Trial::new(Some(before)), tier_one, tier_two)
    }

    fn verdict_from(trial: Trial, tier_one: f64, tier_two: f64) -> Trial {
        (0..100).fold(trial, |trial, _| match trial.wants_baseline() {
            true => trial.after(Tier::One, tier_one),
            false => trial.after(Tier::Two, tier_two),
        })
    }

    #[test]
    fn a_slower_version_loses() {
        assert_eq!(verdict(1.0, 1.0, 2.0), Trial::Lost);
    }

    #[test]
    fn one_interrupted_turn_does_not_save_a_slower_version() {
        let trial = Trial::BaselinesTurn { won: 0, lost: 0 }.after(Tier::One, 9.0).after(Tier::Two, 2.0);
        assert_eq!(verdict_from(trial, 1.0, 2.0), Trial::Lost);
    }

    #[test]
    fn a_faster_version_is_kept() {
        assert_eq!(verdict(1.0, 1.0, 0.2), Trial::Kept);
    }

    #[test]
    fn work_that_grew_is_not_held_against_the_version() {
        assert_eq!(verdict(1.0, 50.0, 10.0), Trial::Kept);
    }
}
