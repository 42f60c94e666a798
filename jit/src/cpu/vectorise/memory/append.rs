//! Stores to the places that the lanes took from an atomic counter. Those follow each other, whichever lanes are
//! active, so the values are pressed together and stored at once.

use super::mover::Mover;
use crate::cpu::vectorise::atomics::{is_ticket, ranks};
use crate::cpu::vectorise::spill::Slots;
use crate::ir::{IntTest, Value};

impl<'c> Mover<'_, 'c> {
    /// Whether the record is one word or long, in an array that such a place indexes.
    pub fn appends(&self) -> bool {
        let (pack, record) = (self.pack, self.record);
        let differing: Vec<_> =
            record.address.terms.iter().filter(|term| !pack.shapes.is_uniform(term.value)).collect();
        self.has_masked_moves()
            && record.length == 1
            && record.element_bytes >= 4
            && self.scattered().step() == Some(record.element_bytes.into())
            && matches!(differing[..], [term] if is_ticket(pack, term.value))
    }

    /// Some lanes may have left since they took their places, so the order is tested.
    pub fn append(&self, slots: &mut Slots<'c>, values: Value<'c>) {
        let (pack, build, to) = (self.pack, self.build, self.scattered());
        let places = build.freeze(to.indices);
        let firsts = build.sub(places, ranks(pack, places));
        let first = build.lane(firsts, 0);
        let follows = build.compare(IntTest::EQ, firsts, pack.splat(first));
        let has_not_wrapped =
            build.compare(if to.signed { IntTest::SGE } else { IntTest::UGE }, places, pack.splat(first));
        let strays = build.and(pack.mask, build.not(build.and(follows, has_not_wrapped)));
        let at_once = || self.store_compressed(values, to.at(build, first));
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
