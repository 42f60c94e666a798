//! What loads and stores have in common: the record's element type, and where the lanes' records lie.

use std::ops::Range;

use cruller_abi::cpu::Isa;

use crate::cpu::vectorise::pack::Pack;
use crate::cpu::vectorise::predict::{self, Guess};
use crate::cpu::vectorise::records::Record;
use crate::cpu::vectorise::scattered::Scattered;
use crate::ir::{Builder, Type, Value};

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
pub struct Span<'c> {
    pub start: Value<'c>,
    pub places: Vec<u32>,
    /// Set if the places are 0, `stride`, 2 `stride` and so on.
    pub stride: Option<u32>,
    pub holds: Value<'c>,
}

impl Span<'_> {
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

    /// Where the records of `lanes` are likely to start.
    pub fn guess(&self, lanes: Range<u32>) -> Option<Guess<'c>> {
        let guess = predict::address(self.pack, &self.record.address, lanes, self.small_range)?;
        Some(Guess { base: self.build.offset_by(guess.base, self.record.offset), ..guess })
    }

    pub fn likely_span(&self) -> Option<Span<'c>> {
        self.span(&self.guess(0..self.pack.lanes)?)
    }

    /// The lanes' records as one span of memory, if they are likely to be close enough for that to pay.
    pub fn span(&self, guess: &Guess<'c>) -> Option<Span<'c>> {
        let (size, lowest) = (i64::from(self.record.element_bytes), guess.lowest());
        let worth_per_lane =
            (2 * size * i64::from(self.record.length)).max((self.pack.isa.vector_bytes() / 2).into());
        let is_close = guess.highest() - lowest < worth_per_lane * guess.offsets.len() as i64;
        (is_close && guess.offsets.iter().all(|offset| (offset - lowest) % size == 0)).then(|| Span {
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
        let (mask, lanes) = (self.pack.mask, self.pack.lanes);
        self.build.shuffle(
            mask,
            mask.ty().zero(),
            (0..lanes * stride).map(|at| Some(if at % stride < used { at / stride } else { lanes })),
        )
    }
}
