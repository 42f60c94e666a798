//! Proves an allocation right, without trusting the liveness, coalescing or spilling that led to it.
//!
//! It follows one work-item through the program, and keeps the set of virtual registers whose places really hold
//! their values. A write evicts whatever shares its bytes, and every read must find its register in the set.
//! When the work-item waits, the thread runs on for others, and their writes can evict its values too.

use std::collections::BTreeSet;
use std::ops::Range;

use smallvec::SmallVec;

use super::allocate::{Assignment, RegLocation};
use super::{GRF_BYTES, GRF_COUNT, Instruction, MachineProgram, Reg, RegKind};

/// Places are bytes of the general registers, and then of scratch space. A row is one register's worth of them.
const ROW: usize = GRF_BYTES as usize;
const SCRATCH: usize = GRF_COUNT * ROW;

/// For each row, the sorted virtual registers whose values it holds. A register is held if all its rows have it.
type HeldRegs = Vec<SmallVec<[Reg; 4]>>;

/// The numbers of some blocks, sorted.
#[derive(Clone, Default)]
struct BlockSet(SmallVec<[u32; 4]>);

impl BlockSet {
    fn add(&mut self, block: usize) {
        if self.0.last() != Some(&(block as u32)) {
            self.0.push(block as u32);
        }
    }

    fn any_in(&self, range: &Range<usize>) -> bool {
        let next = self.0.get(self.0.partition_point(|&block| (block as usize) < range.start));
        next.is_some_and(|&block| (block as usize) < range.end)
    }
}

/// Which blocks write where. A masked write to a varying register spares what waiting work-items have in
/// other varying registers, and nothing else.
struct Writers {
    masked_by_row: Vec<BlockSet>,
    unmasked_by_row: Vec<BlockSet>,
    /// Scalars share a row, so they need this finer table.
    unmasked_by_dword: Vec<BlockSet>,
}

struct AllocationChecker<'a> {
    program: &'a MachineProgram,
    assignment: &'a Assignment,
}

pub fn check(program: &MachineProgram, assignment: &Assignment) -> Result<(), String> {
    let checker = AllocationChecker { program, assignment };
    if let Some(reg) = program.all_regs().find(|&reg| checker.bytes(reg).end > checker.end()) {
        return Err(format!("{reg:?} lies past the end"));
    }
    program.instructions().try_for_each(|instruction| checker.check_places(instruction))?;
    checker.check_values()
}

impl AllocationChecker<'_> {
    fn end(&self) -> usize {
        SCRATCH + self.assignment.spill_bytes as usize
    }

    fn bytes(&self, reg: Reg) -> Range<usize> {
        let start = match self.assignment.location(reg) {
            RegLocation::Unused => return 0..0,
            RegLocation::Grf(byte) => byte.into(),
            RegLocation::Scratch(byte) => SCRATCH + byte as usize,
        };
        start..start + usize::from(self.program.size(reg))
    }

    fn dwords(&self, reg: Reg) -> Range<usize> {
        let bytes = self.bytes(reg);
        bytes.start / 4..bytes.end.div_ceil(4)
    }

    fn rows(&self, reg: Reg) -> Range<usize> {
        let bytes = self.bytes(reg);
        bytes.start / ROW..bytes.end.div_ceil(ROW)
    }

    fn is_in_scratch(&self, reg: Reg) -> bool {
        matches!(self.assignment.location(reg), RegLocation::Scratch(_))
    }

    fn is_varying(&self, reg: Reg) -> bool {
        self.program.kind(reg) == RegKind::Varying
    }

    fn check_places(&self, instruction: &Instruction) -> Result<(), String> {
        let copy = self.program.as_copy(instruction);
        for reg in instruction.reads().chain(instruction.writes()) {
            let bytes = self.bytes(reg);
            let is_sound = match self.program.kind(reg) {
                // Only a copy may name scratch space, and no message goes from one place in it to another.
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
        let mut on_entry = vec![None::<HeldRegs>; blocks.len()];
        let mut given = vec![SmallVec::new(); self.end().div_ceil(ROW)];
        let fixed =
            self.program.all_regs().filter(|&reg| matches!(self.program.kind(reg), RegKind::Fixed(_)));
        for reg in fixed {
            self.hold(reg, &mut given);
        }
        on_entry[0] = Some(given);

        let mut pending = BTreeSet::from([0]);
        while let Some(block) = pending.pop_first() {
            let mut held = on_entry[block].clone().expect("a pending block has been reached");
            for instruction in &blocks[block].instructions {
                self.step(instruction, &mut held)
                    .map_err(|reg| format!("block {block} reads {reg:?}, which was overwritten"))?;
            }
            for &target in blocks[block].exit.targets() {
                // While the work-item waits at the target, others may run the blocks between, and all of any loop that it leaves.
                let loops_left =
                    loops.iter().filter(|&&(first, last)| (first..=last).contains(&block) && target > last);
                let passed = loops_left.map(|&(first, _)| first).min().unwrap_or(block + 1)..target;
                let mut arriving = on_entry[target].as_ref().unwrap_or(&held).clone();
                for (row, regs) in arriving.iter_mut().enumerate() {
                    regs.retain(|reg| {
                        held[row].binary_search(reg).is_ok()
                            && !self.is_evicted_while_waiting(*reg, row, &passed, &writers)
                    });
                }
                if on_entry[target].as_ref() != Some(&arriving) {
                    on_entry[target] = Some(arriving);
                    pending.insert(target);
                }
            }
        }
        Ok(())
    }

    /// Follows one instruction. The error is a register that it needs, and whose value is lost.
    fn step(&self, instruction: &Instruction, held: &mut HeldRegs) -> Result<(), Reg> {
        let begun = instruction.writes().filter(|_| instruction.continues);
        let is_lost = |&reg: &Reg| held[self.rows(reg)].iter().any(|row| row.binary_search(&reg).is_err());
        if let Some(lost) = instruction.reads().chain(begun).find(is_lost) {
            return Err(lost);
        }
        for reg in instruction.writes() {
            if !self.changes_nothing(instruction) {
                self.evict_for(reg, held);
            }
            self.hold(reg, held);
        }
        Ok(())
    }

    fn hold(&self, reg: Reg, held: &mut HeldRegs) {
        for row in &mut held[self.rows(reg)] {
            if let Err(index) = row.binary_search(&reg) {
                row.insert(index, reg);
            }
        }
    }

    fn evict_for(&self, reg: Reg, held: &mut HeldRegs) {
        let written = self.bytes(reg);
        let is_apart = |bytes: Range<usize>| bytes.end <= written.start || written.end <= bytes.start;
        for row in &mut held[self.rows(reg)] {
            row.retain(|other| is_apart(self.bytes(*other)));
        }
    }

    fn changes_nothing(&self, instruction: &Instruction) -> bool {
        self.program.as_copy(instruction).is_some_and(|(to, from)| self.bytes(to) == self.bytes(from))
    }

    fn writers(&self) -> Writers {
        let none = |unit| vec![BlockSet::default(); self.end().div_ceil(unit)];
        let mut writers =
            Writers { masked_by_row: none(ROW), unmasked_by_row: none(ROW), unmasked_by_dword: none(4) };
        for (index, block) in self.program.blocks.iter().enumerate() {
            let add = |places: &mut [BlockSet]| places.iter_mut().for_each(|blocks| blocks.add(index));
            for instruction in
                block.instructions.iter().filter(|instruction| !self.changes_nothing(instruction))
            {
                let is_fill = instruction.reads().any(|reg| self.is_in_scratch(reg));
                for reg in instruction.writes() {
                    if self.is_varying(reg) && !instruction.no_mask && !is_fill {
                        add(&mut writers.masked_by_row[self.rows(reg)]);
                    } else {
                        add(&mut writers.unmasked_by_row[self.rows(reg)]);
                        add(&mut writers.unmasked_by_dword[self.dwords(reg)]);
                    }
                }
            }
        }
        writers
    }

    /// Whether a work-item loses `reg`, which is in `row`, when others run the blocks that it has `passed`.
    fn is_evicted_while_waiting(
        &self,
        reg: Reg,
        row: usize,
        passed: &Range<usize>,
        writers: &Writers,
    ) -> bool {
        match self.program.kind(reg) {
            _ if passed.is_empty() => false,
            RegKind::Varying => writers.unmasked_by_row[row].any_in(passed),
            _ if writers.masked_by_row[row].any_in(passed) => true,
            RegKind::Scalar { .. } => {
                writers.unmasked_by_dword[self.dwords(reg)].iter().any(|blocks| blocks.any_in(passed))
            }
            _ => writers.unmasked_by_row[row].any_in(passed),
        }
    }
}
