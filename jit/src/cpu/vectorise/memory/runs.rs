//! Loads for a pack that crosses the end of a row, where the guess that all lanes have one quotient fails.
//!
//! The lanes on either side of that end still lie as the guess said, so each such run is one masked load.

use super::mover::{Mover, RecordSpan};
use crate::ir::{IntTest, Op, Value};

/// Each member is loaded by itself, so a long record is better taken lane by lane.
const MAX_MEMBERS: usize = 4;

impl<'c> Mover<'_, 'c> {
    /// One vector for each member. If the active lanes make more than two runs, those come from `otherwise`.
    pub fn load_runs(
        &self,
        span: &RecordSpan<'c>,
        otherwise: impl FnOnce() -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        if !self.suits_runs(span) {
            return otherwise();
        }
        let Self { pack, build, .. } = *self;
        let ty = self.element.vector(pack.lanes);
        // The lanes of a run agree on where the span starts.
        let bytes = span.places.iter().map(|&place| i64::from(place * self.record.element_bytes));
        let from = self.scattered().less(build, build.int_type(64).ints(bytes));
        let starts = build.freeze(from.indices);
        let active = pack.bits(pack.mask);
        let runs = [pack.first_lane(active), pack.last_lane(active)].map(|lane| {
            let start = build.extract(starts, lane);
            let address = from.at(build, start);
            let mask = build.and(pack.mask, build.compare(IntTest::EQ, starts, pack.splat(start)));
            (address, mask)
        });
        let column = |&(index, _): &(u32, _)| {
            let mut column = ty.zero();
            for (start, mask) in runs {
                let at = self.element_at(start, index);
                column = if span.is_flat() {
                    build.select(mask, pack.splat(build.load(self.element, at).set_align(1)), column)
                } else {
                    build.intrinsic("masked.load", ty, &[at, mask, column]).set_argument_align(0, 1)
                };
            }
            column
        };
        let covers_all_lanes = build.compare(IntTest::EQ, pack.bits(build.or(runs[0].1, runs[1].1)), active);
        pack.if_likely(covers_all_lanes, || self.record.members.iter().map(column).collect(), otherwise)
    }

    /// The address must come from a division, but from no call: a clamp would split the lanes into more runs.
    fn suits_runs(&self, span: &RecordSpan<'c>) -> bool {
        self.has_masked_moves()
            && self.record.members.len() <= MAX_MEMBERS
            && (span.stride == Some(1) || span.is_flat())
            && self.address_involves(Op::is_integer_division)
            && !self.address_involves(|op| op == Op::Call)
    }
}
