//! Stores whose places turn out to follow each other, whichever lanes are active: those taken from an atomic counter,
//! read from a prefix sum, or put together from a quotient and a remainder. The values are pressed together and stored
//! at once.

use super::mover::Mover;
use super::runs::MAX_DEPTH;
use crate::cpu::vectorise::atomics::{is_ticket, ranks};
use crate::cpu::vectorise::scattered::Scattered;
use crate::cpu::vectorise::spill::Slots;
use crate::ir::{IntTest, Op, Value};

impl<'c> Mover<'_, 'c> {
    /// Whether the record is one word or long, in an array that such a place may index.
    pub fn appends(&self) -> bool {
        let (pack, record) = (self.pack, self.record);
        let may_be_place = |index: Value<'c>| {
            is_ticket(pack, index)
                || !pack.is_full() && pack.shapes.comes_from(index, |op| op == Op::Load, 1)
                || pack.shapes.comes_from(index, Op::is_integer_division, MAX_DEPTH)
        };
        self.has_masked_moves()
            && record.length == 1
            && record.element_bytes >= 4
            && record.address.terms.iter().any(|term| may_be_place(term.value))
            && self.index_step().is_some()
    }

    /// How much the index grows from one element to the next.
    fn index_step(&self) -> Option<i64> {
        let (bytes, scale) = (i64::from(self.record.element_bytes), self.scattered().step()?);
        (scale > 0 && bytes % scale == 0).then(|| bytes / scale)
    }

    pub fn append(&self, slots: &mut Slots<'c>, values: Value<'c>) {
        let (pack, build, to) = (self.pack, self.build, self.scattered());
        let (first, are_in_order) = match self.first_ticket() {
            Some(first) => {
                let end = build.add(first, first.ty().int(pack.lanes.into()));
                (first, build.compare(if to.signed { IntTest::SGT } else { IntTest::UGT }, end, first))
            }
            None => self.test_order(&to),
        };
        let store_exactly = |compressed: Value<'c>, start, count: Value<'c>| {
            let length = compressed.operations() as u32;
            let filled =
                build.compare(IntTest::ULT, count.ty().ints(0..length.into()), build.splat(count, length));
            self.store_masked(compressed, start, filled);
        };
        let at_once = || self.store_compressed(values, to.at(build, first), store_exactly);
        pack.do_either(are_in_order, at_once, || self.scatter(slots, values));
    }

    /// For one of our own queues, which has room for a whole pack. There may be no active lane.
    pub fn enqueue(&self, slots: &mut Slots<'c>, values: Value<'c>) {
        let (pack, build) = (self.pack, self.build);
        match self.first_ticket().filter(|_| self.has_masked_moves()) {
            Some(first) => {
                let store_all = |compressed, start, _| _ = build.store(compressed, start).set_align(1);
                self.store_compressed(values, self.scattered().at(build, first), store_all);
            }
            None => pack.do_either(pack.any(pack.mask), || self.scatter(slots, values), || {}),
        }
    }

    /// The least of the indices, if they are tickets that the very same lanes have just taken.
    fn first_ticket(&self) -> Option<Value<'c>> {
        let (pack, record) = (self.pack, self.record);
        let mut differing = record.address.terms.iter().filter(|term| !pack.shapes.is_uniform(term.value));
        let (Some(term), None) = (differing.next(), differing.next()) else { return None };
        let is_own = is_ticket(pack, term.value) && term.value.block() == record.members[0].1.block();
        pack.found.get(&term.value).copied().filter(|_| is_own && self.index_step() == Some(1))
    }

    /// The first active lane's index, and whether the others follow it.
    fn test_order(&self, to: &Scattered<'c>) -> (Value<'c>, Value<'c>) {
        let (pack, build) = (self.pack, self.build);
        let (places, step) = (build.freeze(to.indices), self.index_step().expect("it appends"));
        let firsts = build.sub(places, build.scale(ranks(pack, places), step));
        let first = build.extract(firsts, pack.first_lane(pack.bits(pack.mask)));
        let follows = build.compare(IntTest::EQ, firsts, pack.splat(first));
        let has_not_wrapped =
            build.compare(if to.signed { IntTest::SGE } else { IntTest::UGE }, places, pack.splat(first));
        let strays = build.and(pack.mask, build.not(build.and(follows, has_not_wrapped)));
        (first, build.not(pack.any(strays)))
    }

    /// Has `store` write each machine vector, given where it starts and how many of its elements count. LLVM 22 would
    /// split a longer one through the stack, and lose some of its lanes.
    fn store_compressed(
        &self,
        values: Value<'c>,
        mut start: Value<'c>,
        store: impl Fn(Value<'c>, Value<'c>, Value<'c>),
    ) {
        let (pack, build) = (self.pack, self.build);
        if pack.is_full() {
            build.store(values, start).set_align(1);
            return;
        }
        let length = pack.lanes.min(pack.isa.vector_bytes() / self.record.element_bytes);
        for first in (0..pack.lanes).step_by(length as usize) {
            let [values, mask] = [values, pack.mask].map(|whole| build.pick(whole, first..first + length));
            let (ty, count) = (values.ty(), pack.count(mask));
            store(
                build.intrinsic("experimental.vector.compress", ty, &[values, mask, ty.zero()]),
                start,
                count,
            );
            start = build.index(self.element, start, count);
        }
    }
}
