//! Moves values to scratch space until the rest fit.
//!
//! A spilled class simply gets a place in scratch space, and from then on only copies name it. Those become
//! messages at the very end, so the checker sees them as the copies that they are.

use super::allocate::{Assignment, Location, tenures};
use super::coalesce::Classes;
use super::liveness::Liveness;
use super::message::Message;
use super::{GRF_BYTES, GRF_COUNT, Instruction, Op, Place, Program, Reg, RegKind};

/// Room for the values on their way in and out, and for gaps between the lists of messages.
const RESERVE_STEP: u32 = 8;

#[derive(Default)]
pub struct Spiller {
    reserve: u32,
}

impl Spiller {
    /// Spills enough to leave more registers free than the last time. False if that cannot help.
    pub fn relieve(&mut self, program: &mut Program, liveness: &Liveness, classes: &mut Classes) -> bool {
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

/// Wherever more than `budget` bytes are live, evicts the class that is used least for the time that it stays.
fn choose(program: &Program, liveness: &Liveness, classes: &mut Classes, budget: u32) {
    let mut frequency = vec![1.0f32; program.blocks.len()];
    program
        .loops()
        .for_each(|(first, last)| frequency[first..=last].iter_mut().for_each(|weight| *weight *= 8.0));
    let mut cost = vec![0.0; program.regs.len()];
    for (block, weight) in program.blocks.iter().zip(frequency) {
        for instruction in &block.instructions {
            if program
                .as_copy(instruction)
                .is_none_or(|(to, from)| classes.leader(to) != classes.leader(from))
            {
                instruction
                    .reads()
                    .chain(instruction.writes())
                    .for_each(|reg| cost[classes.leader(reg).index()] += weight);
            }
        }
    }
    let tenures = program.all_regs().zip(tenures(program, liveness, classes));
    let mut tenures: Vec<_> = tenures
        .filter(|&(reg, _)| !classes.is_spilled(reg))
        .filter_map(|(reg, tenure)| Some((tenure?, reg)))
        .collect();
    tenures.sort_unstable();
    let mut live = Vec::new();
    for (tenure, reg) in tenures {
        live.push((tenure, reg));
        live.retain(|(other, _)| other.end >= tenure.start);
        while live.iter().map(|&(_, reg)| u32::from(program.size(reg))).sum::<u32>() > budget {
            let gain =
                |&index: &usize| (live[index].0.end - tenure.start) as f32 / cost[live[index].1.index()];
            let may_go = |&index: &usize| {
                program.kind(live[index].1) == RegKind::Varying && !classes.is_stand_in(live[index].1)
            };
            let Some(victim) = (0..live.len()).filter(may_go).max_by(|a, b| gain(a).total_cmp(&gain(b)))
            else {
                break;
            };
            classes.spill(live.swap_remove(victim).1);
        }
    }
}

/// Makes `instruction` work on short-lived stand-ins for its spilled registers.
fn rewrite(
    program: &mut Program,
    classes: &Classes,
    mut instruction: Instruction,
    out: &mut Vec<Instruction>,
) {
    // A fill ignores the execution mask, so it may only write a stand-in, which no waiting channel has a part in.
    if let Some((to, from)) = program.as_copy(&instruction)
        && (classes.leader(to) == classes.leader(from)
            || !classes.is_spilled(from)
            || classes.is_stand_in(to))
    {
        return out.push(instruction);
    }
    let mut fills = Vec::<(Reg, Reg)>::new();
    let mut spills = Vec::new();
    let mut replace = |reg: &mut Reg, is_written: bool, is_listed: bool| {
        if !classes.is_spilled(*reg) {
            return;
        }
        let earlier = fills.iter().find(|&&(_, from)| from == *reg && !is_written && !is_listed);
        *reg = earlier.map(|&(stand_in, _)| stand_in).unwrap_or_else(|| {
            let stand_in = program.new_reg(RegKind::Varying);
            if is_written {
                spills.push((*reg, stand_in))
            } else {
                fills.push((stand_in, *reg))
            }
            stand_in
        });
    };
    let sources = instruction.sources.iter_mut().map(|source| (source, false));
    for (operand, is_written) in sources.chain([(&mut instruction.destination, true)]) {
        if let Place::Reg(reg, _) = &mut operand.place {
            replace(reg, is_written, false);
        }
    }
    if let Op::Send(message) = &mut instruction.op {
        message.address.iter_mut().chain(&mut message.data).for_each(|reg| replace(reg, false, true));
        message.response.iter_mut().for_each(|reg| replace(reg, true, true));
    }
    let copy = |(to, from)| Instruction::copy(program.simd, to, from);
    out.extend(fills.into_iter().map(copy).chain([instruction]).chain(spills.into_iter().map(copy)));
}

/// Drops the copies within one place, and turns those to and from scratch space into messages.
pub fn lower_copies(program: &mut Program, assignment: &Assignment) {
    for block in 0..program.blocks.len() {
        let mut lowered = Vec::new();
        for instruction in std::mem::take(&mut program.blocks[block].instructions) {
            let Some((to, from)) = program.as_copy(&instruction) else {
                lowered.push(instruction);
                continue;
            };
            match (assignment.location(to), assignment.location(from)) {
                (destination, source) if destination == source => {}
                (Location::Scratch(offset), _) => {
                    lowered.push(Instruction::send(Message::spill(offset, from), program.simd))
                }
                (_, Location::Scratch(offset)) => {
                    lowered.push(Instruction::send(Message::fill(offset, to), program.simd))
                }
                _ => lowered.push(instruction),
            }
        }
        program.blocks[block].instructions = lowered;
    }
}
