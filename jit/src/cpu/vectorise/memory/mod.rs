//! Loads and stores a record for each lane.
//!
//! Where the lanes' records lie close together, whole vectors are moved and shuffled. Otherwise each lane
//! moves its own record in one piece. No byte that an active lane does not write is ever written, and
//! nothing is read outside the span of what the active lanes read.

mod load;
mod store;
mod window;

use super::interleaved;
use super::pack::Pack;
use super::predict::{self, Guess};
use super::records::Record;
use super::scattered::Scattered;
use crate::cpu::machine::Isa;
use crate::ir::{Builder, Op, Type, Value};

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

    /// The mask for the first `used` elements of each active lane's `stride`.
    fn element_mask(&self, stride: u32, used: u32) -> Value<'c> {
        let (mask, lanes) = (self.pack.mask, self.pack.lanes);
        self.build.shuffle(
            mask,
            mask.ty().zero(),
            (0..lanes * stride).map(|at| Some(if at % stride < used { at / stride } else { lanes })),
        )
    }
}
