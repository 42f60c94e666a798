//! One hardware thread of an execution unit.

mod alu;
mod flow;
mod message;
mod registers;
mod scoreboard;

use self::flow::ChannelFlow;
pub(crate) use self::message::Ports;
use self::registers::Registers;
use self::scoreboard::Scoreboard;
use crate::isa::{DecodedProgram, Instruction, InstructionKind, Predicate};
use crate::{Counters, Refusal, SimOptions};

/// Why a thread stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    Barrier,
    End,
    /// Its turn is over, or has not begun. Turns are limited, since it may be spinning until another thread acts.
    Runnable,
}

/// How many times a thread may jump back before the others get their turn.
const TRIPS_IN_A_TURN: u32 = 256;

pub(crate) struct Thread {
    registers: Registers,
    flow: ChannelFlow,
    scoreboard: Scoreboard,
    options: SimOptions,
    /// The start of this thread's scratch space, from the general state base.
    scratch: u32,
    signalled_barrier: bool,
}

impl Thread {
    pub fn new(options: SimOptions) -> Self {
        Self {
            registers: Registers::new(),
            flow: ChannelFlow::default(),
            scoreboard: Scoreboard::new(options),
            options,
            scratch: 0,
            signalled_barrier: false,
        }
    }

    pub fn start(&mut self, channels: u32, header: [u32; 8], per_thread: &[u8], cross_thread: &[u8]) {
        self.registers.reset(&[header.map(u32::to_le_bytes).as_flattened(), per_thread, cross_thread]);
        self.flow.reset(channels);
        self.scoreboard = Scoreboard::new(self.options);
        self.scratch = header[5] & !0x3ff;
        self.signalled_barrier = false;
    }

    pub fn run(
        &mut self,
        program: &DecodedProgram,
        ports: &mut Ports,
        counters: &mut Counters,
    ) -> Result<Pause, Refusal> {
        let mut trips = 0;
        while trips < TRIPS_IN_A_TURN {
            let instruction = &program.instructions[self.flow.next as usize];
            self.flow.next += 1;
            counters.instructions += 1;
            if self.options.contrary_partner && self.flow.active == 0 && !instruction.no_mask {
                self.scoreboard.drop_instruction(instruction);
            } else {
                self.scoreboard.issue(instruction, self.flow.active)?;
            }
            let all = u32::MAX >> (32 - instruction.width);
            let enabled =
                if instruction.no_mask { all } else { self.flow.active >> instruction.first_channel & all };
            let predicate = self.predicate(instruction);
            match &instruction.kind {
                InstructionKind::Alu(_) if enabled == 0 => {}
                InstructionKind::Alu(alu) => {
                    alu::execute(&mut self.registers, instruction, alu, enabled, predicate)?
                }
                InstructionKind::Branch(branch) => {
                    let after = self.flow.next;
                    self.flow.branch(instruction, *branch, predicate, self.options)?;
                    if self.flow.next != after {
                        self.scoreboard.drain_pipeline();
                    }
                    trips += u32::from(self.flow.next < after);
                }
                InstructionKind::Send(send) => {
                    counters.messages += 1;
                    if send.ends_thread {
                        self.flow.check_converged(instruction)?;
                        return message::end_thread(instruction, send).map(|()| Pause::End);
                    }
                    self.send(instruction, send, enabled & predicate, ports)?;
                }
                InstructionKind::WaitForBarrier if self.signalled_barrier => {
                    self.signalled_barrier = false;
                    return Ok(Pause::Barrier);
                }
                InstructionKind::WaitForBarrier if self.flow.active != 0 => {
                    return Err(Refusal::Hang("a thread waits for a barrier that it did not signal".into()));
                }
                InstructionKind::WaitForBarrier | InstructionKind::Nop | InstructionKind::Sync { .. } => {}
            }
        }
        Ok(Pause::Runnable)
    }

    /// A bit for each of the instruction's channels.
    #[inline]
    fn predicate(&self, instruction: &Instruction) -> u32 {
        let flags = self.registers.flags(instruction.flag);
        let in_groups = |size: u32, holds: fn(u32, u32) -> bool| {
            let groups = (0..32).step_by(size as usize).map(|first| u32::MAX >> (32 - size) << first);
            groups.filter(|&group| holds(flags & group, group)).fold(0, |set, group| set | group)
        };
        let channels = match instruction.predicate {
            Predicate::None => return u32::MAX,
            Predicate::PerChannel => flags,
            Predicate::Any(size) => in_groups(size, |set, _| set != 0),
            Predicate::All(size) => in_groups(size, |set, group| set == group),
        };
        (if instruction.invert { !channels } else { channels }) >> instruction.first_channel
    }
}

/// The indices of the set bits, lowest first.
fn channels(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let channel = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        channel
    })
}
