//! Rematerialises unpacked bytes and words where they are used, instead of keeping them.
//!
//! A loaded dword holds four bytes in one register, and unpacked they take four. Most users can read a packed byte
//! in place, so unpacking it twice seldom costs an instruction.

use rustc_hash::FxHashMap;

use super::Signedness::Unsigned;
use super::{Binary, Function, Op, Signedness, Unary, Value};

/// An unpacked value serves the users among this many instructions after it.
const REACH: usize = 64;

impl Function {
    /// (whole, bytes, signedness), if `value` is the low bytes of `whole`, extended. The top bytes of a dword need
    /// only a shift, so there `whole` is `value` itself.
    pub(crate) fn as_extension(&self, value: Value) -> Option<(Value, u8, Signedness)> {
        match (self[value].op, self.as_binary_with_constant(value, Binary::ShiftRight(Unsigned))) {
            (Op::Unary(Unary::Extend(bytes, signedness)), _) => {
                Some((self[value].operands[0], bytes, signedness))
            }
            (_, Some((_, count @ (16 | 24)))) => Some((value, 4 - count as u8 / 8, Unsigned)),
            _ => None,
        }
    }

    fn is_unpacked(&self, value: Value) -> bool {
        self.as_extension(value).is_some_and(|(mut whole, ..)| {
            while let Some((inner, _)) = self.as_binary_with_constant(whole, Binary::ShiftRight(Unsigned)) {
                whole = inner;
            }
            matches!(self[whole].op, Op::Part(_)) && !self.uniform[whole.index()]
        })
    }
}

pub(super) fn unpack_at_uses(function: &mut Function) {
    for block in 0..function.blocks.len() {
        let mut rewritten = Vec::new();
        // For each unpacked value, its latest copy and where that stands.
        let mut latest = FxHashMap::<Value, (Value, usize)>::default();
        for value in std::mem::take(&mut function.blocks[block].instructions) {
            for index in 0..function[value].operands.len() {
                let operand = function[value].operands[index];
                if !function.is_unpacked(operand) {
                    continue;
                }
                if latest.get(&operand).is_none_or(|&(_, position)| position + REACH < rewritten.len()) {
                    let copy = Value(function.values.len() as u32);
                    function.values.push(function[operand].clone());
                    function.uniform.push(false);
                    latest.insert(operand, (copy, rewritten.len()));
                    rewritten.push(copy);
                }
                function[value].operands[index] = latest[&operand].0;
            }
            rewritten.push(value);
        }
        function.blocks[block].instructions = rewritten;
    }
}
