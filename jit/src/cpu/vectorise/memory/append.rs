//! Stores whose indices turn out to be consecutive, whichever lanes are active: indices taken from an atomic counter,
//! read from a prefix sum, or put together from a quotient and a remainder. The active lanes' values are compressed
//! and stored at once.

use super::mover::{MAX_DEPTH, Mover};
use crate::cpu::vectorise::atomics::{is_ticket, ranks};
use crate::cpu::vectorise::scattered::Scattered;
use crate::cpu::vectorise::spill::SpillSlots;
use crate::ir::{IntTest, Op, Value};

impl<'c> Mover<'_, 'c> {
    /// Whether the record is one word or long, in an array whose indices may be consecutive.
    pub fn appends(&self) -> bool {
        let Self { pack, record, .. } = *self;
        let may_be_consecutive = |index: Value<'c>| {
            is_ticket(pack, index)
                || !pack.is_full() && pack.shapes.comes_from(index, |op| op == Op::Load, 1)
                || pack.shapes.comes_from(index, Op::is_integer_division, MAX_DEPTH)
        };
        self.has_masked_moves()
            && record.length == 1
            && record.element_bytes >= 4
            && record.address.terms.iter().any(|term| may_be_consecutive(term.value))
            && self.index_step().is_some()
    }

    /// How much the index grows from one element to the next.
    fn index_step(&self) -> Option<i64> {
        let bytes = i64::from(self.record.element_bytes);
        let scale = self.scattered().step()?;
        (scale > 0 && bytes % scale == 0).then(|| bytes / scale)
    }

    pub fn append(&self, slots: &mut SpillSlots<'c>, values: Value<'c>) {
        let Self { pack, build, .. } = *self;
        let to = self.scattered();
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
        pack.do_if_likely(are_in_order, at_once, || self.scatter(slots, values));
    }

    /// Appends to a queue of [`tickets`](crate::cpu::vectorise::tickets), which has room for a whole pack. There may be no active lane.
    pub fn enqueue(&self, slots: &mut SpillSlots<'c>, values: Value<'c>) {
        let Self { pack, build, .. } = *self;
        match self.first_ticket().filter(|_| self.has_masked_moves()) {
            Some(first) => {
                let store_all = |compressed, start, _| {
                    build.store(compressed, start).set_align(1);
                };
                self.store_compressed(values, self.scattered().at(build, first), store_all);
            }
            None => pack.do_if_likely(pack.any(pack.mask), || self.scatter(slots, values), || {}),
        }
    }

    /// The least of the indices, if they are tickets that the very same lanes have just taken.
    fn first_ticket(&self) -> Option<Value<'c>> {
        let Self { pack, record, .. } = *self;
        let mut differing = record.address.terms.iter().filter(|term| !pack.shapes.is_uniform(term.value));
        let (Some(term), None) = (differing.next(), differing.next()) else { return None };
        let is_own = is_ticket(pack, term.value) && term.value.block() == record.members[0].1.block();
        pack.old_values.get(&term.value).copied().filter(|_| is_own && self.index_step() == Some(1))
    }

    /// The first active lane's index, and whether the others follow it.
    fn test_order(&self, to: &Scattered<'c>) -> (Value<'c>, Value<'c>) {
        let Self { pack, build, .. } = *self;
        let places = build.freeze(to.indices);
        let step = self.index_step().expect("`appends` has found a step");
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
        let Self { pack, build, .. } = *self;
        if pack.is_full() {
            build.store(values, start).set_align(1);
            return;
        }
        let length = pack.lanes.min(pack.isa.vector_bytes() / self.record.element_bytes);
        for first in (0..pack.lanes).step_by(length as usize) {
            let [values, mask] = [values, pack.mask].map(|whole| build.pick(whole, first..first + length));
            let ty = values.ty();
            let count = pack.count(mask);
            let compressed = build.intrinsic("experimental.vector.compress", ty, &[values, mask, ty.zero()]);
            store(compressed, start, count);
            start = build.index(self.element, start, count);
        }
    }
}
