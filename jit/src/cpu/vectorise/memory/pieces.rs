//! Moves records that lie far apart, but at offsets that can be guessed: a tile's column, or a few of its rows.
//!
//! Lanes whose records follow each other make one piece, which is one load or store at a constant offset. Where the
//! distance between rows is no constant, each part of the pack that lies within a row has a guess of its own.

use super::mover::{Mover, RecordSpan};
use crate::cpu::vectorise::predict::Guess;
use crate::ir::Value;

/// Each part computes its address anew, which fewer lanes would not repay.
const FEWEST_IN_A_PART: u32 = 4;

pub struct Pieces<'a, 'c> {
    mover: &'a Mover<'a, 'c>,
    /// One guess for each of the equal parts that the pack is divided into.
    parts: Vec<Guess<'c>>,
    /// The number of lanes in each piece.
    pub lanes: u32,
}

impl<'a, 'c> Pieces<'a, 'c> {
    /// Each way to divide the pack that gives every part a guess, the largest parts first.
    pub fn ways(mover: &'a Mover<'a, 'c>) -> impl Iterator<Item = Self> {
        let sizes = std::iter::successors(Some(mover.pack.lanes), |size| Some(size / 2));
        sizes.take_while(|&size| size >= FEWEST_IN_A_PART).filter_map(|size| Self::in_parts_of(mover, size))
    }

    fn in_parts_of(mover: &'a Mover<'a, 'c>, size: u32) -> Option<Self> {
        let firsts = (0..mover.pack.lanes).step_by(size as usize);
        let parts: Vec<_> = firsts.map(|first| mover.guess(first..first + size)).collect::<Option<_>>()?;
        let bytes = i64::from(mover.record.length * mover.record.element_bytes);
        let starts_a_piece =
            |&lane: &usize| parts.iter().any(|part| part.offsets[lane] - part.offsets[lane - 1] != bytes);
        let borders = (1..size as usize).filter(starts_a_piece).fold(size, |all, lane| all | lane as u32);
        // A piece is the largest power of two that divides every border.
        Some(Self { mover, parts, lanes: 1 << borders.trailing_zeros() })
    }

    /// Whether the guesses hold, and every lane is active.
    pub fn guesses_hold(&self) -> Value<'c> {
        let pack = self.mover.pack;
        let is_full = if pack.is_full() { pack.build.bool(true) } else { pack.has_lanes(-1) };
        self.parts.iter().fold(is_full, |all, part| pack.build.and(all, pack.build.freeze(part.holds)))
    }

    /// One for each part, if the records within each lie close together.
    pub fn spans(&self) -> Option<Vec<RecordSpan<'c>>> {
        self.parts.iter().map(|part| self.mover.span(part)).collect()
    }

    pub fn starts(&self) -> impl Iterator<Item = Value<'c>> {
        self.parts.iter().flat_map(|part| {
            part.offsets
                .iter()
                .step_by(self.lanes as usize)
                .map(|&offset| self.mover.build.offset_by(part.base, offset))
        })
    }

    /// The records, lane after lane.
    pub fn load(&self) -> Value<'c> {
        let build = self.mover.build;
        let ty = self.mover.element.vector(self.elements());
        build.concatenate(&self.starts().map(|start| build.load(ty, start).set_align(1)).collect::<Vec<_>>())
    }

    pub fn store(&self, records: Value<'c>) {
        let build = self.mover.build;
        let elements = self.elements();
        for (start, first) in self.starts().zip((0..).step_by(elements as usize)) {
            build.store(build.pick(records, first..first + elements), start).set_align(1);
        }
    }

    fn elements(&self) -> u32 {
        self.lanes * self.mover.record.length
    }
}
