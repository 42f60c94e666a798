//! Proves an allocation right, without trusting the liveness, coalescing or spilling that led to it.
//!
//! It follows one work-item through the program, and keeps the set of virtual registers whose places really hold
//! their values. A write evicts whatever shares its bytes, and every read must find its register in the set.
//! When the work-item waits, the thread runs on for others, and their writes can evict its values too.

use fixedbitset::FixedBitSet;

use super::allocate::{Assignment, Location};
use super::{GRF_BYTES, GRF_COUNT, Instruction, Program, Reg, RegKind};

struct Checker<'a> {
    program: &'a Program,
    assignment: &'a Assignment,
    /// Who lives in each 32 bytes: the general registers, then scratch space.
    residents: Vec<Vec<Reg>>,
}

pub fn check(program: &Program, assignment: &Assignment) -> Result<(), String> {
    let rows = GRF_COUNT + (assignment.spill_bytes / u32::from(GRF_BYTES)) as usize;
    let mut checker = Checker { program, assignment, residents: vec![Vec::new(); rows] };
    for reg in program.all_regs() {
        for row in checker.rows(reg) {
            checker.residents.get_mut(row).ok_or_else(|| format!("{reg:?} lies past the end"))?.push(reg);
        }
    }
    program.instructions().try_for_each(|instruction| checker.check_places(instruction))?;
    checker.check_values()
}

impl Checker<'_> {
    fn bytes(&self, reg: Reg) -> std::ops::Range<usize> {
        let start = match self.assignment.location(reg) {
            Location::Unused => return 0..0,
            Location::Grf(byte) => byte.into(),
            Location::Scratch(byte) => GRF_COUNT * 32 + byte as usize,
        };
        start..start + usize::from(self.program.size(reg))
    }

    fn rows(&self, reg: Reg) -> std::ops::Range<usize> {
        self.bytes(reg).start / 32..self.bytes(reg).end.div_ceil(32)
    }

    /// The registers that share a byte with `reg`, itself among them.
    fn neighbours(&self, reg: Reg) -> impl Iterator<Item = Reg> {
        let bytes = self.bytes(reg);
        let overlaps =
            move |&other: &Reg| self.bytes(other).start < bytes.end && bytes.start < self.bytes(other).end;
        self.residents[self.rows(reg)].iter().flatten().copied().filter(overlaps)
    }

    fn check_places(&self, instruction: &Instruction) -> Result<(), String> {
        let copy = self.program.as_copy(instruction);
        let is_in_scratch = |reg| matches!(self.assignment.location(reg), Location::Scratch(_));
        for reg in instruction.reads().chain(instruction.writes()) {
            let bytes = self.bytes(reg);
            let is_sound = match self.program.kind(reg) {
                _ if is_in_scratch(reg) => copy.is_some_and(|(to, from)| {
                    self.bytes(to) == self.bytes(from) || !(is_in_scratch(to) && is_in_scratch(from))
                }),
                RegKind::Fixed(number) => bytes == (32 * usize::from(number)..32 * usize::from(number) + 32),
                _ => {
                    !bytes.is_empty()
                        && bytes.start.is_multiple_of(bytes.len().min(64))
                        && bytes.end <= GRF_COUNT * 32
                }
            };
            if !is_sound {
                return Err(format!("{reg:?} cannot be used at {:?}", self.assignment.location(reg)));
            }
        }
        for list in instruction.message().into_iter().flat_map(|message| message.lists()) {
            if list.windows(2).any(|pair| self.bytes(pair[0]).end != self.bytes(pair[1]).start) {
                return Err(format!("{list:?} do not follow each other"));
            }
        }
        Ok(())
    }

    fn check_values(&self) -> Result<(), String> {
        let Program { blocks, regs, .. } = self.program;
        let evicted: Vec<_> = (0..blocks.len()).map(|block| self.evicted_while_waiting(block)).collect();
        let loops: Vec<_> = self.program.loops().collect();
        let mut on_entry = vec![None::<FixedBitSet>; blocks.len()];
        let mut given = FixedBitSet::with_capacity(regs.len());
        given.extend((0..regs.len()).filter(|&reg| matches!(regs[reg], RegKind::Fixed(_))));
        on_entry[0] = Some(given);

        let mut pending = std::collections::BTreeSet::from([0]);
        while let Some(block) = pending.pop_first() {
            let mut held = on_entry[block].clone().expect("a pending block has been reached");
            for instruction in &blocks[block].instructions {
                self.step(instruction, &mut held)
                    .map_err(|reg| format!("block {block} reads {reg:?}, which was overwritten"))?;
            }
            for &target in blocks[block].exit.targets() {
                let left =
                    loops.iter().filter(|&&(first, last)| (first..=last).contains(&block) && target > last);
                let earliest = left.map(|&(first, _)| first).min().unwrap_or(block + 1);
                let mut arriving = held.clone();
                (earliest..target).for_each(|passed| arriving.difference_with(&evicted[passed]));
                if let Some(known) = &on_entry[target] {
                    if known.is_subset(&arriving) {
                        continue;
                    }
                    arriving.intersect_with(known);
                }
                on_entry[target] = Some(arriving);
                pending.insert(target);
            }
        }
        Ok(())
    }

    fn step(&self, instruction: &Instruction, held: &mut FixedBitSet) -> Result<(), Reg> {
        let begun = instruction.writes().filter(|_| instruction.continues);
        if let Some(lost) = instruction.reads().chain(begun).find(|reg| !held.contains(reg.index())) {
            return Err(lost);
        }
        for reg in instruction.writes() {
            if !self.changes_nothing(instruction) {
                self.neighbours(reg).for_each(|neighbour| held.remove(neighbour.index()));
            }
            held.insert(reg.index());
        }
        Ok(())
    }

    fn changes_nothing(&self, instruction: &Instruction) -> bool {
        self.program.as_copy(instruction).is_some_and(|(to, from)| self.bytes(to) == self.bytes(from))
    }

    /// What a work-item loses when others run `block`. A masked write to a varying register spares its dword there.
    fn evicted_while_waiting(&self, block: usize) -> FixedBitSet {
        let is_varying = |reg| self.program.kind(reg) == RegKind::Varying;
        let mut evicted = FixedBitSet::with_capacity(self.program.regs.len());
        for instruction in self.program.blocks[block]
            .instructions
            .iter()
            .filter(|instruction| !self.changes_nothing(instruction))
        {
            let is_fill =
                instruction.reads().any(|reg| matches!(self.assignment.location(reg), Location::Scratch(_)));
            for reg in instruction.writes() {
                let is_masked = is_varying(reg) && !instruction.no_mask && !is_fill;
                evicted.extend(
                    self.neighbours(reg).filter(|&other| !(is_masked && is_varying(other))).map(Reg::index),
                );
            }
        }
        evicted
    }
}
