//! Writes the active lanes' records.

use cruller_abi::cpu::Isa;

use super::mover::{Mover, RecordSpan};
use crate::cpu::vectorise::interleaved::ShortVectors;
use crate::cpu::vectorise::lanes::for_each_active;
use crate::cpu::vectorise::spill::SpillSlots;
use crate::cpu::vectorise::transpose::interleave;
use crate::ir::{IntTest, Value, space};

const LINE_BYTES: u32 = 64;

impl<'c> Mover<'_, 'c> {
    /// What the record's stores write: lane 0's elements, then lane 1's, and so on.
    pub fn stored_records(&self, short_vectors: &ShortVectors<'c>) -> Value<'c> {
        let stored: Vec<_> = self.record.members.iter().map(|(_, store)| store.operand(0)).collect();
        short_vectors.records_of(&stored).unwrap_or_else(|| {
            let ty = self.element.vector(self.pack.lanes);
            let columns = stored.iter().map(|&each| self.build.reinterpret(self.pack.vector(each), ty));
            interleave(self.pack, &columns.collect::<Vec<_>>())
        })
    }

    /// Stores each active lane's record by itself, which is right for any addresses.
    pub fn scatter(&self, slots: &mut SpillSlots<'c>, records: Value<'c>) {
        for_each_active(self.pack, self.store_of_lane(slots, records, false));
    }

    /// As [`Self::scatter`], but with no loop for a full pack.
    pub fn scatter_unrolled(&self, slots: &mut SpillSlots<'c>, records: Value<'c>) {
        let pack = self.pack;
        let store = self.store_of_lane(slots, records, true);
        let unrolled = || {
            for lane in 0..pack.lanes {
                store(self.build.i64(lane.into()));
            }
        };
        if pack.is_full() {
            unrolled();
        } else {
            pack.do_if_likely(pack.has_lanes(-1), unrolled, || for_each_active(pack, &store));
        }
    }

    /// Spills the records and their addresses, and gives what emits one lane's store. Its loads must be volatile for a
    /// constant lane, or LLVM would turn them into extractions, which cost more.
    fn store_of_lane(
        &self,
        slots: &mut SpillSlots<'c>,
        records: Value<'c>,
        is_volatile: bool,
    ) -> impl Fn(Value<'c>) + use<'_, 'c> {
        let Self { pack, build, element, .. } = *self;
        let length = self.record.length;
        let to = self.scattered();
        let [indices, records] = [to.indices, records].map(|vector| slots.spill(pack, vector));
        move |lane| {
            let from = records.at(pack, build.scale(lane, length.into()));
            let record = build.load(element.vector(length), from).set_align(1).set_volatile(is_volatile);
            let index = if is_volatile { indices.reload(pack, lane) } else { indices.get(pack, lane) };
            build.store(record, to.at(build, index)).set_align(1);
        }
    }

    pub fn store_masked(&self, elements: Value<'c>, start: Value<'c>, mask: Value<'c>) {
        let build = self.build;
        build.intrinsic("masked.store", build.void_type(), &[elements, start, mask]).set_argument_align(1, 1);
    }
}

/// How a span is written. A plain store needs records with no gaps between them, and every lane active.
#[derive(Clone, Copy)]
enum Method {
    /// Every lane is known to be active.
    Plain,
    /// If some lane turns out to be idle, the records are scattered.
    PlainIfFull,
    PlainIfFullElseMasked {
        stride: u32,
    },
    Masked {
        stride: u32,
    },
}

/// A store of all the lanes' records at once, for when the guess of their span holds.
pub struct SpanStore<'a, 'c> {
    mover: &'a Mover<'a, 'c>,
    span: RecordSpan<'c>,
    records: Value<'c>,
    is_streamed: bool,
    method: Method,
}

impl<'a, 'c> SpanStore<'a, 'c> {
    /// `None` if the machine has no store that leaves the span's other bytes alone.
    pub fn choose(
        mover: &'a Mover<'a, 'c>,
        span: RecordSpan<'c>,
        records: Value<'c>,
        is_streamed: bool,
    ) -> Option<Self> {
        let Mover { pack, record, .. } = *mover;
        let is_dense = (0..pack.lanes).all(|slot| span.places.contains(&(slot * record.length)));
        // AVX2 masks whole words only, and slowly, so there a masked store serves only a pack that is not full.
        let masks_cheaply = mover.has_masked_moves();
        let can_mask = masks_cheaply || pack.isa == Isa::Avx2 && record.element_bytes >= 4;
        let is_local = record.address.root.ty().address_space() == Some(space::LOCAL);
        let method = match span.stride.filter(|&stride| stride >= record.length && can_mask) {
            _ if is_dense && pack.is_full() => Method::Plain,
            // Only a plain store can bypass the cache, or be forwarded to the loads that follow in local memory.
            Some(1) if masks_cheaply && !is_streamed && !is_local => Method::Masked { stride: 1 },
            Some(stride) if is_dense => Method::PlainIfFullElseMasked { stride },
            Some(stride) if masks_cheaply => Method::Masked { stride },
            _ if is_dense => Method::PlainIfFull,
            _ => return None,
        };
        Some(Self { mover, span, records, is_streamed, method })
    }

    pub fn emit(&self, slots: &mut SpillSlots<'c>) {
        let pack = self.mover.pack;
        let applies = match self.method {
            Method::PlainIfFull => pack.build.and(self.span.holds, pack.has_lanes(-1)),
            _ => self.span.holds,
        };
        let at_once = || match self.method {
            Method::Plain | Method::PlainIfFull => self.plain(),
            Method::PlainIfFullElseMasked { stride } => {
                pack.do_if_likely(pack.has_lanes(-1), || self.plain(), || self.masked(stride))
            }
            Method::Masked { stride } => self.masked(stride),
        };
        pack.do_if_likely(applies, at_once, || self.mover.scatter(slots, self.records));
    }

    fn plain(&self) {
        let Mover { pack, build, record, .. } = *self.mover;
        let start = self.span.start;
        let elements = self.in_memory_order();
        let store = || {
            build.store(elements, start).set_align(1);
        };
        let stream = || {
            build.store(elements, start).set_align(LINE_BYTES.into()).mark("nontemporal");
        };
        let bytes = pack.lanes * record.length * record.element_bytes;
        if !self.is_streamed || !bytes.is_multiple_of(LINE_BYTES) {
            store();
            return;
        }
        // Bypassing the cache pays only for whole lines.
        let address = build.reinterpret(start, build.int_type(64));
        let within_line = build.and(address, build.i64((LINE_BYTES - 1).into()));
        let starts_a_line = build.compare(IntTest::EQ, within_line, build.i64(0));
        pack.do_if_likely(starts_a_line, stream, store);
    }

    /// The records of a dense span, whose lanes may lie in any order.
    fn in_memory_order(&self) -> Value<'c> {
        let pack = self.mover.pack;
        let length = self.mover.record.length;
        let lane_in = |slot: u32| {
            let lane = self.span.places.iter().position(|&place| place == slot * length);
            lane.expect("a dense span has a lane in each slot") as u32
        };
        pack.build.pick(
            self.records,
            (0..pack.lanes * length).map(|at| lane_in(at / length) * length + at % length),
        )
    }

    /// Spreads the records to `stride` elements each, and masks out the gaps and the idle lanes.
    fn masked(&self, stride: u32) {
        let Mover { pack, build, record, .. } = *self.mover;
        let source =
            |at: u32| (at % stride < record.length).then(|| at / stride * record.length + at % stride);
        let spread =
            build.shuffle(self.records, self.records.ty().poison(), (0..pack.lanes * stride).map(source));
        self.mover.store_masked(spread, self.span.start, self.mover.element_mask(stride, record.length));
    }
}
