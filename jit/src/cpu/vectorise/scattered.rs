//! Addresses that follow no pattern, in the form that is cheapest to take lane by lane: a scalar base, and
//! the narrowest vector that tells the lanes apart.

use super::pack::Pack;
use crate::ir::{Address, Builder, Term, Value};

/// Each lane's address is `base` plus `scale` times its index. With no base, the indices are pointers.
pub struct Scattered<'c> {
    base: Option<Value<'c>>,
    pub indices: Value<'c>,
    pub signed: bool,
    scale: i64,
}

impl<'c> Scattered<'c> {
    pub fn new(pack: &Pack<'_, 'c>, address: &Address<'c>, offset: i64) -> Self {
        let build = &pack.build;
        let (same, differing): (Vec<&Term<'c>>, Vec<_>) =
            address.terms.iter().partition(|term| pack.shapes.is_uniform(term.value));
        let bytes = |value, term: &Term<'c>| build.scale(build.resize(value, 64, term.signed), term.scale);
        let shared = same
            .iter()
            .fold(build.i64(offset), |sum, term| build.add(bytes(pack.scalar(term.value), term), sum));
        let zero = shared.ty().vector(pack.lanes).zero();
        let own =
            || differing.iter().fold(zero, |sum, term| build.add(sum, bytes(pack.vector(term.value), term)));
        if !pack.shapes.is_uniform(address.root) {
            let indices = build.offset(build.offset(pack.vector(address.root), own()), shared);
            return Self { base: None, indices, signed: true, scale: 1 };
        }
        let base = Some(build.offset(pack.scalar(address.root), shared));
        match differing[..] {
            [term] => Self { base, indices: pack.vector(term.value), signed: term.signed, scale: term.scale },
            _ => Self { base, indices: own(), signed: true, scale: 1 },
        }
    }

    /// These addresses, each lowered by its own number of bytes.
    pub fn less(&self, build: &Builder<'c>, bytes: Value<'c>) -> Self {
        let indices = match self.base {
            Some(_) => build.sub(build.scale(build.resize(self.indices, 64, self.signed), self.scale), bytes),
            None => build.offset(self.indices, build.sub(bytes.ty().zero(), bytes)),
        };
        Self { base: self.base, indices, signed: true, scale: 1 }
    }

    /// The bytes from one index to the next, if the lanes have a base in common.
    pub fn step(&self) -> Option<i64> {
        self.base.map(|_| self.scale)
    }

    /// The low 32 bits of each lane's address. The lanes must have a base in common.
    pub fn low_words(&self, pack: &Pack<'_, 'c>) -> Value<'c> {
        let build = &pack.build;
        let base = self.base.expect("the lanes have a base");
        let base = build.resize(build.reinterpret(base, build.int_type(64)), 32, false);
        build.add(build.scale(build.resize(self.indices, 32, self.signed), self.scale), pack.splat(base))
    }

    /// The address for one index, or for a vector of them.
    pub fn at(&self, build: &Builder<'c>, index: Value<'c>) -> Value<'c> {
        let term = Term { value: index, signed: self.signed, scale: self.scale };
        self.base.map_or(index, |base| term.add_to(build, base))
    }
}
