//! Deciding whether a promotion made a kernel slower.
//!
//! Comparing with old tier 1 timings is not enough, as the work may have grown since. So a version that
//! looks slow takes turns with tier 1, and is withdrawn only if it loses every round. The tiers give the
//! same bits, so the turns cannot be seen in any result.

use crate::Tier;

/// Launches that must all look slow before the turns begin.
const SUSPICIOUS_LAUNCHES: u32 = 4;
const ROUNDS: u32 = 6;
/// Tier 2 loses where it takes this many times as long.
const MARGIN: f64 = 1.15;

/// Costs are seconds for each work-item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trial {
    Watching { baseline_cost: f64, slow_launches: u32 },
    BaselinesTurn { lost: u32 },
    VersionsTurn { baseline_cost: f64, lost: u32 },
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
        match (self, tier) {
            (Self::Watching { baseline_cost, .. } | Self::VersionsTurn { baseline_cost, .. }, Tier::Two)
                if cost <= baseline_cost * MARGIN =>
            {
                Self::Kept
            }
            (Self::Watching { baseline_cost, slow_launches }, Tier::Two) => match slow_launches + 1 {
                SUSPICIOUS_LAUNCHES => Self::BaselinesTurn { lost: 0 },
                slow_launches => Self::Watching { baseline_cost, slow_launches },
            },
            (Self::BaselinesTurn { lost }, Tier::One) => Self::VersionsTurn { baseline_cost: cost, lost },
            (Self::VersionsTurn { lost, .. }, Tier::Two) => match lost + 1 {
                ROUNDS => Self::Lost,
                lost => Self::BaselinesTurn { lost },
            },
            // A launch on another thread began before the turn changed.
            _ => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(before: f64, tier_one: f64, tier_two: f64) -> Trial {
        (0..100).fold(Trial::new(Some(before)), |trial, _| match trial.wants_baseline() {
            true => trial.after(Tier::One, tier_one),
            false => trial.after(Tier::Two, tier_two),
        })
    }

    #[test]
    fn a_slower_version_loses() {
        assert_eq!(verdict(1.0, 1.0, 2.0), Trial::Lost);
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
