//! Finds the kernels whose work-groups may wait for each other, which a device must then run side by side.
//!
//! To wait, a work-item must read global memory again and again, with an atomic, a volatile load or a fence. The answer
//! errs towards yes: what the kernel does with the value is not looked at.

use rustc_hash::FxHashMap;

use crate::ir::{Function, Op, Value, space};

/// Where a function, with all that it calls, reads what another group may be writing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reads {
    Nowhere,
    OutsideLoops,
    InALoop,
}

#[derive(Default)]
pub struct Waits<'c> {
    known: FxHashMap<Function<'c>, Reads>,
}

impl<'c> Waits<'c> {
    /// The kernel must have passed the check for recursion.
    pub fn may_wait(&mut self, kernel: Function<'c>) -> bool {
        self.reads_of(kernel) == Reads::InALoop
    }

    fn reads_of(&mut self, function: Function<'c>) -> Reads {
        if let Some(&reads) = self.known.get(&function) {
            return reads;
        }
        let blocks: Vec<_> = function.blocks().collect();
        let places: FxHashMap<_, usize> = blocks.iter().copied().zip(0..).collect();
        let mut reads = Reads::Nowhere;
        let mut earliest_target = usize::MAX;
        // A block may be in a loop if it, or a later block, jumps to it or to an earlier one. That finds every cycle, an
        // irreducible one too.
        for (place, block) in blocks.into_iter().enumerate().rev() {
            earliest_target =
                block.successors().map(|target| places[&target]).fold(earliest_target, usize::min);
            for instruction in block.instructions() {
                reads = reads.max(match self.reads_in(instruction) {
                    Reads::OutsideLoops if earliest_target <= place => Reads::InALoop,
                    found => found,
                });
            }
        }
        self.known.insert(function, reads);
        reads
    }

    fn reads_in(&mut self, instruction: Value<'c>) -> Reads {
        let is_synchronising = match (instruction.op(), instruction.callee()) {
            (_, Some(callee)) if !callee.is_declaration() => return self.reads_of(callee),
            (_, Some(builtin)) if builtin.name().contains("fence") => return Reads::OutsideLoops,
            (_, Some(builtin)) => builtin.name().contains("atom"),
            (Op::Load | Op::AtomicRmw | Op::CmpXchg, _) => {
                instruction.is_atomic() || instruction.is_volatile()
            }
            _ => false,
        };
        // Each of these takes its pointer first.
        let is_global =
            || matches!(instruction.operand(0).ty().address_space(), Some(space::GLOBAL | space::GENERIC));
        if is_synchronising && instruction.is_used() && is_global() {
            Reads::OutsideLoops
        } else {
            Reads::Nowhere
        }
    }
}
