//! Loads for a pack that crosses the end of a row, where the guess that all lanes have one quotient fails.
//!
//! The lanes on either side of that end still lie as the guess said, so each such run is one masked load.

use super::mover::{Mover, Span};
use crate::ir::{IntTest, Op, Value};

/// Each member is loaded by itself, so a long record is better taken lane by lane.
const MAX_MEMBERS: usize = 4;
/// How far back a division is looked for.
pub const MAX_DEPTH: u32 = 6;

impl<'c> Mover<'_, 'c> {
    /// One vector for each member. If the active lanes make more than two runs, those come from `otherwise`.
    pub fn load_runs(&self, span: &Span<'c>, otherwise: impl FnOnce() -> Vec<Value<'c>>) -> Vec<Value<'c>> {
        if !self.suits_runs(span) {
            return otherwise();
        }
        let (pack, build, ty) = (self.pack, self.build, self.element.vector(self.pack.lanes));
        // The lanes of a run agree on where the span starts.
        let bytes = span.places.iter().map(|&place| i64::from(place * self.record.element_bytes));
        let from = self.scattered().less(build, build.int_type(64).ints(bytes));
        let (starts, active) = (build.freeze(from.indices), pack.bits(pack.mask));
        let runs = [pack.first_lane(active), pack.last_lane(active)].map(|lane| {
            let start = build.extract(starts, lane);
            (
                from.at(build, start),
                build.and(pack.mask, build.compare(IntTest::EQ, starts, pack.splat(start))),
            )
        });
        let column = |&(index, _): &(u32, _)| {
            runs.iter().fold(ty.zero(), |earlier, &(start, mask)| {
                let at = build.index(self.element, start, build.i64(index.into()));
                match span.is_flat() {
                    true => {
                        build.select(mask, pack.splat(build.load(self.element, at).set_align(1)), earlier)
                    }
                    false => {
                        build.intrinsic("masked.load", ty, &[at, mask, earlier]).set_argument_align(0, 1)
                    }
                }
            })
        };
        let are_all = build.compare(IntTest::EQ, pack.bits(build.or(runs[0].1, runs[1].1)), active);
        pack.either(are_all, || self.record.members.iter().map(column).collect(), otherwise)
    }

    /// A clamp would part the lanes further.
    fn suits_runs(&self, span: &Span<'c>) -> bool {
        let terms = &self.record.address.terms;
        let involves = |is_wanted| {
            terms.iter().any(|term| self.pack.shapes.comes_from(term.value, is_wanted, MAX_DEPTH))
        };
        self.has_masked_moves()
            && self.record.members.len() <= MAX_MEMBERS
            && (span.stride == Some(1) || span.is_flat())
            && involves(Op::is_integer_division)
            && !involves(|op| op == Op::Call)
    }
}
