//! Reads the lanes' records, and gives one vector for each member.

use cruller_abi::cpu::Isa;

use super::mover::{Mover, RecordSpan};
use super::pieces::Pieces;
use super::window::Window;
use crate::cpu::vectorise::interleaved;
use crate::cpu::vectorise::lanes::for_each_active;
use crate::cpu::vectorise::predict::is_difference;
use crate::cpu::vectorise::scattered::Scattered;
use crate::cpu::vectorise::spill::SpillSlots;
use crate::cpu::vectorise::transpose::{column_for, columns_of_quads, interleave};
use crate::ir::{IntTest, Op, Term, Type, Value, space};

/// Each machine vector of a span costs a shuffle for each member.
const MOST_VECTORS_TO_PICK_FROM: u32 = 6;

pub struct LoadedRecords<'c> {
    /// One vector for each member.
    pub columns: Vec<Value<'c>>,
    /// The records in memory's order, if they may be of use so.
    pub records: Option<Value<'c>>,
}

impl<'c> LoadedRecords<'c> {
    /// Values leave a branch as one list: the columns, and after them the records if `has_records`.
    fn from_list(has_records: bool, mut columns: Vec<Value<'c>>) -> Self {
        let records = if has_records { columns.pop() } else { None };
        Self { columns, records }
    }
}

impl<'c> Mover<'_, 'c> {
    /// For records that are likely to lie in `span`.
    pub fn load(&self, slots: &mut SpillSlots<'c>, span: &RecordSpan<'c>) -> LoadedRecords<'c> {
        let length = self.record.length;
        if span.stride == Some(length) && interleaved::is_short_vector(self.record) {
            let records = self.load_interleaved(slots, span);
            return LoadedRecords { columns: self.columns(records, length), records: Some(records) };
        }
        let lane_by_lane = || self.columns(self.load_lane_by_lane(slots), length.next_power_of_two());
        let is_whole = span.stride == Some(length) && self.record.is_whole();
        let at_once = |masked| {
            let records = is_whole.then(|| self.load_strided(span.start, length, length, masked));
            self.load_span(span, masked).into_iter().chain(records).collect()
        };
        let otherwise = || self.and_records(is_whole, self.load_runs(span, lane_by_lane));
        LoadedRecords::from_list(is_whole, self.span_or_else(span, at_once, otherwise))
    }

    /// The columns, and after them their records if those are wanted.
    fn and_records(&self, are_wanted: bool, mut columns: Vec<Value<'c>>) -> Vec<Value<'c>> {
        columns.extend(are_wanted.then(|| interleave(self.pack, &columns)));
        columns
    }

    /// The records of a short vector, left in memory's order.
    fn load_interleaved(&self, slots: &mut SpillSlots<'c>, span: &RecordSpan<'c>) -> Value<'c> {
        let pack = self.pack;
        let length = self.record.length;
        let words = length * self.record.element_bytes / 4;
        let lane_by_lane = || vec![self.load_lane_by_lane(slots)];
        // AVX2 masks whole words only.
        if pack.isa == Isa::Avx2 && words > 0 && !pack.is_full() {
            let loaded = || self.load_masked(self.build.int_type(32), span.start, words, words);
            let as_elements =
                || vec![self.build.reinterpret(loaded(), self.element.vector(pack.lanes * length))];
            return pack.if_likely(span.holds, as_elements, lane_by_lane)[0];
        }
        let at_once = |masked| vec![self.load_strided(span.start, length, length, masked)];
        self.span_or_else(span, at_once, lane_by_lane)[0]
    }

    /// Runs `whole` where the span can be read, and tells it whether it must keep to the active lanes.
    fn span_or_else(
        &self,
        span: &RecordSpan<'c>,
        whole: impl FnOnce(bool) -> Vec<Value<'c>>,
        otherwise: impl FnOnce() -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let pack = self.pack;
        if pack.is_full() || span.is_flat() {
            return pack.if_likely(span.holds, || whole(false), otherwise);
        }
        let is_contiguous = span.stride == Some(1) && self.record.element_bytes >= 4;
        if span.stride.is_some() && self.has_masked_moves() || is_contiguous && pack.isa == Isa::Avx2 {
            return pack.if_likely(span.holds, || whole(true), otherwise);
        }
        // Whatever lies between the records of two active lanes is part of the same buffer.
        let lane_of =
            |place: Option<&u32>| span.places.iter().position(|each| Some(each) == place).unwrap_or(0);
        let ends_are_active =
            pack.has_lanes(1 << lane_of(span.places.iter().min()) | 1 << lane_of(span.places.iter().max()));
        pack.if_likely(self.build.and(span.holds, ends_are_active), || whole(false), otherwise)
    }

    /// The record's length, with the elements that its alignment says can be read after it.
    fn readable_length(&self) -> u32 {
        let record = self.record;
        let size = record.element_bytes;
        let readable =
            record.members.iter().map(|&(index, load)| index + (load.align().min(16) as u32 / size).max(1));
        readable.max().unwrap_or(record.length)
    }

    fn load_span(&self, span: &RecordSpan<'c>, masked: bool) -> Vec<Value<'c>> {
        let Self { pack, record, .. } = *self;
        let Some(stride) = span.stride else { return self.load_places(span) };
        // Before AVX-512, a shuffle that crosses 16-byte halves costs two. With it, a stride must halve down to 3 or less.
        let shuffles_are_dear = match pack.isa {
            Isa::Avx512 => stride >> stride.trailing_zeros() > 3 || stride > 16,
            _ => stride >= 4,
        };
        if !masked && shuffles_are_dear && self.suits_quads() {
            return self.load_quads(&self.starts(span));
        }
        // A stencil's records overlap. Each stride's worth of one is loaded by itself.
        let mut columns = Vec::new();
        for members in record.members.chunk_by(|a, b| a.0 / stride == b.0 / stride) {
            let first = members[0].0 / stride * stride;
            let start = self.element_at(span.start, first);
            let used = (self.readable_length() - first).min(stride);
            let whole = self.load_strided(start, stride, used, masked);
            for &(index, load) in members {
                let column = column_for(pack, load, whole, stride, index - first);
                columns.push(self.fence_if_sparse(column, stride));
            }
        }
        columns
    }

    /// For a span of any pattern, of the pack or of a part of it.
    fn load_places(&self, span: &RecordSpan<'c>) -> Vec<Value<'c>> {
        let length = span.places.iter().max().unwrap_or(&0) + self.record.length;
        let vectors = (length * self.record.element_bytes).div_ceil(self.pack.isa.vector_bytes());
        if vectors > MOST_VECTORS_TO_PICK_FROM && self.suits_quads() {
            return self.load_quads(&self.starts(span));
        }
        let whole = self.load_elements(span.start, length, length);
        let column =
            |&(index, _): &(u32, _)| self.build.pick(whole, span.places.iter().map(|place| place + index));
        self.record.members.iter().map(column).collect()
    }

    fn starts(&self, span: &RecordSpan<'c>) -> Vec<Value<'c>> {
        span.places.iter().map(|&place| self.element_at(span.start, place)).collect()
    }

    fn suits_quads(&self) -> bool {
        self.record.element_bytes == 4 && self.record.length > 2
    }

    /// LLVM likes to move arithmetic ahead of a transpose, where it would also run on the elements that nobody reads.
    fn fence_if_sparse(&self, column: Value<'c>, stride: u32) -> Value<'c> {
        let has_gaps = self.record.length > 1 && self.record.members.len() < stride as usize;
        if has_gaps && self.element.is_float() { self.build.fence(column) } else { column }
    }

    /// `stride` elements for each lane, of which the first `used` are wanted.
    fn load_strided(&self, start: Value<'c>, stride: u32, used: u32, masked: bool) -> Value<'c> {
        let pack = self.pack;
        let plainly =
            || vec![self.load_elements(start, (pack.lanes - 1) * stride + used, pack.lanes * stride)];
        let by_mask = || vec![self.load_masked(self.element, start, stride, used)];
        let loaded = if !masked {
            plainly()
        } else if stride > 1 && pack.is_steady {
            // Spreading a mask over the records costs more than a test that is predicted.
            pack.if_likely(pack.has_lanes(1 | 1 << (pack.lanes - 1)), plainly, by_mask)
        } else {
            by_mask()
        };
        loaded[0]
    }

    /// Reads exactly `length` elements, as a vector of `padded`. The last load overlaps the one before.
    fn load_elements(&self, start: Value<'c>, length: u32, padded: u32) -> Value<'c> {
        let build = self.build;
        // LLVM forwards a store of a whole pack to a narrower load through a huge integer, which x86 takes apart bit by
        // bit. Only local memory is often read just after it was written.
        let is_local = start.ty().address_space() == Some(space::LOCAL);
        let chunk = if is_local && length == self.pack.lanes {
            length
        } else {
            (self.pack.isa.vector_bytes() / self.record.element_bytes).min(1 << length.ilog2())
        };
        let chunks = (0..length).step_by(chunk as usize).map(|wanted| {
            let at = wanted.min(length - chunk);
            let loaded = build.load(self.element.vector(chunk), self.element_at(start, at)).set_align(1);
            let picks = (wanted - at..).take(chunk as usize).map(|from| (from < chunk).then_some(from));
            build.shuffle(loaded, loaded.ty().poison(), picks)
        });
        let whole = build.concatenate(&chunks.collect::<Vec<_>>());
        build.shuffle(whole, whole.ty().poison(), (0..padded).map(|at| (at < length).then_some(at)))
    }

    fn load_masked(&self, element: Type<'c>, start: Value<'c>, stride: u32, used: u32) -> Value<'c> {
        let ty = element.vector(self.pack.lanes * stride);
        let build = self.build;
        let mask = self.element_mask(stride, used);
        let load = |name, from, mask| {
            vec![build.intrinsic(name, ty, &[from, mask, ty.zero()]).set_argument_align(0, 1)]
        };
        if stride > 1 || element.bits() < 32 || !self.has_masked_moves() || !self.often_precedes_its_buffer()
        {
            return load("masked.load", start, mask)[0];
        }
        // A masked load takes hundreds of cycles if its idle lanes lie on a page that is not mapped. An expanding one
        // starts at the first active lane, and reads on to the last.
        let from_first_active = || {
            let bits = self.pack.bits(mask);
            let ones = bits.ty().int(-1);
            let first = self.pack.first_lane(bits);
            let from_first = build.binary(Op::Shl, ones, build.resize(first, bits.ty().bits(), false));
            let to_last =
                build.binary(Op::LShr, ones, build.intrinsic("ctlz", bits.ty(), &[bits, build.bool(true)]));
            let between = build.reinterpret(build.and(from_first, to_last), mask.ty());
            // The intrinsic takes pointers of the default address space only.
            let from =
                build.reinterpret(build.index(element, start, first), build.pointer_type(space::PRIVATE));
            load("masked.expandload", from, between)
        };
        let is_inside = build.compare(IntTest::UGE, start, self.pack.scalar(self.record.address.root));
        self.pack.if_else(is_inside, || load("masked.load", start, mask), from_first_active)[0]
    }

    /// Whether the address looks back from a lane's own element, in memory so small that packs keep returning to
    /// its start: a local array, or a buffer with no rows.
    fn often_precedes_its_buffer(&self) -> bool {
        let address = &self.record.address;
        let shapes = self.pack.shapes;
        let looks_back = |term: &Term<'c>| term.scale < 0 || is_difference(term.value);
        let is_small = address.root.ty().address_space() == Some(space::LOCAL)
            || address.terms.iter().all(|term| looks_back(term) || !shapes.is_uniform(term.value));
        (address.root.is_parameter() || address.root.is_global_variable())
            && is_small
            && (self.record.offset < 0 || address.terms.iter().any(looks_back))
    }

    /// For records that lie far apart.
    pub fn gather(&self, slots: &mut SpillSlots<'c>) -> LoadedRecords<'c> {
        let Self { pack, build, .. } = *self;
        let from = self.scattered();
        let ways: Vec<_> = Pieces::ways(self).collect();
        let window =
            Window::new(pack, self.record, &from).filter(|window| window.is_table() || ways.is_empty());
        let mut anywhere = || self.load_each_lane(slots, &from);
        let columns = match window {
            _ if ways.is_empty() && self.exchanges_with_neighbours(&from) => self.load_lines(&from, anywhere),
            Some(window) => {
                let as_elements = |words| build.reinterpret(words, self.element.vector(pack.lanes));
                let at_once = || window.load().into_iter().map(as_elements).collect();
                pack.if_else(window.holds, at_once, anywhere)
            }
            None if ways.is_empty() => anywhere(),
            None => return self.load_pieces(&ways, anywhere),
        };
        LoadedRecords { columns, records: None }
    }

    /// Plain loads at constant offsets are quicker than the machine's gather.
    fn load_pieces(
        &self,
        ways: &[Pieces<'_, 'c>],
        otherwise: impl FnOnce() -> Vec<Value<'c>>,
    ) -> LoadedRecords<'c> {
        let in_spans = ways.iter().filter(|way| way.lanes == 1).find_map(|way| Some((way, way.spans()?)));
        let pieces = in_spans.as_ref().map_or(&ways[0], |&(way, _)| way);
        let is_whole = self.record.is_whole();
        let at_once = || {
            let mut columns = match &in_spans {
                Some((_, spans)) => self.load_spans(spans),
                None if pieces.lanes == 1 => self.load_records(pieces.starts().collect()),
                None => self.columns(pieces.load(), self.record.length),
            };
            columns.extend(is_whole.then(|| pieces.load()));
            columns
        };
        let list =
            self.pack.if_else(pieces.guesses_hold(), at_once, || self.and_records(is_whole, otherwise()));
        LoadedRecords::from_list(is_whole, list)
    }

    /// One vector for each member, from one span for each part of the pack.
    fn load_spans(&self, spans: &[RecordSpan<'c>]) -> Vec<Value<'c>> {
        let parts: Vec<_> = spans.iter().map(|span| self.load_places(span)).collect();
        let join = |member: usize| {
            let columns: Vec<_> = parts.iter().map(|part| part[member]).collect();
            self.build.concatenate(&columns)
        };
        (0..self.record.members.len()).map(join).collect()
    }

    fn load_each_lane(&self, slots: &mut SpillSlots<'c>, from: &Scattered<'c>) -> Vec<Value<'c>> {
        let Self { pack, build, .. } = *self;
        if self.record.length == 1 && self.record.element_bytes >= 4 && pack.isa == Isa::Avx512 {
            let ty = self.element.vector(pack.lanes);
            let gathered =
                build.intrinsic("masked.gather", ty, &[from.at(build, from.indices), pack.mask, ty.zero()]);
            return vec![gathered.set_argument_align(0, 1); self.record.members.len()];
        }
        let mut indices = from.indices;
        if !pack.is_full() {
            // Idle lanes read what the first active one does.
            let first = build.extract(indices, pack.first_lane(pack.bits(pack.mask)));
            indices = build.select(pack.mask, indices, pack.splat(first));
        }
        // Taking a lane out of a register costs more than loading it.
        let indices = slots.spill(pack, indices);
        let start_of = |lane: u32| from.at(build, indices.reload(pack, build.i64(lane.into())));
        self.load_records((0..pack.lanes).map(start_of).collect())
    }

    fn load_records(&self, starts: Vec<Value<'c>>) -> Vec<Value<'c>> {
        if self.suits_quads() {
            return self.load_quads(&starts);
        }
        let stride = self.record.length.next_power_of_two();
        let length = if stride <= self.readable_length() { stride } else { self.record.length };
        let records = starts.iter().map(|&start| self.load_elements(start, length, stride));
        self.columns(self.build.concatenate(&records.collect::<Vec<_>>()), stride)
    }

    /// Loads records of words, 16 bytes at a time, straight into the part of a register where they are needed.
    fn load_quads(&self, starts: &[Value<'c>]) -> Vec<Value<'c>> {
        let mut columns = Vec::new();
        for members in self.record.members.chunk_by(|a, b| a.0 / 4 == b.0 / 4) {
            // A last, short quad overlaps the one before.
            let length = self.readable_length().min(4);
            let first = (members[0].0 / 4 * 4).min(self.readable_length() - length);
            let load = |&start| self.load_elements(self.element_at(start, first), length, 4);
            let quads: Vec<_> = starts.iter().map(load).collect();
            let transposed = columns_of_quads(self.build, &quads);
            columns.extend(members.iter().map(|&(index, _)| transposed[(index - first) as usize]));
        }
        columns
    }

    /// Small and slow, for a pack at an edge. Each record is padded to a power of two.
    fn load_lane_by_lane(&self, slots: &mut SpillSlots<'c>) -> Value<'c> {
        let Self { pack, build, .. } = *self;
        let from = self.scattered();
        let length = self.record.length;
        let stride = length.next_power_of_two();
        let indices = slots.spill(pack, from.indices);
        let records = slots.reserve(pack, self.element.vector(pack.lanes * stride));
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
}
