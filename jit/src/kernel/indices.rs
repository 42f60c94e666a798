//! Proves that the sum in an `int` index does not wrap, from the fact that the access is in bounds.
//!
//! `int` arithmetic wraps, so `a[row + x + 1]` need not be next to `a[row + x]`, and neither the vectoriser nor
//! LLVM could take such an address apart. But an index that lands in its array is small. If `x` is known to be
//! small too, then so is `row`, and adding them is exact. Each access gets a sum of its own that says so:
//!
//! ```text
//! a + sext(row + x + 1)    becomes    a + sext(row +nsw x) + 1
//! ```
//!
//! Terms about which too little is known stay together in one sum that may wrap.

use cruller_abi::Specialisation;
use rustc_hash::FxHashMap;

use super::pointers::reaches_buffers_by_name;
use super::{Hook, Query};
use crate::ir::{Address, Builder, Function, Op, Term, Value, space};

const MAX_DEPTH: u32 = 6;

/// The least and the greatest that a number can be.
#[derive(Clone, Copy)]
struct ValueRange(i128, i128);

impl ValueRange {
    const INT: Self = Self(i32::MIN as i128, i32::MAX as i128);

    fn of(constant: i64) -> Self {
        Self(constant.into(), constant.into())
    }

    fn minus(self, other: Self) -> Self {
        Self(self.0 - other.1, self.1 - other.0)
    }

    fn times(self, factor: i64) -> Self {
        let a = self.0 * i128::from(factor);
        let b = self.1 * i128::from(factor);
        Self(a.min(b), a.max(b))
    }

    fn fits_an_int(self) -> bool {
        Self::INT.0 <= self.0 && self.1 <= Self::INT.1
    }
}

/// An `int` as a constant plus values times factors, all wrapping.
#[derive(Default)]
struct WrappingSum<'c> {
    constant: i32,
    addends: Vec<(Value<'c>, i32)>,
}

impl<'c> WrappingSum<'c> {
    fn add(&mut self, value: Value<'c>, factor: i32, depth: u32) {
        if let Some(constant) = value.as_int() {
            self.constant = self.constant.wrapping_add(factor.wrapping_mul(constant as i32));
            return;
        }
        let constant = |index| value.operand(index).as_int().map(|constant| constant as i32);
        let parts = match value.op() {
            _ if depth == MAX_DEPTH => vec![],
            op if op == Op::Add || value.is_disjoint_or() => vec![(0, 1), (1, 1)],
            Op::Sub => vec![(0, 1), (1, -1)],
            Op::Mul => {
                Vec::from_iter([(0, 1), (1, 0)].into_iter().find_map(|(own, by)| Some((own, constant(by)?))))
            }
            Op::Shl => Vec::from_iter(constant(1).and_then(|by| Some((0, 1i32.checked_shl(by as u32)?)))),
            _ => vec![],
        };
        if parts.is_empty() {
            self.addends.push((value, factor));
        }
        parts
            .into_iter()
            .for_each(|(at, by)| self.add(value.operand(at), factor.wrapping_mul(by), depth + 1));
    }
}

/// One address of a load, store, atomic or block copy.
struct IndexedAccess<'c> {
    instruction: Value<'c>,
    operand: usize,
    address: Address<'c>,
    offset: i64,
    /// The bytes in the array, at most.
    limit: u64,
    /// One for each of the address's terms. The sum of a term that is no `int` sum has no addends.
    sums: Vec<WrappingSum<'c>>,
}

type Ranges<'c> = FxHashMap<Value<'c>, ValueRange>;

pub fn split_indices<'c>(kernel: Function<'c>, facts: &Specialisation) {
    let accesses = indexed_accesses(kernel, facts);
    if accesses.is_empty() {
        return;
    }
    let values: Vec<_> = accesses.iter().flat_map(IndexedAccess::values).collect();
    let intervals =
        kernel.signed_ranges(&values).into_iter().map(|[low, high]| ValueRange(low.into(), high.into()));
    let ranges = values.iter().copied().zip(intervals).collect();
    let build = Builder::new(kernel);
    for access in &accesses {
        access.rebuild(build.before(access.instruction), &ranges);
    }
}

/// The accesses to arrays of known size whose addresses hold an `int` sum.
fn indexed_accesses<'c>(kernel: Function<'c>, facts: &Specialisation) -> Vec<IndexedAccess<'c>> {
    let positions: FxHashMap<_, _> =
        kernel.parameters().into_iter().chain(kernel.instructions()).zip(0..).collect();
    let position = |value| positions.get(&value).copied();
    let largest_buffer = if facts.small_buffers { Specialisation::SMALL_BUFFER } else { u64::MAX };
    let stays_in_its_buffer = reaches_buffers_by_name(kernel);
    let size_of = |root: Value<'c>| match root.ty().address_space()? {
        _ if root.op() == Op::Alloca || root.is_global_variable() => {
            Some(kernel.layout().size(root.held_type()))
        }
        space::LOCAL => root.is_parameter().then_some(Specialisation::SMALL_BUFFER),
        _ => (root.is_parameter() && stays_in_its_buffer).then_some(largest_buffer),
    };
    let sum_of = |term: &Term<'c>| {
        let mut sum = WrappingSum::default();
        if term.signed && term.scale > 0 && term.value.ty().bits() == 32 && term.value.op().is_binary() {
            sum.add(term.value, 1, 0);
        }
        // What is known sooner is added first, so that it can leave a loop.
        sum.addends.sort_by_key(|&(value, _)| position(value));
        sum
    };

    let mut accesses = Vec::new();
    for instruction in kernel.instructions() {
        for operand in instruction.address_operands() {
            let (address, offset) = Address::of(instruction.operand(operand), position, &|_| false);
            let Some(limit) = size_of(address.root) else { continue };
            let sums: Vec<_> = address.terms.iter().map(sum_of).collect();
            let has_a_sum = sums.iter().any(|sum| !sum.addends.is_empty());
            let is_bounded =
                address.terms.iter().all(|term| term.value.ty().bits() <= 64 && term.scale.abs() < 1 << 32);
            if has_a_sum && is_bounded {
                accesses.push(IndexedAccess { instruction, operand, address, offset, limit, sums });
            }
        }
    }
    accesses
}

impl<'c> IndexedAccess<'c> {
    fn values(&self) -> impl Iterator<Item = Value<'c>> {
        let addends = self.sums.iter().flat_map(|sum| &sum.addends).map(|&(value, _)| value);
        self.address.terms.iter().map(|term| term.value).chain(addends)
    }

    fn rebuild(&self, build: &Builder<'c>, ranges: &Ranges<'c>) {
        let mut pointer = self.address.root;
        let mut offset = self.offset;
        for (number, (term, sum)) in self.address.terms.iter().zip(&self.sums).enumerate() {
            let (value, constant) = match sum.addends[..] {
                [] => (term.value, 0),
                _ => split(build, sum, self.bounds_of(number, ranges), ranges),
            };
            pointer = Term { value, ..*term }.add_to(build, pointer);
            offset += constant * term.scale;
        }
        self.instruction.set_operand(self.operand, build.offset_by(pointer, offset));
    }

    /// What an `int` term can be, if the address is in its array.
    fn bounds_of(&self, number: usize, ranges: &Ranges<'c>) -> ValueRange {
        let terms = &self.address.terms;
        let bytes = |term: &Term<'c>| match ranges[&term.value] {
            ValueRange(..0, _) if !term.signed => {
                ValueRange(0, (1 << term.value.ty().bits()) - 1).times(term.scale)
            }
            range => range.times(term.scale),
        };
        let others = (0..terms.len()).filter(|&other| other != number).map(|other| bytes(&terms[other]));
        let own = others
            .fold(ValueRange(0, self.limit.into()).minus(ValueRange::of(self.offset)), ValueRange::minus);
        // An address wraps at 64 bits, and this reasoning does not.
        if own.0 < i64::MIN.into() {
            return ranges[&terms[number].value];
        }
        let scale = i128::from(terms[number].scale);
        let known = ranges[&terms[number].value];
        ValueRange(known.0.max(own.0 / scale), known.1.min(own.1 / scale))
    }
}

/// Builds `sum`, which lies in `bounds`, with as many exact steps as can be proved. If adding its constant is exact, the
/// constant is left out and given back, for the caller to fold into the address.
fn split<'c>(
    build: &Builder<'c>,
    sum: &WrappingSum<'c>,
    bounds: ValueRange,
    ranges: &Ranges<'c>,
) -> (Value<'c>, i64) {
    // Taking an addend from what is left is exact if the difference is an `int` too.
    let mut left = bounds;
    let mut takes = |addend: ValueRange| {
        let is_exact = addend.fits_an_int() && left.minus(addend).fits_an_int();
        if is_exact {
            left = left.minus(addend);
        }
        is_exact
    };
    let constant = if takes(ValueRange::of(sum.constant.into())) { sum.constant } else { 0 };
    // The id along x matters most, as it tells the vectoriser where the lanes lie.
    let (ids, others): (Vec<_>, Vec<_>) =
        sum.addends.iter().rev().partition(|(value, _)| is_id_along_x(*value));
    let (exact, wrapping): (Vec<&(Value<'c>, i32)>, Vec<_>) = ids
        .into_iter()
        .chain(others)
        .partition(|&&(value, factor)| takes(ranges[&value].times(factor.into())));

    let product = |&(value, factor): &(Value<'c>, i32)| build.scale(value, factor.into());
    let rest = wrapping.into_iter().rev().fold(build.i32(0), |rest, addend| build.add(rest, product(addend)));
    let rest = build.add(rest, build.i32((sum.constant - constant).into()));
    let mut value = rest;
    for &(addend, factor) in exact.into_iter().rev() {
        let addend = if factor == 1 {
            addend
        } else {
            build.without_overflow(Op::Mul, addend, build.i32(factor.into()))
        };
        value =
            if value.as_int() == Some(0) { addend } else { build.without_overflow(Op::Add, value, addend) };
    }
    (value, constant.into())
}

fn is_id_along_x(value: Value<'_>) -> bool {
    value.op() == Op::Trunc
        && matches!(Hook::of(value.operand(0)), Some(Hook::Range(Query::GlobalId | Query::LocalId, 0)))
}
