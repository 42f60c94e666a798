//! Proves an allocation right, without trusting the liveness, coalescing or spilling that led to it.
//!
//! It follows one work-item through the program, and keeps the set of virtual registers whose places really hold
//! their values. A write evicts whatever shares its bytes, and every read must find its register in the set.
//! When the work-item waits, the thread runs on for others, and their writes can evict its values too.

use std::collections::BTreeSet;
use std::ops::Range;

use super::allocate::{Assignment, Location};
use super::{GRF_BYTES, GRF_COUNT, Instruction, Program, Reg, RegKind};

/// Places are bytes of the general registers, and then of scratch space. A row is one register's worth of them.
const ROW: usize = GRF_BYTES as usize;
const SCRATCH: usize = GRF_COUNT * ROW;

/// (row, register), so that a write finds whom it evicts. A register is held if it is there for each of its rows.
type Held = BTreeSet<(usize, Reg)>;

/// The blocks that write one dword, in order.
#[derive(Clone, Default)]
struct Writers {
    all: Vec<usize>,
    /// Those that do not spare a waiting work-item's part of a varying register.
    unmasked: Vec<usize>,
}

struct Checker<'a> {
    program: &'a Program,
    assignment: &'a Assignment,
}

pub fn check(program: &Program, assignment: &Assignment) -> Result<(), String> {
    let checker = Checker { program, assignment };
    if let Some(reg) = program.all_regs().find(|&reg| checker.bytes(reg).end > checker.end()) {
        return Err(format!("{reg:?} lies past the end"));
    }
    program.instructions().try_for_each(|instruction| checker.check_places(instruction))?;
    checker.check_values()
}

impl Checker<'_> {
    fn end(&self) -> usize {
        SCRATCH + self.assignment.spill_bytes as usize
    }

    fn bytes(&self, reg: Reg) -> Range<usize> {
        let start = match self.assignment.location(reg) {
            Location::Unused => return 0..0,
            Location::Grf(byte) => byte.into(),
            Location::Scratch(byte) => SCRATCH + byte as usize,
        };
        start..start + usize::from(self.program.size(reg))
    }

    fn dwords(&self, reg: Reg) -> Range<usize> {
        let bytes = self.bytes(reg);
        bytes.start / 4..bytes.end.div_ceil(4)
    }

    /// What stands for `reg` in a [`Held`].
    fn entries(&self, reg: Reg) -> impl Iterator<Item = (usize, Reg)> {
        let bytes = self.bytes(reg);
        (bytes.start / ROW..bytes.end.div_ceil(ROW)).map(move |row| (row, reg))
    }

    fn is_in_scratch(&self, reg: Reg) -> bool {
        matches!(self.assignment.location(reg), Location::Scratch(_))
    }

    fn is_varying(&self, reg: Reg) -> bool {
        self.program.kind(reg) == RegKind::Varying
    }

    fn check_places(&self, instruction: &Instruction) -> Result<(), String> {
        let copy = self.program.as_copy(instruction);
        for reg in instruction.reads().chain(instruction.writes()) {
            let bytes = self.bytes(reg);
            let is_sound = match self.program.kind(reg) {
                _ if self.is_in_scratch(reg) => copy.is_some_and(|(to, from)| {
                    self.bytes(to) == self.bytes(from)
                        || !(self.is_in_scratch(to) && self.is_in_scratch(from))
                }),
                RegKind::Fixed(number) => {
                    bytes == (ROW * usize::from(number)..ROW * usize::from(number) + ROW)
                }
                _ => {
                    !bytes.is_empty()
                        && bytes.start.is_multiple_of(bytes.len().min(2 * ROW))
                        && bytes.end <= SCRATCH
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
        let blocks = &self.program.blocks;
        let writers = self.writers();
        let loops: Vec<_> = self.program.loops().collect();
        let mut on_entry = vec![None::<Held>; blocks.len()];
        let given =
            self.program.all_regs().filter(|&reg| matches!(self.program.kind(reg), RegKind::Fixed(_)));
        on_entry[0] = Some(given.flat_map(|reg| self.entries(reg)).collect());

        let mut pending = BTreeSet::from([0]);
        while let Some(block) = pending.pop_first() {
            let mut held = on_entry[block].clone().expect("a pending block has been reached");
            for instruction in &blocks[block].instructions {
                self.step(instruction, &mut held)
                    .map_err(|reg| format!("block {block} reads {reg:?}, which was overwritten"))?;
            }
            for &target in blocks[block].exit.targets() {
                let left =
                    loops.iter().filter(|&&(first, last)| (first..=last).contains(&block) && target > last);
                let passed = left.map(|&(first, _)| first).min().unwrap_or(block + 1)..target;
                let survives =
                    |&(_, reg): &(usize, Reg)| !self.is_evicted_while_waiting(reg, &passed, &writers);
                let arriving: Held = match &on_entry[target] {
                    Some(known) => known.intersection(&held).copied().filter(survives).collect(),
                    None => held.iter().copied().filter(survives).collect(),
                };
                if on_entry[target].as_ref() != Some(&arriving) {
                    on_entry[target] = Some(arriving);
                    pending.insert(target);
                }
            }
        }
        Ok(())
    }

    fn step(&self, instruction: &Instruction, held: &mut Held) -> Result<(), Reg> {
        let begun = instruction.writes().filter(|_| instruction.continues);
        let is_lost = |&reg: &Reg| self.entries(reg).any(|entry| !held.contains(&entry));
        if let Some(lost) = instruction.reads().chain(begun).find(is_lost) {
            return Err(lost);
        }
        for reg in instruction.writes() {
            if !self.changes_nothing(instruction) {
                self.evict(self.bytes(reg), held);
            }
            held.extend(self.entries(reg));
        }
        Ok(())
    }

    fn evict(&self, written: Range<usize>, held: &mut Held) {
        let rows = (written.start / ROW, Reg(0))..(written.end.div_ceil(ROW), Reg(0));
        let overlaps = |bytes: Range<usize>| bytes.start < written.end && written.start < bytes.end;
        held.extract_if(rows, |&(_, reg)| overlaps(self.bytes(reg))).for_each(drop);
    }

    fn changes_nothing(&self, instruction: &Instruction) -> bool {
        self.program.as_copy(instruction).is_some_and(|(to, from)| self.bytes(to) == self.bytes(from))
    }

    /// By dword.
    fn writers(&self) -> Vec<Writers> {
        let mut writers = vec![Writers::default(); self.end().div_ceil(4)];
        for (index, block) in self.program.blocks.iter().enumerate() {
            let note = |blocks: &mut Vec<usize>| {
                if blocks.last() != Some(&index) {
                    blocks.push(index);
                }
            };
            for instruction in
                block.instructions.iter().filter(|instruction| !self.changes_nothing(instruction))
            {
                let is_fill = instruction.reads().any(|reg| self.is_in_scratch(reg));
                for reg in instruction.writes() {
                    let is_masked = self.is_varying(reg) && !instruction.no_mask && !is_fill;
                    for Writers { all, unmasked } in &mut writers[self.dwords(reg)] {
                        note(all);
                        if !is_masked {
                            note(unmasked);
                        }
                    }
                }
            }
        }
        writers
    }

    /// Whether a work-item loses `reg` when others run the blocks that it has `passed`.
    fn is_evicted_while_waiting(&self, reg: Reg, passed: &Range<usize>, writers: &[Writers]) -> bool {
        !passed.is_empty()
            && writers[self.dwords(reg)].iter().any(|Writers { all, unmasked }| {
                let blocks = if self.is_varying(reg) { unmasked } else { all };
                let next = blocks.get(blocks.partition_point(|&block| block < passed.start));
                next.is_some_and(|block| passed.contains(block))
            })
    }
}
