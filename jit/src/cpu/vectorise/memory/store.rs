//! Writes the active lanes' records.

use super::Mover;
use crate::cpu::machine::Isa;
use crate::cpu::vectorise::interleaved;
use crate::cpu::vectorise::lanes::{Spill, for_each_active};
use crate::cpu::vectorise::transpose::interleave;
use crate::ir::{IntTest, Value};

const LINE_BYTES: u64 = 64;

impl<'c> Mover<'_, 'c> {
    pub(super) fn store(&self) {
        let (pack, build, length) = (self.pack, self.build, self.record.length);
        let ty = self.element.vector(pack.lanes);
        let stored: Vec<_> = self.record.members.iter().map(|(_, store)| store.operand(0)).collect();
        let records = interleaved::records_of(pack, &stored).unwrap_or_else(|| {
            interleave(
                pack,
                &stored.iter().map(|&each| build.reinterpret(pack.vector(each), ty)).collect::<Vec<_>>(),
            )
        });
        let lane_by_lane = || self.store_lane_by_lane(records);
        let scatter = || {
            pack.scatters.update(|count| count + 1);
            lane_by_lane()
        };
        let Some(span) = self.span() else { return drop(scatter()) };

        let masked = |stride: u32| {
            let spread = build.shuffle(
                records,
                records.ty().poison(),
                (0..pack.lanes * stride)
                    .map(|at| (at % stride < length).then(|| at / stride * length + at % stride)),
            );
            build
                .intrinsic(
                    "masked.store",
                    build.void_type(),
                    &[spread, span.start, self.element_mask(stride, length)],
                )
                .set_argument_align(1, 1);
            Vec::new()
        };
        let is_dense = (0..pack.lanes).all(|slot| span.places.contains(&(slot * length)));
        let dense = || {
            let lane_in =
                |slot: u32| span.places.iter().position(|&place| place == slot * length).unwrap_or(0) as u32;
            let ordered = build.pick(
                records,
                (0..pack.lanes * length).map(|at| lane_in(at / length) * length + at % length),
            );
            self.store_whole(ordered, span.start)
        };
        let has_masked_stores =
            self.has_masked_moves() || pack.isa == Isa::Avx2 && self.record.element_bytes >= 4;
        match span.stride.filter(|&stride| stride >= length && has_masked_stores) {
            _ if is_dense && pack.is_full() => pack.either(span.holds, dense, lane_by_lane),
            Some(1) if self.has_masked_moves() && !self.is_streamed() => {
                pack.either(span.holds, || masked(1), lane_by_lane)
            }
            Some(stride) if is_dense => pack.either(
                span.holds,
                || pack.either(pack.has_lanes(-1), dense, || masked(stride)),
                lane_by_lane,
            ),
            Some(stride) if self.has_masked_moves() => {
                pack.either(span.holds, || masked(stride), lane_by_lane)
            }
            _ if is_dense => pack.either(build.and(span.holds, pack.has_lanes(-1)), dense, lane_by_lane),
            _ => scatter(),
        };
    }

    fn is_streamed(&self) -> bool {
        self.pack.streamed.contains(&self.record.address.root)
    }

    fn store_whole(&self, elements: Value<'c>, start: Value<'c>) -> Vec<Value<'c>> {
        let (build, bytes) = (self.build, self.pack.lanes * self.record.length * self.record.element_bytes);
        let store = |align| build.store(elements, start).set_align(align);
        let in_line =
            || build.and(build.reinterpret(start, build.int_type(64)), build.i64(LINE_BYTES as i64 - 1));
        let fills_lines = match self.is_streamed() && u64::from(bytes).is_multiple_of(LINE_BYTES) {
            true => build.compare(IntTest::EQ, in_line(), build.i64(0)),
            false => build.bool(false),
        };
        let no_results = |_store| Vec::new();
        self.pack.either(
            fills_lines,
            || no_results(store(LINE_BYTES).mark("nontemporal")),
            || no_results(store(1)),
        )
    }

    fn store_lane_by_lane(&self, records: Value<'c>) -> Vec<Value<'c>> {
        let (pack, build, to, length) = (self.pack, self.build, self.scattered(), self.record.length);
        let (indices, records) = (Spill::of(pack, to.indices), Spill::of(pack, records));
        for_each_active(pack, |lane| {
            let record = build
                .load(self.element.vector(length), records.at(pack, build.scale(lane, length.into())))
                .set_align(1);
            build.store(record, to.at(build, indices.get(pack, lane))).set_align(1);
        });
        Vec::new()
    }
}
