//! Control flow. A channel that branches away is parked at its target, until the thread gets there.

use crate::isa::{Branch, BranchOp, Instruction};
use crate::{Refusal, SimOptions};

#[derive(Default)]
pub(super) struct ChannelFlow {
    /// The index of the next instruction.
    pub next: u32,
    pub active: u32,
    dispatched: u32,
    /// (instruction index, channels)
    parked: Vec<(u32, u32)>,
}

impl ChannelFlow {
    pub fn reset(&mut self, channels: u32) {
        self.next = 0;
        self.active = channels;
        self.dispatched = channels;
        self.parked.clear();
    }

    pub fn branch(
        &mut self,
        instruction: &Instruction,
        Branch { op, jip, uip }: Branch,
        predicate: u32,
        options: SimOptions,
    ) -> Result<(), Refusal> {
        if instruction.no_mask
            || instruction.first_channel != 0
            || u64::from(self.dispatched) >> instruction.width != 0
        {
            return Err(instruction.illegal("a branch must cover all of the thread's channels"));
        }
        let after = self.next;
        let here = after - 1;
        match op {
            BranchOp::If => self.park(!predicate, jip),
            BranchOp::Else => {
                self.park(u32::MAX, uip);
                self.wake(after);
            }
            BranchOp::Goto => self.park(predicate, uip),
            // Its UIP is the loop's `while`, and the channels resume behind that.
            BranchOp::Break => self.park(predicate, uip + 1),
            BranchOp::Endif | BranchOp::Join => self.wake(here),
            BranchOp::While | BranchOp::GotoBack => {
                let had_channels = self.active != 0;
                self.park(!predicate, after);
                if self.active != 0 || (options.contrary_partner && had_channels) {
                    self.next = uip;
                    return Ok(());
                }
                if op == BranchOp::While {
                    self.wake(after);
                    return self.check_none_left_behind(instruction);
                }
            }
        }
        if self.active == 0 && !options.contrary_partner {
            self.next = jip;
            if op == BranchOp::If {
                self.wake(jip);
            }
        }
        self.check_none_left_behind(instruction)
    }

    pub fn check_converged(&self, instruction: &Instruction) -> Result<(), Refusal> {
        if self.parked.is_empty() {
            Ok(())
        } else {
            Err(instruction.illegal("the thread ends while channels wait"))
        }
    }

    fn check_none_left_behind(&self, instruction: &Instruction) -> Result<(), Refusal> {
        if self.parked.iter().any(|&(at, _)| at < self.next) {
            return Err(
                instruction.illegal("the thread has passed the place where some of its channels wait")
            );
        }
        Ok(())
    }

    fn park(&mut self, channels: u32, at: u32) {
        if self.active & channels != 0 {
            self.parked.push((at, self.active & channels));
            self.active &= !channels;
        }
    }

    fn wake(&mut self, here: u32) {
        self.parked.retain(|&(at, channels)| {
            if at == here {
                self.active |= channels;
            }
            at != here
        });
    }
}
