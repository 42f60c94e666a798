//! Loads words of local memory that work-items exchange with near neighbours, as in a butterfly or a sorting network.
//!
//! The lanes of a machine vector then read from one aligned pair of cache lines, in some order. A test finds that out,
//! and a permute does the work of the gather. The pair may reach past the array, but never past its page, and all that
//! lies there is the thread's own scratch memory.

use cruller_abi::cpu::Isa;

use super::mover::Mover;

use super::window::{LANES, PAIR_BYTES, permute};
use crate::cpu::vectorise::scattered::Scattered;
use crate::ir::{IntTest, Op, Value, space};

impl<'c> Mover<'_, 'c> {
    pub fn exchanges_with_neighbours(&self, from: &Scattered<'c>) -> bool {
        let Self { pack, record, .. } = *self;
        pack.isa == Isa::Avx512
            && pack.is_steady
            && pack.lanes >= LANES
            && (record.length, record.element_bytes) == (1, 4)
            && record.address.root.ty().address_space() == Some(space::LOCAL)
            && from.step().is_some()
            && self.address_involves(|op| matches!(op, Op::Xor | Op::And))
            && !self.address_involves(|op| op == Op::Load)
    }

    /// One vector for each member. If a lane is idle or lies further away, those come from `otherwise`.
    pub fn load_lines(
        &self,
        from: &Scattered<'c>,
        otherwise: impl FnOnce() -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let Self { pack, build, .. } = *self;
        // Local memory is far smaller than 4 GiB, so the low words tell all addresses apart.
        let addresses = build.freeze(from.low_words(pack));
        let words = addresses.ty();
        let within_pair = i64::from(PAIR_BYTES) - 1;
        // The first lane of each machine vector, its leader, says which pair of lines that vector reads.
        let leaders = build.pick(addresses, (0..pack.lanes).map(|lane| lane / LANES * LANES));
        let places = build.binary(Op::Xor, addresses, build.and(leaders, words.int(!within_pair)));
        let strays = build.compare(IntTest::NE, build.and(places, words.int(!within_pair | 3)), words.zero());
        let part = |first: u32| {
            let leader = from.at(build, build.lane(from.indices, first));
            let pair = build.intrinsic("ptrmask", leader.ty(), &[leader, build.i64(!within_pair)]);
            let pair = build.freeze(build.load(words.element().vector(2 * LANES), pair).set_align(1));
            let picks = build.pick(build.binary(Op::LShr, places, words.int(2)), first..first + LANES);
            permute(build, pair, 0, picks)
        };
        let at_once = || {
            let parts: Vec<_> = (0..pack.lanes).step_by(LANES as usize).map(part).collect();
            let column = build.reinterpret(build.concatenate(&parts), self.element.vector(pack.lanes));
            vec![column; self.record.members.len()]
        };
        let all_are_near = build.not(pack.any(build.or(strays, build.not(pack.mask))));
        pack.if_else(all_are_near, at_once, otherwise)
    }
}
