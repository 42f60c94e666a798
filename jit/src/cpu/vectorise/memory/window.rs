//! Loads scattered records at once, where they turn out to lie within two vectors of memory.
//!
//! A kernel that scales or samples an image computes its addresses from floats or tables, so nothing can be
//! known of them. But neighbouring work-items mostly read neighbouring pixels, in order. One test finds that
//! out, and permutes then do the work of a load for each lane. A small table needs no test, as all of it
//! fits a few vectors.

use cruller_abi::cpu::Isa;

use super::mover::MAX_DEPTH;
use crate::cpu::vectorise::pack::Pack;
use crate::cpu::vectorise::records::Record;
use crate::cpu::vectorise::scattered::Scattered;
use crate::ir::{Builder, IntTest, Op, Term, Value};

pub const LANES: u32 = 16;
/// What one permute picks from.
pub const PAIR_BYTES: u32 = 128;
const MAX_TABLE_BYTES: u32 = 512;
const MAX_RECORD_BYTES: u32 = 16;

pub struct Window<'a, 'c> {
    pack: &'a Pack<'a, 'c>,
    record: &'a Record<'c>,
    start: Value<'c>,
    /// The bytes that may be read, and the most that this can be.
    size: Value<'c>,
    capacity: u32,
    /// The bytes from `start` to each lane's record.
    offsets: Value<'c>,
    is_whole_words: bool,
    /// Whether every active lane's record lies in the window.
    pub holds: Value<'c>,
}

impl<'a, 'c> Window<'a, 'c> {
    pub fn new(pack: &'a Pack<'a, 'c>, record: &'a Record<'c>, from: &Scattered<'c>) -> Option<Self> {
        let is_small = record.element_bytes <= 4 && record.length * record.element_bytes <= MAX_RECORD_BYTES;
        let step = from.step().filter(|_| pack.isa == Isa::Avx512 && pack.lanes == LANES && is_small)?;
        Self::on_table(pack, record, from).or_else(|| Self::between_ends(pack, record, from, step))
    }

    /// Whether the window is all of a table, and so needs no test.
    pub fn is_table(&self) -> bool {
        self.holds.as_int().is_some()
    }

    fn on_table(pack: &'a Pack<'a, 'c>, record: &'a Record<'c>, from: &Scattered<'c>) -> Option<Self> {
        let build = &pack.build;
        let table = Some(record.address.root).filter(|root| root.is_global_variable())?;
        let size = build.function().layout().size(table.held_type());
        let size = u32::try_from(size).ok().filter(|size| (1..=MAX_TABLE_BYTES).contains(size))?;
        let start = build.resize(build.reinterpret(table, build.int_type(64)), 32, false);
        let offsets = build.sub(from.low_words(pack), pack.splat(start));
        let is_whole_words =
            record.address.terms.iter().all(|term| term.scale % 4 == 0) && record.offset % 4 == 0;
        let capacity = size.next_multiple_of(PAIR_BYTES);
        let size = build.i32(size.into());
        Some(Self {
            pack,
            record,
            start: table,
            size,
            capacity,
            offsets,
            is_whole_words,
            holds: build.bool(true),
        })
    }

    /// From the first lane's record to the last's, either way round. It holds only for a full pack.
    fn between_ends(
        pack: &'a Pack<'a, 'c>,
        record: &'a Record<'c>,
        from: &Scattered<'c>,
        step: i64,
    ) -> Option<Self> {
        let build = &pack.build;
        let bytes = i64::from(record.length * record.element_bytes);
        // A mask that tests a position computed from floats, as against the end of a sound, is mostly full too.
        let is_sampled = |term: &Term<'c>| {
            pack.shapes.comes_from(term.value, |op| matches!(op, Op::FpToSi | Op::FpToUi), MAX_DEPTH)
        };
        let is_often_full = pack.is_steady || record.address.terms.iter().any(is_sampled);
        if !is_often_full || !(1..=8).contains(&step) {
            return None;
        }
        let indices = build.resize(build.freeze(from.indices), from.indices.ty().bits().max(32), from.signed);
        let ends = [0, LANES - 1].map(|lane| build.lane(indices, lane));
        let extrema = if from.signed { ["smin", "smax"] } else { ["umin", "umax"] };
        let [least, greatest] = extrema.map(|name| build.intrinsic(name, ends[0].ty(), &ends));
        let distances = build.sub(indices, pack.splat(least));
        let span = build.sub(greatest, least);
        let between =
            pack.bits(build.and(pack.mask, build.compare(IntTest::ULE, distances, pack.splat(span))));
        let is_close =
            build.compare(IntTest::ULE, span, span.ty().int((i64::from(PAIR_BYTES) - bytes) / step));
        let [offsets, last] =
            [distances, span].map(|steps| build.scale(build.resize(steps, 32, false), step));
        Some(Self {
            pack,
            record,
            start: from.at(build, least),
            size: build.add(last, build.i32(bytes)),
            capacity: PAIR_BYTES,
            offsets,
            is_whole_words: step % 4 == 0,
            holds: build.and(is_close, build.compare(IntTest::EQ, between, between.ty().int(-1))),
        })
    }

    /// One vector of integers for each member.
    pub fn load(&self) -> Vec<Value<'c>> {
        let build = &self.pack.build;
        let words = self.offsets.ty();
        let window = self.load_words();
        let first_words = build.binary(Op::LShr, build.freeze(self.offsets), words.int(2));
        let aligned = |number: u32| self.pick_words(window, build.add(first_words, words.int(number.into())));
        let word = |number| {
            if self.is_whole_words {
                return aligned(number);
            }
            // A funnel shift takes its count modulo 32.
            build.intrinsic(
                "fshr",
                words,
                &[aligned(number + 1), aligned(number), build.scale(self.offsets, 8)],
            )
        };
        let member = |&(index, _): &(u32, _)| {
            let at = index * self.record.element_bytes;
            let shifted = build.binary(Op::LShr, word(at / 4), words.int((at % 4 * 8).into()));
            build.resize(shifted, 8 * self.record.element_bytes, false)
        };
        self.record.members.iter().map(member).collect()
    }

    /// The whole window, with zeros after the bytes that may be read.
    fn load_words(&self) -> Value<'c> {
        let build = &self.pack.build;
        let bytes = build.int_type(8).vector(self.capacity);
        let position = build.int_type(if self.capacity < 256 { 8 } else { 16 });
        let size = build.splat(build.resize(self.size, position.bits(), false), self.capacity);
        let wanted = build.compare(IntTest::ULT, position.ints(0..self.capacity.into()), size);
        let window = build
            .intrinsic("masked.load", bytes, &[self.start, wanted, bytes.zero()])
            .set_argument_align(0, 1);
        // Padding between the records may be poison, which must not spread through a word.
        build.reinterpret(build.freeze(window), self.offsets.ty().element().vector(self.capacity / 4))
    }

    /// For each lane, the word of `window` that `picks` names. It takes one permute for each pair of machine vectors.
    fn pick_words(&self, window: Value<'c>, picks: Value<'c>) -> Value<'c> {
        let build = &self.pack.build;
        let mut picked = permute(build, window, 0, picks);
        for first in (2 * LANES..self.capacity / 4).step_by(2 * LANES as usize) {
            let is_further_on = build.compare(IntTest::UGE, picks, picks.ty().int(first.into()));
            picked = build.select(is_further_on, permute(build, window, first, picks), picked);
        }
        picked
    }
}

/// Picks from the two machine vectors of `words` that start at `first`, by the low five bits of each of `picks`.
pub fn permute<'c>(build: &Builder<'c>, words: Value<'c>, first: u32, picks: Value<'c>) -> Value<'c> {
    let [low, high] = [first, first + LANES].map(|first| build.pick(words, first..first + LANES));
    build.intrinsic("x86.avx512.vpermi2var.d.512", picks.ty(), &[low, picks, high])
}
