//! Moves values to scratch space until the rest fit.
//!
//! A spilled class simply gets a place in scratch space, and from then on only copies name it. Those become
//! messages at the very end, so the checker sees them as the copies that they are.

use super::allocate::{Assignment, RegLocation, live_intervals};
use super::coalesce::Classes;
use super::liveness::{Interval, Liveness};
use super::message::Message;
use super::{GRF_BYTES, GRF_COUNT, Instruction, MachineProgram, Op, OperandKind, Reg, RegKind};

/// Each round of spilling keeps this many more registers free: for the temporaries of fills and spills, and for the gaps
/// between the lists of messages.
const RESERVE_STEP: u32 = 8;

#[derive(Default)]
pub struct Spiller {
    reserve: u32,
}

impl Spiller {
    /// Spills enough to leave more registers free than the last time. False if that cannot help.
    pub fn spill_more(
        &mut self,
        program: &mut MachineProgram,
        liveness: &Liveness,
        classes: &mut Classes,
    ) -> bool {
        self.reserve += RESERVE_STEP;
        if program.simd != 8 || self.reserve >= GRF_COUNT as u32 {
            return false;
        }
        choose(program, liveness, classes, (GRF_COUNT as u32 - self.reserve) * u32::from(GRF_BYTES));
        for block in 0..program.blocks.len() {
            let mut rewritten = Vec::new();
            for instruction in std::mem::take(&mut program.blocks[block].instructions) {
                rewrite(program, classes, instruction, &mut rewritten);
            }
            program.blocks[block].instructions = rewritten;
        }
        true
    }
}

/// By leader: how often each class is read or written, taking each loop to run 8 times.
fn spill_costs(program: &MachineProgram, classes: &Classes) -> Vec<f32> {
    let mut frequency = vec![1.0f32; program.blocks.len()];
    for (first, last) in program.loops() {
        for weight in &mut frequency[first..=last] {
            *weight *= 8.0;
        }
    }
    let mut cost = vec![0.0; program.regs.len()];
    for (block, weight) in program.blocks.iter().zip(frequency) {
        for instruction in &block.instructions {
            let is_coalesced = program
                .as_copy(instruction)
                .is_some_and(|(to, from)| classes.leader(to) == classes.leader(from));
            if is_coalesced {
                continue;
            }
            for reg in instruction.reads().chain(instruction.writes()) {
                cost[classes.leader(reg).index()] += weight;
            }
        }
    }
    cost
}

/// Wherever more than `budget` bytes are live, evicts the class that is used least for the time that it stays.
fn choose(program: &MachineProgram, liveness: &Liveness, classes: &mut Classes, budget: u32) {
    let cost = spill_costs(program, classes);
    let intervals = program.all_regs().zip(live_intervals(program, liveness, classes));
    let mut intervals: Vec<_> = intervals
        .filter(|&(reg, _)| !classes.is_spilled(reg))
        .filter_map(|(reg, interval)| Some((interval?, reg)))
        .collect();
    intervals.sort_unstable();
    let mut live = Vec::new();
    for (interval, reg) in intervals {
        live.push((interval, reg));
        live.retain(|(other, _)| other.end >= interval.start);
        while live.iter().map(|&(_, reg)| u32::from(program.size(reg))).sum::<u32>() > budget {
            let gain =
                |&(other, reg): &(Interval, Reg)| (other.end - interval.start) as f32 / cost[reg.index()];
            let may_spill =
                |reg: Reg| program.kind(reg) == RegKind::Varying && !classes.is_spill_temporary(reg);
            let candidates = live.iter().enumerate().filter(|&(_, &(_, reg))| may_spill(reg));
            let Some((victim, _)) = candidates.max_by(|(_, a), (_, b)| gain(a).total_cmp(&gain(b))) else {
                break;
            };
            classes.spill(live.swap_remove(victim).1);
        }
    }
}

/// Makes `instruction` work on short-lived temporaries for its spilled registers.
fn rewrite(
    program: &mut MachineProgram,
    classes: &Classes,
    mut instruction: Instruction,
    out: &mut Vec<Instruction>,
) {
    // A copy can stay as it is, and become the spill or the fill itself. But a fill ignores the execution mask, so it may
    // only write a temporary, in which no waiting channel has a value.
    if let Some((to, from)) = program.as_copy(&instruction)
        && (classes.leader(to) == classes.leader(from)
            || !classes.is_spilled(from)
            || classes.is_spill_temporary(to))
    {
        return out.push(instruction);
    }
    let mut fills = Vec::<(Reg, Reg)>::new();
    let mut spills = Vec::new();
    let mut replace = |reg: &mut Reg, is_written: bool, is_listed: bool| {
        if !classes.is_spilled(*reg) {
            return;
        }
        // Two sources can share a fill, unless a message dictates the register's place.
        let earlier = fills.iter().find(|&&(_, from)| from == *reg && !is_written && !is_listed);
        *reg = earlier.map(|&(temporary, _)| temporary).unwrap_or_else(|| {
            let temporary = program.new_reg(RegKind::Varying);
            if is_written {
                spills.push((*reg, temporary))
            } else {
                fills.push((temporary, *reg))
            }
            temporary
        });
    };
    let sources = instruction.sources.iter_mut().map(|source| (source, false));
    for (operand, is_written) in sources.chain([(&mut instruction.destination, true)]) {
        if let OperandKind::Reg(reg, _) = &mut operand.kind {
            replace(reg, is_written, false);
        }
    }
    if let Op::Send(message) = &mut instruction.op {
        for reg in message.address.iter_mut().chain(&mut message.data) {
            replace(reg, false, true);
        }
        for reg in &mut message.response {
            replace(reg, true, true);
        }
    }
    let copy = |(to, from)| Instruction::copy(program.simd, to, from);
    out.extend(fills.into_iter().map(copy));
    out.push(instruction);
    out.extend(spills.into_iter().map(copy));
}

/// Drops the copies within one place, and turns those to and from scratch space into messages.
pub fn lower_copies(program: &mut MachineProgram, assignment: &Assignment) {
    for block in 0..program.blocks.len() {
        let mut lowered = Vec::new();
        for instruction in std::mem::take(&mut program.blocks[block].instructions) {
            let Some((to, from)) = program.as_copy(&instruction) else {
                lowered.push(instruction);
                continue;
            };
            match (assignment.location(to), assignment.location(from)) {
                (destination, source) if destination == source => {}
                (RegLocation::Scratch(offset), _) => {
                    lowered.push(Instruction::send(Message::spill(offset, from), program.simd))
                }
                (_, RegLocation::Scratch(offset)) => {
                    lowered.push(Instruction::send(Message::fill(offset, to), program.simd))
                }
                _ => lowered.push(instruction),
            }
        }
        program.blocks[block].instructions = lowered;
    }
}
