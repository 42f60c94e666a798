//! Turns `x | 3` back into `(x & ~3) + 3`.
//!
//! `instcombine` turns the sum into the `or`, which hides that the last element of a record follows the others.

use rustc_hash::FxHashMap;

use crate::ir::{Builder, Function, Op, Value};

pub fn restore_sums(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    // Each `or`, with the `and` that it can be added to, and the bits that the two cover between them.
    let mut found = Vec::new();
    for block in kernel.blocks() {
        let mut masked = FxHashMap::default();
        for instruction in
            block.instructions().filter(|each| each.ty().is_integer() && each.ty().bits() <= 64)
        {
            let constant = || instruction.operand(1).as_int();
            match instruction.op() {
                Op::And if let Some(kept) = constant() => {
                    masked.insert((instruction.operand(0), kept.trailing_zeros()), (instruction, kept));
                }
                Op::Or if let Some(low @ 1..) = constant() => {
                    let is_run_of_low_bits = low & low.wrapping_add(1) == 0;
                    let earlier = masked.get(&(instruction.operand(0), low.trailing_ones()));
                    if is_run_of_low_bits && let Some(&(start, kept)) = earlier {
                        found.push((instruction, start, kept | low));
                    }
                }
                _ => {}
            }
        }
    }
    if found.is_empty() {
        return;
    }
    let operands: Vec<Value<'_>> = found.iter().map(|(or, ..)| or.operand(0)).collect();
    for ((or, start, covered), [least, greatest]) in found.into_iter().zip(kernel.signed_ranges(&operands)) {
        // The `and` may also have dropped high bits, which must then be zero anyway.
        if covered == -1 || least >= 0 && greatest >> covered.trailing_ones().min(63) == 0 {
            or.replace_with(build.before(or).without_overflow(Op::Add, start, or.operand(1)));
        }
    }
}
