//! Deciding which of two codes is faster, by letting them take turns.
//!
//! Comparing with old timings is not enough, as the work may have changed since. All of a kernel's codes give the same
//! bits, so the turns cannot be seen in any result. Each side is judged by its fastest launch, since an interruption
//! only ever adds time.

/// The first launch of new code may fault its pages in.
const FEWEST_LAUNCHES: u32 = 2;
const MOST_LAUNCHES: u32 = 8;
/// A side that takes this many times as long is not worth more turns.
const ROUT: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contestant {
    Champion,
    Rival,
}

pub(crate) struct Trial {
    /// The rival wins only if the champion takes this many times as long.
    margin: f64,
    turns: u32,
    champion: Score,
    rival: Score,
}

#[derive(Clone, Copy)]
struct Score {
    /// How many launches have ended.
    launches: u32,
    /// The fewest seconds that a work-item took.
    least_cost: f64,
}

impl Trial {
    pub fn new(margin: f64) -> Self {
        let unmeasured = Score { launches: 0, least_cost: f64::INFINITY };
        Self { margin, turns: 0, champion: unmeasured, rival: unmeasured }
    }

    /// Whose turn the next launch is. They go in pairs, as a host's launches often alternate between two kinds.
    pub fn next_turn(&mut self) -> Contestant {
        self.turns += 1;
        // A GPU reports its times long after the launches. Until they come, an unproven rival gets no more turns.
        let is_far_ahead = self.turns > 4 * MOST_LAUNCHES + self.champion.launches;
        if self.turns % 4 < 2 || is_far_ahead { Contestant::Champion } else { Contestant::Rival }
    }

    /// The champion's cost over the rival's.
    pub fn ratio(&self) -> f64 {
        self.champion.least_cost / self.rival.least_cost
    }

    /// Notes a launch's cost, and gives the winner once there is one.
    pub fn note(&mut self, contestant: Contestant, cost: f64) -> Option<Contestant> {
        let score = match contestant {
            Contestant::Champion => &mut self.champion,
            Contestant::Rival => &mut self.rival,
        };
        score.launches += 1;
        score.least_cost = score.least_cost.min(cost);
        let launches = self.champion.launches.min(self.rival.launches);
        let ratio = self.ratio();
        let is_rout = launches >= FEWEST_LAUNCHES && !(1.0 / ROUT..ROUT).contains(&ratio);
        let leader = if ratio > self.margin { Contestant::Rival } else { Contestant::Champion };
        (is_rout || launches >= MOST_LAUNCHES).then_some(leader)
    }
}

#[cfg(test)]
mod tests {
    use super::{Contestant, Trial};

    /// The winner and the number of launches, given each launch's cost by its number and its side.
    fn verdict(cost: impl Fn(u32, Contestant) -> f64) -> (Contestant, u32) {
        let mut trial = Trial::new(1.1);
        let mut launch = |number| {
            let contestant = trial.next_turn();
            Some((trial.note(contestant, cost(number, contestant))?, number))
        };
        (1..100).find_map(&mut launch).unwrap()
    }

    #[test]
    fn a_rout_ends_early_and_a_tie_goes_to_the_champion() {
        for (costs, expected) in [
            ([9.0, 1.0], (Contestant::Rival, 4)),
            ([1.0, 9.0], (Contestant::Champion, 4)),
            ([1.05, 1.0], (Contestant::Champion, 16)),
        ] {
            assert_eq!(verdict(|_, contestant| costs[contestant as usize]), expected);
        }
    }

    #[test]
    fn neither_an_interruption_nor_launches_of_two_kinds_change_the_verdict() {
        let cost = |contestant| if contestant == Contestant::Champion { 1.5 } else { 1.0 };
        for odd_one in 1..16 {
            assert_eq!(
                verdict(|number, contestant| cost(contestant) * if number == odd_one { 50.0 } else { 1.0 }).0,
                Contestant::Rival
            );
        }
        assert_eq!(
            verdict(|number, contestant| cost(contestant) * f64::from(1 + number % 2 * 20)).0,
            Contestant::Rival
        );
    }
}
