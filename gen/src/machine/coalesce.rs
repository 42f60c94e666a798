//! Gives both ends of a copy one place, so that the copy vanishes.
//!
//! Selection copies freely, into phis and into the payloads of messages. Two registers may share a place unless
//! one is written while the other is live (Chaitin, 1981). Only varying registers are merged: their writes obey
//! the execution mask, so what holds for one work-item holds for the thread.

use super::liveness::Liveness;
use super::{Program, Reg};

/// The sets of registers that share a place. Each is named by one of its members.
#[derive(Clone, Debug, Default)]
pub struct Classes {
    /// Registers past the end stand alone.
    leader: Vec<Reg>,
    /// By leader: whether the class lives in scratch space.
    spilled: Vec<bool>,
}

impl Classes {
    pub fn leader(&self, reg: Reg) -> Reg {
        self.leader.get(reg.index()).copied().unwrap_or(reg)
    }

    pub fn is_spilled(&self, reg: Reg) -> bool {
        self.spilled.get(self.leader(reg).index()).is_some_and(|&is_spilled| is_spilled)
    }

    /// Registers that are younger than the classes carry values to and from scratch space, and must stay.
    pub fn is_stand_in(&self, reg: Reg) -> bool {
        reg.index() >= self.spilled.len()
    }

    pub fn spill(&mut self, reg: Reg) {
        let leader = self.leader(reg);
        self.spilled[leader.index()] = true;
    }
}

#[derive(Clone, Default)]
struct Class {
    members: Vec<Reg>,
    /// Where its members are written, and from which register if by a copy.
    writes: Vec<(u32, Option<Reg>)>,
    /// A message has a say in its place. Two messages cannot both have.
    is_listed: bool,
    /// The classes of these are in the same message, whose two payloads must not overlap.
    rivals: Vec<Reg>,
}

pub fn coalesce(program: &Program, liveness: &Liveness) -> Classes {
    let mut leader: Vec<_> = program.all_regs().collect();
    let mut classes = vec![Class::default(); leader.len()];
    let mut copies = Vec::new();
    for (point, instruction) in liveness.numbered(program) {
        let copy = program.as_copy(instruction);
        copies.extend(copy.map(|copy| (point, copy)));
        instruction
            .writes()
            .for_each(|reg| classes[reg.index()].writes.push((point + 1, copy.map(|(_, from)| from))));
        if let Some(message) = instruction.message() {
            let listed = message.lists().into_iter().filter(|list| list.len() > 1).flatten();
            listed.for_each(|reg| classes[reg.index()].is_listed = true);
            for data in &message.data {
                classes[data.index()].rivals.extend(message.address);
            }
        }
    }
    // The copies that run most often get the first chance.
    let loops: Vec<_> =
        program.loops().map(|(first, last)| liveness.blocks[first].hull(liveness.blocks[last])).collect();
    copies.sort_by_cached_key(|&(point, _)| {
        std::cmp::Reverse(loops.iter().filter(|span| (span.start..span.end).contains(&point)).count())
    });

    for (_, (to, from)) in copies {
        let [a, b] = [to, from].map(|reg| leader[reg.index()]);
        for reg in [a, b] {
            if classes[reg.index()].members.is_empty() {
                classes[reg.index()].members.push(reg);
            }
        }
        let disturbs = |writer: Reg, other: Reg| {
            let is_member = |reg: Reg| leader[reg.index()] == other;
            let Class { writes, rivals, .. } = &classes[writer.index()];
            let is_live =
                |point| classes[other.index()].members.iter().any(|&member| liveness.is_live(member, point));
            rivals.iter().copied().any(is_member)
                || writes.iter().any(|&(point, source)| !source.is_some_and(is_member) && is_live(point))
        };
        if a == b
            || (classes[a.index()].is_listed && classes[b.index()].is_listed)
            || disturbs(a, b)
            || disturbs(b, a)
        {
            continue;
        }
        let absorbed = std::mem::take(&mut classes[a.index()]);
        absorbed.members.iter().for_each(|member| leader[member.index()] = b);
        let class = &mut classes[b.index()];
        class.members.extend(absorbed.members);
        class.writes.extend(absorbed.writes);
        class.rivals.extend(absorbed.rivals);
        class.is_listed |= absorbed.is_listed;
    }
    Classes { spilled: vec![false; leader.len()], leader }
}
