//! Combines the masks of a wide pack one machine vector at a time, for AVX-512.
//!
//! A mask register holds 64 lanes, so LLVM would join the results of each comparison before it combines them, and split
//! them again for each use. Apart, most combinations cost nothing, as a comparison can itself be masked.

use rustc_hash::FxHashMap;

use crate::ir::{Builder, Function, Op, Value};

const LANES: u32 = 16;

pub fn split_masks(function: Function<'_>) {
    let build = Builder::new(function);
    // A mask that outlives its block is better off whole, since there are few registers.
    for block in function.blocks() {
        let mut splitter = Splitter { build: &build, parts: FxHashMap::default() };
        for mask in block.instructions().filter(|&each| is_wide_mask(each)).collect::<Vec<_>>() {
            let comes_in_parts = |operand: Value<'_>| {
                splitter.parts.contains_key(&operand) || compares_words(operand) && operand.block() == block
            };
            if combines(mask) && mask.operands().filter(|&operand| comes_in_parts(operand)).count() > 1 {
                splitter.split(mask);
            }
        }
    }
}

fn is_wide_mask(value: Value<'_>) -> bool {
    value.ty().lanes().is_some_and(|lanes| lanes > LANES && lanes.is_power_of_two()) && value.ty().bits() == 1
}

fn combines(mask: Value<'_>) -> bool {
    matches!(mask.op(), Op::And | Op::Or | Op::Xor | Op::Select) && mask.operands().all(is_wide_mask)
}

fn compares_words(mask: Value<'_>) -> bool {
    matches!(mask.op(), Op::ICmp | Op::FCmp) && mask.operand(0).ty().bits() >= 32
}

struct Splitter<'a, 'c> {
    build: &'a Builder<'c>,
    parts: FxHashMap<Value<'c>, Vec<Value<'c>>>,
}

impl<'c> Splitter<'_, 'c> {
    fn split(&mut self, mask: Value<'c>) {
        let build = self.build.before(mask);
        let part = |number| {
            let operand = |index| self.part(mask.operand(index), number, mask);
            match mask.op() {
                Op::Select => build.select(operand(0), operand(1), operand(2)),
                op => build.binary(op, operand(0), operand(1)),
            }
        };
        let parts: Vec<_> = (0..mask.operations() as u32 / LANES).map(part).collect();
        let whole = build.concatenate(&parts);
        mask.replace_with(whole);
        self.parts.insert(whole, parts);
    }

    fn part(&self, whole: Value<'c>, number: u32, user: Value<'c>) -> Value<'c> {
        let slice = |vector| self.build.pick(vector, number * LANES..(number + 1) * LANES);
        let operand = |index| slice(whole.operand(index));
        match self.parts.get(&whole) {
            Some(parts) => parts[number as usize],
            None if !compares_words(whole) || whole.block() != user.block() => slice(whole),
            None if whole.op() == Op::ICmp => self.build.compare(whole.int_test(), operand(0), operand(1)),
            None => self.build.compare_floats(whole.float_test(), operand(0), operand(1)),
        }
    }
}
