//! Vectors on the stack, for code that takes them lane by lane.

use super::pack::Pack;
use crate::cpu::tiles::TEMPORARY;
use crate::ir::{Type, Value};

/// The kernel's stack slots. Each serves one instruction at a time, so a few are enough for all.
#[derive(Default)]
pub struct SpillSlots<'c>(Vec<SpillSlot<'c>>);

struct SpillSlot<'c> {
    memory: Value<'c>,
    is_taken: bool,
}

impl<'c> SpillSlots<'c> {
    /// Room for a vector of `ty`, until the next [`Self::release_all`].
    pub fn reserve(&mut self, pack: &Pack<'_, 'c>, ty: Type<'c>) -> Spill<'c> {
        let stored =
            if ty.scalar().is_integer() { ty.with_bits(ty.bits().next_power_of_two().max(8)) } else { ty };
        if let Some(slot) = self.0.iter_mut().find(|slot| !slot.is_taken && slot.memory.held_type() == stored)
        {
            slot.is_taken = true;
            return Spill { memory: slot.memory, ty };
        }
        let memory = pack.build.variable(stored).set_align(pack.isa.vector_bytes().into()).mark(TEMPORARY);
        self.0.push(SpillSlot { memory, is_taken: true });
        Spill { memory, ty }
    }

    pub fn spill(&mut self, pack: &Pack<'_, 'c>, vector: Value<'c>) -> Spill<'c> {
        let spill = self.reserve(pack, vector.ty());
        let stored = fit(pack, vector, spill.memory.held_type());
        pack.build.store(stored, spill.memory).set_align(spill.memory.align());
        spill
    }

    pub fn release_all(&mut self) {
        for slot in &mut self.0 {
            slot.is_taken = false;
        }
    }
}

/// A vector in memory, where a variable lane of it is one load or store away.
pub struct Spill<'c> {
    memory: Value<'c>,
    /// The vector's own type. In memory, an integer is widened to a power of two of bytes.
    ty: Type<'c>,
}

impl<'c> Spill<'c> {
    /// The address of an element.
    pub fn at(&self, pack: &Pack<'_, 'c>, element: Value<'c>) -> Value<'c> {
        pack.build.index(self.memory.held_type().element(), self.memory, element)
    }

    pub fn get(&self, pack: &Pack<'_, 'c>, lane: Value<'c>) -> Value<'c> {
        fit(pack, pack.build.load(self.memory.held_type().element(), self.at(pack, lane)), self.ty)
    }

    /// A load that LLVM may not turn back into an extraction.
    pub fn reload(&self, pack: &Pack<'_, 'c>, lane: Value<'c>) -> Value<'c> {
        let at = self.at(pack, lane);
        fit(pack, pack.build.load(self.memory.held_type().element(), at).set_volatile(true), self.ty)
    }

    pub fn set(&self, pack: &Pack<'_, 'c>, lane: Value<'c>, value: Value<'c>) {
        pack.build.store(fit(pack, value, self.memory.held_type()), self.at(pack, lane));
    }

    pub fn whole(&self, pack: &Pack<'_, 'c>) -> Value<'c> {
        fit(pack, pack.build.read(self.memory).set_align(self.memory.align()), self.ty)
    }
}

fn fit<'c>(pack: &Pack<'_, 'c>, value: Value<'c>, like: Type<'c>) -> Value<'c> {
    if value.ty().bits() == like.bits() { value } else { pack.build.resize(value, like.bits(), false) }
}
