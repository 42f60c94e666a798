//! Where each virtual register is live, as one work-item sees it.
//!
//! Instructions are numbered through all blocks. Number `n` reads at point `2n` and writes at `2n + 1`, and the
//! exit of a block takes a number too.

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::{Instruction, MachineProgram, Reg};

/// From one point to another, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval {
    pub start: u32,
    pub end: u32,
}

impl Interval {
    pub fn overlaps(self, other: Self) -> bool {
        self.start <= other.end && other.start <= self.end
    }

    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

pub struct Liveness {
    /// By register, latest first.
    pub ranges: Vec<SmallVec<[Interval; 1]>>,
    blocks: Vec<Interval>,
}

impl Liveness {
    pub fn of(program: &MachineProgram) -> Self {
        let mut next = 0;
        let mut blocks = Vec::with_capacity(program.blocks.len());
        for block in &program.blocks {
            let start = next;
            next += 2 * (block.instructions.len() as u32 + 1);
            blocks.push(Interval { start, end: next - 1 });
        }
        let live_in = live_in(program);
        let mut ranges = vec![SmallVec::<[Interval; 1]>::new(); program.regs.len()];
        for (block, &whole) in program.blocks.iter().zip(&blocks).rev() {
            let mut live = live_out(program, block.exit.targets(), &live_in);
            // Each range starts with its block, until the walk backwards meets the write that cuts it short.
            for reg in live.ones() {
                ranges[reg].push(whole);
            }
            for (index, instruction) in block.instructions.iter().enumerate().rev() {
                let point = whole.start + 2 * index as u32;
                for reg in instruction.writes().map(Reg::index) {
                    if !live.put(reg) {
                        ranges[reg].push(Interval { end: point + 1, ..whole });
                    }
                    if !instruction.continues {
                        live.remove(reg);
                        ranges[reg].last_mut().expect("a live register has a range").start = point + 1;
                    }
                }
                for reg in instruction.reads() {
                    if !live.put(reg.index()) {
                        let end = point + u32::from(outlives_write(program, instruction, reg));
                        ranges[reg.index()].push(Interval { end, ..whole });
                    }
                }
            }
        }
        Self { ranges, blocks }
    }

    /// The points of each loop, in the order of their ends.
    pub fn loops(&self, program: &MachineProgram) -> Vec<Interval> {
        program.loops().map(|(first, last)| self.blocks[first].hull(self.blocks[last])).collect()
    }

    /// Each instruction, with the point where it reads.
    pub fn numbered<'a>(&self, program: &'a MachineProgram) -> impl Iterator<Item = (u32, &'a Instruction)> {
        program
            .blocks
            .iter()
            .zip(&self.blocks)
            .flat_map(|(block, whole)| (whole.start..).step_by(2).zip(&block.instructions))
    }
}

/// Whether `source` must stay live through the instruction's write. A result may take its source's place only if both
/// have one layout, since the hardware writes the first half of a wide result before it reads the second half of the sources.
fn outlives_write(program: &MachineProgram, instruction: &Instruction, source: Reg) -> bool {
    instruction.message().is_some()
        || instruction.writes().any(|result| program.kind(result) != program.kind(source))
}

fn live_out(program: &MachineProgram, targets: &[usize], live_in: &[FixedBitSet]) -> FixedBitSet {
    let mut live = FixedBitSet::with_capacity(program.regs.len());
    for &target in targets {
        live.union_with(&live_in[target]);
    }
    live
}

fn live_in(program: &MachineProgram) -> Vec<FixedBitSet> {
    let mut live_in = vec![FixedBitSet::with_capacity(program.regs.len()); program.blocks.len()];
    let has_loops = program.loops().next().is_some();
    loop {
        let mut has_changed = false;
        for (index, block) in program.blocks.iter().enumerate().rev() {
            let mut live = live_out(program, block.exit.targets(), &live_in);
            for instruction in block.instructions.iter().rev() {
                for reg in instruction.writes() {
                    live.set(reg.index(), instruction.continues);
                }
                for reg in instruction.reads() {
                    live.insert(reg.index());
                }
            }
            has_changed |= live != live_in[index];
            live_in[index] = live;
        }
        if !(has_changed && has_loops) {
            return live_in;
        }
    }
}
