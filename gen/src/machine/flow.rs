//! Turns the exits of blocks into branches, and the blocks into one list.
//!
//! `goto` parks channels at a `join`, and serves any reducible flow. A loop that is only left at its end uses
//! `while`, which takes one instruction less. There is no scalar jump: the two threads of a fused pair
//! could not go different ways at one.

use std::collections::BTreeSet;

use super::{
    Branch, Exit, Instruction, Label, MachineProgram, Op, Opcode, Operand, OperandKind, Predicate, Reg, Type,
};
use crate::ir::Condition;

struct Lineariser<'a> {
    program: &'a MachineProgram,
    code: Vec<Instruction>,
    /// The blocks further on at which channels may be waiting.
    awaited: BTreeSet<usize>,
    label_count: u32,
}

/// Each block has two labels: one on its `join`, and one behind it.
fn join_label(block: usize) -> Label {
    Label(2 * block as u32)
}

fn body_label(block: usize) -> Label {
    Label(2 * block as u32 + 1)
}

pub fn linearise(program: &MachineProgram) -> Vec<Instruction> {
    let label_count = 2 * program.blocks.len() as u32;
    let mut lineariser = Lineariser { program, code: Vec::new(), awaited: BTreeSet::new(), label_count };
    let loops: Vec<_> = program.loops().collect();
    for (index, block) in program.blocks.iter().enumerate() {
        if lineariser.awaited.remove(&index) {
            lineariser.label(join_label(index));
            lineariser.skipping(None, |next| Branch::Join { next });
        }
        if let Some(&(first, last)) = loops.iter().find(|&&(first, _)| first == index) {
            // Channels that left on an earlier trip wait at the exits all through the next.
            let early_exits = lineariser.early_exits(first, last);
            if !early_exits.is_empty() {
                lineariser.awaited.extend(early_exits);
                lineariser
                    .awaited
                    .extend(program.blocks[last].exit.targets().iter().filter(|&&target| target > last));
            }
            lineariser.label(body_label(index));
        }
        lineariser.code.extend_from_slice(&block.instructions);
        lineariser.exit(index, block.exit);
    }
    lineariser.code
}

impl Lineariser<'_> {
    /// The blocks outside a loop that it jumps to from any block but its last.
    fn early_exits(&self, first: usize, last: usize) -> Vec<usize> {
        let targets = self.program.blocks[first..last].iter().flat_map(|block| block.exit.targets());
        targets.copied().filter(|&target| target > last).collect()
    }

    fn exit(&mut self, block: usize, exit: Exit) {
        match exit {
            Exit::End => {}
            Exit::Jump(target) if target <= block => {
                self.skipping(None, |next| Branch::GotoBack { next, target: body_label(target) });
            }
            Exit::Jump(target) if target == block + 1 => {}
            Exit::Jump(target) => self.goto(None, target),
            Exit::Branch([set, clear]) => {
                let (near, far) = (set.min(clear), set.max(clear));
                let goes_to = |target| Some(if target == set { Predicate::Set } else { Predicate::Clear });
                if near <= block && self.early_exits(near, block).is_empty() {
                    self.branch(goes_to(near), Branch::While { target: body_label(near) });
                    self.exit(block, Exit::Jump(far));
                } else {
                    self.goto(goes_to(far), far);
                    self.exit(block, Exit::Jump(near));
                }
            }
        }
    }

    fn goto(&mut self, predicate: Option<Predicate>, target: usize) {
        self.awaited.insert(target);
        self.skipping(predicate, |next| Branch::Goto { next, target: join_label(target) });
    }

    /// Emits a branch whose `next` label, where the thread goes if no channel is left, is the nearest place where some may wait.
    fn skipping(&mut self, predicate: Option<Predicate>, branch: impl FnOnce(Label) -> Branch) {
        match self.awaited.first() {
            Some(&block) => self.branch(predicate, branch(join_label(block))),
            None => {
                let behind = Label(self.label_count);
                self.label_count += 1;
                self.branch(predicate, branch(behind));
                self.label(behind);
            }
        }
    }

    fn branch(&mut self, predicate: Option<Predicate>, branch: Branch) {
        if predicate.is_some() {
            // Intel's compiler puts this instruction, which changes nothing, before every conditional branch on
            // Gen12LP. Without the silicon to test on, we keep its precaution.
            let r0 = Operand::new(OperandKind::Reg(Reg::HEADER, 0), Type::W, 2);
            let dummy = Instruction::alu(Opcode::Csel, 4, r0, &[r0; 3]).unmasked();
            self.code.push(Instruction { condition: Some(Condition::Eq), ..dummy });
        }
        self.code.push(Instruction { predicate, ..Instruction::new(Op::Branch(branch), self.program.simd) });
    }

    fn label(&mut self, label: Label) {
        self.code.push(Instruction::new(Op::Label(label), 1));
    }
}
