//! What loads and stores have in common: the record's element type, and where the lanes' records lie.

use std::ops::Range;

use cruller_abi::cpu::Isa;

use crate::cpu::vectorise::pack::Pack;
use crate::cpu::vectorise::predict::{self, Guess};
use crate::cpu::vectorise::records::Record;
use crate::cpu::vectorise::scattered::Scattered;
use crate::ir::{Builder, Op, Type, Value};

/// How far back the terms of an address are followed in search of an operation.
pub const MAX_DEPTH: u32 = 6;

/// Floats stay floats, which spares x86 moves between its two domains.
fn element_type<'c>(pack: &Pack<'_, 'c>, record: &Record<'c>) -> Type<'c> {
    let ty = record.members[0].1.accessed_type();
    if ty.is_float() && record.element_bytes >= 4 {
        ty
    } else {
        pack.build.int_type(8 * record.element_bytes)
    }
}

/// Emits the loads or stores of one record.
pub struct Mover<'a, 'c> {
    pub pack: &'a Pack<'a, 'c>,
    pub build: &'a Builder<'c>,
    pub record: &'a Record<'c>,
    pub element: Type<'c>,
    small_range: bool,
}

/// Where each lane's record lies, counted in elements from `start`.
pub struct RecordSpan<'c> {
    pub start: Value<'c>,
    pub places: Vec<u32>,
    /// Set if the places are 0, `stride`, 2 `stride` and so on.
    pub stride: Option<u32>,
    /// The test, at run time, that the records do lie so.
    pub holds: Value<'c>,
}

impl RecordSpan<'_> {
    /// Whether all lanes have the same record.
    pub fn is_flat(&self) -> bool {
        self.places.iter().all(|&place| place == 0)
    }
}

impl<'a, 'c> Mover<'a, 'c> {
    pub fn new(pack: &'a Pack<'a, 'c>, record: &'a Record<'c>, small_range: bool) -> Self {
        Self { pack, build: &pack.build, record, element: element_type(pack, record), small_range }
    }

    pub fn has_masked_moves(&self) -> bool {
        self.pack.isa == Isa::Avx512
    }

    /// Whether some term of the address varies with a wanted operation.
    pub fn address_involves(&self, is_wanted: fn(Op) -> bool) -> bool {
        let mut terms = self.record.address.terms.iter();
        terms.any(|term| self.pack.shapes.comes_from(term.value, is_wanted, MAX_DEPTH))
    }

    /// The address that lies `index` elements after `start`.
    pub fn element_at(&self, start: Value<'c>, index: u32) -> Value<'c> {
        self.build.index(self.element, start, self.build.i64(index.into()))
    }

    /// Where the records of `lanes` are likely to start.
    pub fn guess(&self, lanes: Range<u32>) -> Option<Guess<'c>> {
        let guess = predict::address(self.pack, &self.record.address, lanes, self.small_range)?;
        Some(Guess { base: self.build.offset_by(guess.base, self.record.offset), ..guess })
    }

    pub fn likely_span(&self) -> Option<RecordSpan<'c>> {
        self.span(&self.guess(0..self.pack.lanes)?)
    }

    /// The lanes' records as one span of memory, if they are likely to be close enough for that to pay.
    pub fn span(&self, guess: &Guess<'c>) -> Option<RecordSpan<'c>> {
        let size = i64::from(self.record.element_bytes);
        let lowest = guess.lowest();
        let worth_per_lane =
            (2 * size * i64::from(self.record.length)).max((self.pack.isa.vector_bytes() / 2).into());
        let is_close = guess.highest() - lowest < worth_per_lane * guess.offsets.len() as i64;
        let is_whole_elements = || guess.offsets.iter().all(|offset| (offset - lowest) % size == 0);
        (is_close && is_whole_elements()).then(|| RecordSpan {
            start: self.build.offset_by(guess.base, lowest),
            places: guess.offsets.iter().map(|offset| ((offset - lowest) / size) as u32).collect(),
            stride: guess.stride().filter(|&stride| stride > 0).map(|stride| (stride / size) as u32),
            holds: guess.holds,
        })
    }

    pub fn scattered(&self) -> Scattered<'c> {
        Scattered::new(self.pack, &self.record.address, self.record.offset)
    }

    /// The mask for the first `used` elements of each active lane's `stride`.
    pub fn element_mask(&self, stride: u32, used: u32) -> Value<'c> {
        let Pack { mask, lanes, .. } = *self.pack;
        // The index `lanes` picks a zero from the second vector.
        let picks = (0..lanes * stride).map(|at| Some(if at % stride < used { at / stride } else { lanes }));
        self.build.shuffle(mask, mask.ty().zero(), picks)
    }
}
