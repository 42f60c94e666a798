//! Stores whose places turn out to follow each other, whichever lanes are active: those taken from an atomic counter,
//! read from a prefix sum, or put together from a quotient and a remainder. The values are pressed together and stored
//! at once.

use super::mover::Mover;
use super::runs::MAX_DEPTH;
use crate::cpu::vectorise::atomics::{is_ticket, ranks};
use crate::cpu::vectorise::spill::Slots;
use crate::ir::{IntTest, Op, Value};

impl<'c> Mover<'_, 'c> {
    /// Whether the record is one word or long, in an array that such a place may index.
    pub fn appends(&self) -> bool {
        let (pack, record) = (self.pack, self.record);
        let may_be_place = |index: Value<'c>| {
            is_ticket(pack, index)
                || !pack.is_full() && self.comes_from(index, |op| op == Op::Load, 1)
                || self.comes_from(index, Op::is_integer_division, MAX_DEPTH)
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

    /// The order is only a guess, and is tested.
    pub fn append(&self, slots: &mut Slots<'c>, values: Value<'c>) {
        let (pack, build, to) = (self.pack, self.build, self.scattered());
        let (places, step) = (build.freeze(to.indices), self.index_step().expect("it appends"));
        let firsts = build.sub(places, build.scale(ranks(pack, places), step));
        let first = build.extract(firsts, pack.first_lane(pack.bits(pack.mask)));
        let follows = build.compare(IntTest::EQ, firsts, pack.splat(first));
        let has_not_wrapped =
            build.compare(if to.signed { IntTest::SGE } else { IntTest::UGE }, places, pack.splat(first));
        let strays = build.and(pack.mask, build.not(build.and(follows, has_not_wrapped)));
        let at_once = || match pack.is_full() {
            true => _ = build.store(values, to.at(build, first)).set_align(1),
            false => self.store_compressed(values, to.at(build, first)),
        };
        pack.do_either(build.not(pack.any(strays)), at_once, || self.scatter(slots, values));
    }

    /// One machine vector at a time. LLVM 22 would split a longer one through the stack, and lose some of its lanes.
    fn store_compressed(&self, values: Value<'c>, mut start: Value<'c>) {
        let (pack, build) = (self.pack, self.build);
        let length = pack.lanes.min(pack.isa.vector_bytes() / self.record.element_bytes);
        for first in (0..pack.lanes).step_by(length as usize) {
            let [values, mask] = [values, pack.mask].map(|whole| build.pick(whole, first..first + length));
            let (ty, count) = (values.ty(), pack.count(mask));
            let compressed = build.intrinsic("experimental.vector.compress", ty, &[values, mask, ty.zero()]);
            let filled =
                build.compare(IntTest::ULT, count.ty().ints(0..length.into()), build.splat(count, length));
            self.store_masked(compressed, start, filled);
            start = build.index(self.element, start, count);
        }
    }
}
