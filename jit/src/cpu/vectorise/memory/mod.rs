//! Loads and stores a record for each lane.
//!
//! Where the lanes' records lie close together, whole vectors are moved and shuffled. Otherwise each lane
//! moves its own record in one piece. No byte that an active lane does not write is ever written, and
//! nothing is read outside the span of what the active lanes read.

use super::interleaved;
use super::lanes::{Spill, for_each_active};
use super::pack::Pack;
use super::predict::{self, Guess};
use super::records::Record;
use super::scattered::Scattered;
use super::transpose::{column_for, columns_of_quads, interleave};
use super::window::Window;
use crate::cpu::machine::Isa;
use crate::ir::{Builder, IntTest, Op, Type, Value};

const LINE_BYTES: u64 = 64;

pub fn emit<'c>(pack: &mut Pack<'_, 'c>, record: &Record<'c>) {
    let mover = Mover { pack, build: &pack.build, record, element: element_type(pack, record) };
    if record.members[0].1.op() == Op::Store {
        return mover.store();
    }
    let (columns, records) = mover.load();
    if let Some(records) = records {
        interleaved::define_loaded(pack, record, records);
    }
    for (loaded, &(_, load)) in columns.into_iter().zip(&record.members) {
        let loaded = pack.build.reinterpret(loaded, pack.widened(load.ty()));
        pack.define(load, loaded);
    }
}

/// Floats stay floats, which spares x86 moves between its two domains.
fn element_type<'c>(pack: &Pack<'_, 'c>, record: &Record<'c>) -> Type<'c> {
    let ty = record.members[0].1.accessed_type();
    if ty.is_float() && record.element_bytes >= 4 {
        ty
    } else {
        pack.build.int_type(8 * record.element_bytes)
    }
}

struct Mover<'a, 'c> {
    pack: &'a Pack<'a, 'c>,
    build: &'a Builder<'c>,
    record: &'a Record<'c>,
    element: Type<'c>,
}

/// Where each lane's record lies, counted in elements from `start`.
struct Span<'c> {
    start: Value<'c>,
    places: Vec<u32>,
    /// Set if the places are 0, `stride`, 2 `stride` and so on.
    stride: Option<u32>,
    holds: Value<'c>,
}

impl<'c> Mover<'_, 'c> {
    fn has_masked_moves(&self) -> bool {
        self.pack.isa == Isa::Avx512
    }

    /// The lanes' records as one span of memory, if they are likely to be close enough for that to pay.
    fn span(&self) -> Option<Span<'c>> {
        let guess: Guess<'c> = predict::address(self.pack, &self.record.address)?;
        let (size, lowest) = (i64::from(self.record.element_bytes), guess.lowest());
        let worth_per_lane =
            (2 * size * i64::from(self.record.length)).max((self.pack.isa.vector_bytes() / 2).into());
        let is_close = guess.highest() - lowest < worth_per_lane * i64::from(self.pack.lanes);
        (is_close && guess.offsets.iter().all(|offset| (offset - lowest) % size == 0)).then(|| Span {
            start: self.build.offset_by(guess.base, self.record.offset + lowest),
            places: guess.offsets.iter().map(|offset| ((offset - lowest) / size) as u32).collect(),
            stride: guess.stride().filter(|&stride| stride > 0).map(|stride| (stride / size) as u32),
            holds: guess.holds,
        })
    }

    fn scattered(&self) -> Scattered<'c> {
        Scattered::new(self.pack, &self.record.address, self.record.offset)
    }

    /// One vector for each member, and the records themselves if they can stay interleaved.
    fn load(&self) -> (Vec<Value<'c>>, Option<Value<'c>>) {
        let Some(span) = self.span() else { return (self.load_scattered(), None) };
        let length = self.record.length;
        if span.stride == Some(length) && interleaved::suits(self.record) {
            let records = self.load_interleaved(&span);
            return (self.columns(records, length), Some(records));
        }
        let lane_by_lane = || self.columns(self.load_lane_by_lane(), length.next_power_of_two());
        (self.span_or_else(&span, |masked| self.load_span(&span, masked), lane_by_lane), None)
    }

    fn load_interleaved(&self, span: &Span<'c>) -> Value<'c> {
        let (pack, length) = (self.pack, self.record.length);
        let (words, lane_by_lane) =
            (length * self.record.element_bytes / 4, || vec![self.load_lane_by_lane()]);
        // AVX2 masks whole words only.
        if pack.isa == Isa::Avx2 && words > 0 && !pack.is_full() {
            let loaded = || self.load_masked(self.build.int_type(32), span.start, words, words);
            let as_elements =
                || vec![self.build.reinterpret(loaded(), self.element.vector(pack.lanes * length))];
            return pack.either(span.holds, as_elements, lane_by_lane)[0];
        }
        self.span_or_else(
            span,
            |masked| vec![self.load_strided(span.start, length, length, masked)],
            lane_by_lane,
        )[0]
    }

    /// Runs `whole` where the span can be read, and tells it whether it must keep to the active lanes.
    fn span_or_else(
        &self,
        span: &Span<'c>,
        whole: impl FnOnce(bool) -> Vec<Value<'c>>,
        lane_by_lane: impl FnOnce() -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let pack = self.pack;
        if pack.is_full() {
            return pack.either(span.holds, || whole(false), lane_by_lane);
        }
        let is_contiguous = span.stride == Some(1) && self.record.element_bytes >= 4;
        if span.stride.is_some() && self.has_masked_moves() || is_contiguous && pack.isa == Isa::Avx2 {
            return pack.either(span.holds, || whole(true), lane_by_lane);
        }
        // Whatever lies between the records of two active lanes is part of the same buffer.
        let lane_of =
            |place: Option<&u32>| span.places.iter().position(|each| Some(each) == place).unwrap_or(0);
        let ends_are_active =
            pack.has_lanes(1 << lane_of(span.places.iter().min()) | 1 << lane_of(span.places.iter().max()));
        pack.either(self.build.and(span.holds, ends_are_active), || whole(false), lane_by_lane)
    }

    /// The record's length, with the elements that its alignment says can be read after it.
    fn readable_length(&self) -> u32 {
        let (record, size) = (self.record, self.record.element_bytes);
        let readable =
            record.members.iter().map(|&(index, load)| index + (load.align().min(16) as u32 / size).max(1));
        readable.max().unwrap_or(record.length)
    }

    fn load_span(&self, span: &Span<'c>, masked: bool) -> Vec<Value<'c>> {
        let (pack, build, members) = (self.pack, self.build, &self.record.members);
        let Some(stride) = span.stride else {
            let length = span.places.iter().max().unwrap_or(&0) + self.record.length;
            let whole = self.load_elements(span.start, length, length);
            return members
                .iter()
                .map(|&(index, _)| build.pick(whole, span.places.iter().map(|place| place + index)))
                .collect();
        };
        // Before AVX-512, a shuffle that crosses 16-byte halves costs two.
        if !masked
            && pack.isa != Isa::Avx512
            && self.record.element_bytes == 4
            && stride >= 4
            && self.record.length > 2
        {
            let start = |lane: u32| build.index(self.element, span.start, build.i64((lane * stride).into()));
            return self.load_quads(&(0..pack.lanes).map(start).collect::<Vec<_>>());
        }
        // A stencil's records overlap. Each stride's worth of one is loaded by itself.
        let windows = members.chunk_by(|a, b| a.0 / stride == b.0 / stride);
        let columns = windows.flat_map(|window| {
            let first = window[0].0 / stride * stride;
            let (start, used) = (
                build.index(self.element, span.start, build.i64(first.into())),
                (self.readable_length() - first).min(stride),
            );
            let whole = self.load_strided(start, stride, used, masked);
            window.iter().map(move |&(index, load)| column_for(pack, load, whole, stride, index - first))
        });
        columns.collect()
    }

    /// `stride` elements for each lane, of which the first `used` are wanted.
    fn load_strided(&self, start: Value<'c>, stride: u32, used: u32, masked: bool) -> Value<'c> {
        match masked {
            true => self.load_masked(self.element, start, stride, used),
            false => {
                self.load_elements(start, (self.pack.lanes - 1) * stride + used, self.pack.lanes * stride)
            }
        }
    }

    /// Reads exactly `length` elements, as a vector of `padded`. The last load overlaps the one before.
    fn load_elements(&self, start: Value<'c>, length: u32, padded: u32) -> Value<'c> {
        let build = self.build;
        let chunk = (self.pack.isa.vector_bytes() / self.record.element_bytes).min(1 << length.ilog2());
        let chunks = (0..length).step_by(chunk as usize).map(|wanted| {
            let at = wanted.min(length - chunk);
            let loaded = build
                .load(self.element.vector(chunk), build.index(self.element, start, build.i64(at.into())))
                .set_align(1);
            build.shuffle(
                loaded,
                loaded.ty().poison(),
                (wanted - at..).take(chunk as usize).map(|from| (from < chunk).then_some(from)),
            )
        });
        let whole = build.concatenate(&chunks.collect::<Vec<_>>());
        build.shuffle(whole, whole.ty().poison(), (0..padded).map(|at| (at < length).then_some(at)))
    }

    /// The mask for the first `used` elements of each active lane's `stride`.
    fn element_mask(&self, stride: u32, used: u32) -> Value<'c> {
        let (mask, lanes) = (self.pack.mask, self.pack.lanes);
        self.build.shuffle(
            mask,
            mask.ty().zero(),
            (0..lanes * stride).map(|at| Some(if at % stride < used { at / stride } else { lanes })),
        )
    }

    fn load_masked(&self, element: Type<'c>, start: Value<'c>, stride: u32, used: u32) -> Value<'c> {
        let ty = element.vector(self.pack.lanes * stride);
        let loaded =
            self.build.intrinsic("masked.load", ty, &[start, self.element_mask(stride, used), ty.zero()]);
        // LLVM 22 would fold the load into a later select on the same mask, past any store between them.
        self.build.freeze(loaded.set_argument_align(0, 1))
    }

    /// For addresses that follow no pattern.
    fn load_scattered(&self) -> Vec<Value<'c>> {
        let (pack, from) = (self.pack, self.scattered());
        pack.gathers.update(|count| count + 1);
        let Some(window) = Window::new(pack, self.record, &from) else { return self.load_each_lane(&from) };
        let as_elements = |words| self.build.reinterpret(words, self.element.vector(pack.lanes));
        pack.one_of(
            window.holds,
            None,
            || window.load().into_iter().map(as_elements).collect(),
            || self.load_each_lane(&from),
        )
    }

    fn load_each_lane(&self, from: &Scattered<'c>) -> Vec<Value<'c>> {
        let (pack, build) = (self.pack, self.build);
        if self.record.length == 1 && self.record.element_bytes >= 4 && pack.isa == Isa::Avx512 {
            let ty = self.element.vector(pack.lanes);
            let gathered =
                build.intrinsic("masked.gather", ty, &[from.at(build, from.indices), pack.mask, ty.zero()]);
            return vec![gathered.set_argument_align(0, 1); self.record.members.len()];
        }
        let mut indices = from.indices;
        if !pack.is_full() {
            // Idle lanes read what the first active one does.
            let bits = pack.bits(pack.mask);
            let first = build.extract(indices, build.intrinsic("cttz", bits.ty(), &[bits, build.bool(true)]));
            indices = build.select(pack.mask, indices, pack.splat(first));
        }
        // Taking a lane out of a register costs more than loading it.
        let indices = Spill::of(pack, indices);
        let starts: Vec<_> = (0..pack.lanes).map(|lane| from.at(build, indices.reload(pack, lane))).collect();
        if self.record.element_bytes == 4 && self.record.length > 2 {
            return self.load_quads(&starts);
        }
        let stride = self.record.length.next_power_of_two();
        let length = if stride <= self.readable_length() { stride } else { self.record.length };
        let records = starts.iter().map(|&start| self.load_elements(start, length, stride));
        self.columns(build.concatenate(&records.collect::<Vec<_>>()), stride)
    }

    /// Loads records of words, 16 bytes at a time, straight into the part of a register where they are needed.
    fn load_quads(&self, starts: &[Value<'c>]) -> Vec<Value<'c>> {
        let quads = self.record.members.chunk_by(|a, b| a.0 / 4 == b.0 / 4).flat_map(|members| {
            // A last, short quad overlaps the one before.
            let length = self.readable_length().min(4);
            let first = (members[0].0 / 4 * 4).min(self.readable_length() - length);
            let load = |&start| {
                self.load_elements(
                    self.build.index(self.element, start, self.build.i64(first.into())),
                    length,
                    4,
                )
            };
            let columns = columns_of_quads(self.pack, &starts.iter().map(load).collect::<Vec<_>>());
            members.iter().map(move |&(index, _)| columns[(index - first) as usize])
        });
        quads.collect()
    }

    /// Small and slow, for a pack at an edge. Each record is padded to a power of two.
    fn load_lane_by_lane(&self) -> Value<'c> {
        let (pack, build, from, length) = (self.pack, self.build, self.scattered(), self.record.length);
        let stride = length.next_power_of_two();
        let (indices, records) =
            (Spill::of(pack, from.indices), Spill::empty(pack, self.element.vector(pack.lanes * stride)));
        for_each_active(pack, |lane| {
            let record =
                build.load(self.element.vector(length), from.at(build, indices.get(pack, lane))).set_align(1);
            build.store(record, records.at(pack, build.scale(lane, stride.into()))).set_align(1);
        });
        records.whole(pack)
    }

    fn columns(&self, records: Value<'c>, stride: u32) -> Vec<Value<'c>> {
        self.record
            .members
            .iter()
            .map(|&(index, load)| column_for(self.pack, load, records, stride, index))
            .collect()
    }

    fn store(&self) {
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
