//! Does `int` arithmetic in 32 bits again.
//!
//! Ids are 64 bits wide, and `instcombine` likes to keep what is computed from them that wide, with a
//! pair of shifts in place of each conversion to `int`. In vectors that halves the speed, and it hides the
//! stride of the common loop `for (int i = id; i < n; i += size)`. It does the same to the halves of products.

use rustc_hash::FxHashMap;

use super::products::{HighWord, products_of_words};
use crate::ir::{Builder, Function, Op, Value};

const LOW_WORD: i64 = 0xffff_ffff;
/// How far back a product is looked for.
const MAX_DEPTH: u32 = 4;

struct Narrower<'c> {
    build: Builder<'c>,
    low_words: FxHashMap<Value<'c>, Value<'c>>,
    /// The products of two words, each with whether it is signed.
    products: FxHashMap<Value<'c>, bool>,
}

pub fn narrow(kernel: Function<'_>) {
    let mut narrower = Narrower {
        build: Builder::new(kernel),
        low_words: FxHashMap::default(),
        products: products_of_words(kernel),
    };
    let instructions: Vec<_> = kernel.instructions().collect();
    // The wide instructions are left for dead code elimination, as the map may name them.
    let rewritten: Vec<_> =
        instructions.into_iter().filter_map(|wide| Some((wide, narrower.rewrite(wide)?))).collect();
    for (wide, narrow) in rewritten {
        wide.replace_uses(narrow);
    }
}

fn has_bits(value: Value<'_>, bits: u32) -> bool {
    value.ty().is_integer() && value.ty().bits() == bits
}

fn is_bitwise(value: Value<'_>) -> bool {
    matches!(value.op(), Op::And | Op::Or | Op::Xor)
}

impl<'c> Narrower<'c> {
    fn rewrite(&mut self, instruction: Value<'c>) -> Option<Value<'c>> {
        let constant = || instruction.operand(1).as_int();
        let (word, signed, shift) = match instruction.op() {
            Op::Trunc if has_bits(instruction, 32) && has_bits(instruction.operand(0), 64) => {
                let is_made_here =
                    matches!(instruction.operand(0).op(), Op::Phi | Op::Add | Op::Sub | Op::Mul)
                        || self.comes_from_products(instruction.operand(0), MAX_DEPTH);
                return is_made_here.then(|| self.low(instruction.operand(0)));
            }
            _ if !has_bits(instruction, 64) => return None,
            Op::And if constant() == Some(LOW_WORD) => (self.low(instruction.operand(0)), false, 0),
            Op::AShr => {
                let amount = constant().filter(|amount| (1..=32).contains(amount))?;
                (self.high(instruction.operand(0))?, true, 32 - amount)
            }
            _ => return None,
        };
        let build = self.build.before(instruction);
        Some(build.scale(build.resize(word, 64, signed), 1 << shift))
    }

    /// The low word of an `i64`, which is available wherever the `i64` is.
    fn low(&mut self, value: Value<'c>) -> Value<'c> {
        if let Some(&known) = self.low_words.get(&value) {
            return known;
        }
        let word = self.build.int_type(32);
        let low = match value.op() {
            Op::SExt | Op::ZExt if has_bits(value.operand(0), 32) => value.operand(0),
            Op::And if value.operand(1).as_int() == Some(LOW_WORD) => self.low(value.operand(0)),
            Op::AShr
                if value.operand(1).as_int() == Some(32)
                    && let Some(high) = self.high(value.operand(0)) =>
            {
                high
            }
            _ if self.shifts_products_down(value) => self.high_of_products(value.operand(0)),
            op if matches!(op, Op::Add | Op::Sub | Op::Mul)
                || is_bitwise(value) && self.comes_from_products(value, MAX_DEPTH) =>
            {
                let left = self.low(value.operand(0));
                let right = self.low(value.operand(1));
                self.build.before(value).binary(op, left, right)
            }
            Op::Phi => {
                let phi = self.build.before(value).phi(word, &[]);
                self.low_words.insert(value, phi);
                for (incoming, from) in value.incoming() {
                    phi.add_incoming(self.low(incoming), from);
                }
                phi
            }
            Op::None => self.build.at_start(self.build.function().entry()).resize(value, 32, false),
            _ => self.build.after(value).resize(value, 32, false),
        };
        // The recursion may have come round a loop, and recorded a low word for this value already.
        *self.low_words.entry(value).or_insert(low)
    }

    /// Whether the low word of an `i64` takes in the high word of a product.
    fn comes_from_products(&self, value: Value<'c>, depth: u32) -> bool {
        if is_bitwise(value) || matches!(value.op(), Op::Add | Op::Sub | Op::Phi) {
            return depth > 0 && value.operands().any(|operand| self.comes_from_products(operand, depth - 1));
        }
        self.shifts_products_down(value)
    }

    fn shifts_products_down(&self, value: Value<'c>) -> bool {
        matches!(value.op(), Op::LShr | Op::AShr)
            && value.operand(1).as_int() == Some(32)
            && self.is_made_of_products(value.operand(0), MAX_DEPTH)
    }

    /// Whether `value` is a product, or a bitwise operation on products. `instcombine` turns
    /// `(a >> 32) ^ (b >> 32)` into `(a ^ b) >> 32`.
    fn is_made_of_products(&self, value: Value<'c>, depth: u32) -> bool {
        self.products.contains_key(&value)
            || is_bitwise(value)
                && depth > 0
                && value.operands().all(|operand| self.is_made_of_products(operand, depth - 1))
    }

    fn high_of_products(&mut self, value: Value<'c>) -> Value<'c> {
        let operands = [0, 1].map(|index| value.operand(index));
        if let Some(&signed) = self.products.get(&value) {
            let words = operands.map(|factor| self.low(factor));
            return HighWord { words, signed }.scalar(self.build.before(value));
        }
        let [left, right] = operands.map(|operand| self.high_of_products(operand));
        self.build.before(value).binary(value.op(), left, right)
    }

    /// The high word of an `i64` whose low word is zero.
    fn high(&mut self, value: Value<'c>) -> Option<Value<'c>> {
        let constant = |value: Value<'c>| {
            value.as_int().filter(|constant| constant & LOW_WORD == 0).map(|constant| constant >> 32)
        };
        let (left, op, right) = match value.op() {
            Op::Shl => {
                let amount = value.operand(1).as_int().filter(|amount| (32..64).contains(amount))?;
                (self.low(value.operand(0)), Op::Mul, 1 << (amount - 32))
            }
            Op::Mul => {
                let factor = constant(value.operand(1))?;
                (self.low(value.operand(0)), Op::Mul, factor)
            }
            Op::Add => {
                let addend = constant(value.operand(1))?;
                (self.high(value.operand(0))?, Op::Add, addend)
            }
            _ => return None,
        };
        let build = self.build.before(value);
        Some(if op == Op::Mul { build.scale(left, right) } else { build.add(left, build.i32(right)) })
    }
}
