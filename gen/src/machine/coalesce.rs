//! Gives both ends of a copy one place, so that the copy vanishes.
//!
//! Selection copies freely, into phis and into the payloads of messages. Two registers may share a place unless
//! one is written while the other is live (Chaitin, 1981). Only varying registers are merged: their writes obey
//! the execution mask, so what holds for one work-item holds for the thread.

use std::collections::BTreeMap;

use rangemap::RangeInclusiveSet;
use rustc_hash::FxHashMap;

use super::liveness::Liveness;
use super::{MachineProgram, Reg};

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

    /// A register that was made after coalescing carries a value to or from scratch space, so it cannot be spilled itself.
    pub fn is_spill_temporary(&self, reg: Reg) -> bool {
        reg.index() >= self.spilled.len()
    }

    pub fn spill(&mut self, reg: Reg) {
        let leader = self.leader(reg);
        self.spilled[leader.index()] = true;
    }
}

/// A class can grow to the size of the kernel, so testing or merging two walks only the smaller.
struct Class {
    leader: Reg,
    members: Vec<Reg>,
    live: RangeInclusiveSet<u32>,
    /// Where its members are written, and from which register if by a copy.
    writes: BTreeMap<u32, Option<Reg>>,
    /// Whether a member is in a message's list, which dictates its neighbours. Two such classes cannot be merged.
    is_listed: bool,
    /// The registers that a member must not overlap: one is a message's address, and the other is its data.
    rivals: Vec<Reg>,
}

impl Class {
    fn of(reg: Reg, liveness: &Liveness) -> Self {
        Self {
            leader: reg,
            members: vec![reg],
            live: liveness.ranges[reg.index()].iter().map(|range| range.start..=range.end).collect(),
            writes: BTreeMap::new(),
            is_listed: false,
            rivals: Vec::new(),
        }
    }

    fn absorb(&mut self, other: Self) {
        self.members.extend(other.members);
        self.live.extend(other.live);
        self.writes.extend(other.writes);
        self.is_listed |= other.is_listed;
        self.rivals.extend(other.rivals);
    }
}

pub fn coalesce(program: &MachineProgram, liveness: &Liveness) -> Classes {
    let mut copies: Vec<_> = liveness
        .numbered(program)
        .filter_map(|(point, instruction)| Some((point, program.as_copy(instruction)?)))
        .collect();
    // The copies that run most often get the first chance.
    let loops = liveness.loops(program);
    copies.sort_by_cached_key(|&(point, _)| {
        std::cmp::Reverse(loops.iter().filter(|span| (span.start..span.end).contains(&point)).count())
    });
    let mut classes = singletons(program, liveness, copies.iter().flat_map(|&(_, (to, from))| [to, from]));
    // By register: where its class is in `classes`.
    let mut keys: Vec<_> = program.all_regs().collect();

    for (_, (to, from)) in copies {
        let mut pair = [to, from].map(|reg| keys[reg.index()]);
        pair.sort_by_key(|key| classes[key].members.len());
        let [small, large] = pair.map(|key| &classes[&key]);
        if pair[0] == pair[1] || interfere(small, large, &keys) {
            continue;
        }
        let leader = classes[&keys[from.index()]].leader;
        let small = classes.remove(&pair[0]).expect("each key has a class");
        for member in &small.members {
            keys[member.index()] = pair[1];
        }
        let large = classes.get_mut(&pair[1]).expect("each key has a class");
        large.absorb(small);
        large.leader = leader;
    }
    let leader = keys.iter().map(|key| classes.get(key).map_or(*key, |class| class.leader)).collect();
    Classes { leader, spilled: vec![false; keys.len()] }
}

/// A class for each of `regs`.
fn singletons(
    program: &MachineProgram,
    liveness: &Liveness,
    regs: impl Iterator<Item = Reg>,
) -> FxHashMap<Reg, Class> {
    let mut classes = FxHashMap::default();
    for reg in regs {
        classes.entry(reg).or_insert_with(|| Class::of(reg, liveness));
    }
    for (point, instruction) in liveness.numbered(program) {
        let source = program.as_copy(instruction).map(|(_, from)| from);
        for reg in instruction.writes() {
            if let Some(class) = classes.get_mut(&reg) {
                class.writes.insert(point + 1, source);
            }
        }
        let Some(message) = instruction.message() else { continue };
        for reg in message.lists().into_iter().filter(|list| list.len() > 1).flatten() {
            if let Some(class) = classes.get_mut(reg) {
                class.is_listed = true;
            }
        }
        let Some(address) = message.address else { continue };
        for &data in &message.data {
            for (reg, rival) in [(address, data), (data, address)] {
                if let Some(class) = classes.get_mut(&reg) {
                    class.rivals.push(rival);
                }
            }
        }
    }
    classes
}

fn interfere(small: &Class, large: &Class, keys: &[Reg]) -> bool {
    let is_in = |reg: Reg, class: &Class| keys[reg.index()] == keys[class.leader.index()];
    let is_copy_from = |source: &Option<Reg>, class| source.is_some_and(|reg| is_in(reg, class));
    let mut while_small_lives = small.live.iter().flat_map(|range| large.writes.range(range.clone()));
    (small.is_listed && large.is_listed)
        || small.rivals.iter().any(|&rival| is_in(rival, large))
        || small
            .writes
            .iter()
            .any(|(point, source)| large.live.contains(point) && !is_copy_from(source, large))
        || while_small_lives.any(|(_, source)| !is_copy_from(source, small))
}
