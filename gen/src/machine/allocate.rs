//! Linear scan (Poletto and Sarkar, 1999) over the 128 general registers.
//!
//! Each class holds its place from its first live point to its last, with no holes. A hole would be a block
//! that its work-items skip, but the thread runs such blocks for the others, and there writes scalars and
//! message payloads across all channels. For the same reason a value that leaves a loop holds its place through
//! the whole loop: the thread goes round again while the work-items that left are waiting.
//!
//! Scalars are first packed eight to a register. The registers that a message lists are placed together.

use smallvec::SmallVec;

use super::coalesce::Classes;
use super::liveness::{Interval, Liveness};
use super::message::Message;
use super::{GRF_BYTES, GRF_COUNT, Instruction, MachineProgram, Reg, RegKind};
use crate::CodegenError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegLocation {
    Unused,
    /// A byte of the general registers.
    Grf(u16),
    /// A byte of the thread's scratch space.
    Scratch(u32),
}

#[derive(Clone, Debug)]
pub struct Assignment {
    /// By register.
    pub locations: Vec<RegLocation>,
    pub spill_bytes: u32,
}

impl Assignment {
    pub fn location(&self, reg: Reg) -> RegLocation {
        self.locations[reg.index()]
    }

    /// The first byte of a register that an instruction names, once copies are lowered.
    pub fn byte(&self, reg: Reg) -> u16 {
        match self.location(reg) {
            RegLocation::Grf(byte) => byte,
            location => unreachable!("the checker lets no instruction name {location:?}"),
        }
    }
}

/// By leader: the live interval of each class, for which it holds its place.
pub fn live_intervals(
    program: &MachineProgram,
    liveness: &Liveness,
    classes: &Classes,
) -> Vec<Option<Interval>> {
    let mut intervals = vec![None::<Interval>; program.regs.len()];
    for (reg, ranges) in program.all_regs().zip(&liveness.ranges) {
        let interval = &mut intervals[classes.leader(reg).index()];
        *interval = ranges.iter().copied().chain(*interval).reduce(Interval::hull);
    }
    let loops = liveness.loops(program);
    let ending_before = |point| loops.partition_point(|whole| whole.end < point);
    for interval in intervals.iter_mut().flatten() {
        let loops_left = &loops[ending_before(interval.start)..ending_before(interval.end)];
        *interval = loops_left.iter().copied().fold(*interval, Interval::hull);
    }
    intervals
}

/// A request for whole registers, for one interval.
struct RegisterClaim {
    registers: usize,
    interval: Interval,
    /// The classes in it, and the byte where each starts.
    members: SmallVec<[(Reg, u16); 1]>,
}

/// Claims that must get adjacent registers.
type AdjacentClaims = SmallVec<[RegisterClaim; 1]>;

pub fn allocate(
    program: &MachineProgram,
    liveness: &Liveness,
    classes: &Classes,
) -> Result<Assignment, CodegenError> {
    let mut intervals = live_intervals(program, liveness, classes);
    let mut locations = vec![RegLocation::Unused; program.regs.len()];
    let mut fixed = vec![Vec::new(); GRF_COUNT];
    let mut scalars = Vec::new();
    let mut spilled = Vec::new();
    for reg in program.all_regs() {
        match (program.kind(reg), intervals[reg.index()]) {
            (RegKind::Fixed(number), interval) => {
                fixed[usize::from(number)].extend(interval);
                locations[reg.index()] = RegLocation::Grf(u16::from(number) * GRF_BYTES);
            }
            (RegKind::Scalar { .. }, Some(interval)) => scalars.push((interval, reg)),
            (_, Some(interval)) if classes.is_spilled(reg) => spilled.push((interval, reg)),
            _ => continue,
        }
        intervals[reg.index()] = None;
    }
    let mut runs = runs_of_classes(program, classes, intervals);
    runs.extend(pack_scalars(program, scalars).into_iter().map(|claim| AdjacentClaims::from([claim])));
    runs.sort_by_cached_key(|run| run.iter().map(|claim| claim.interval.start).min());

    // Round robin comes first, as it keeps a result away from what a recent send still reads. First fit packs tighter.
    let mut place_all = |rotates| place(&runs, fixed.clone(), rotates, &mut locations).is_some();
    if !(place_all(true) || place_all(false)) {
        let claims = runs.iter().flatten().map(|claim| (claim.interval, claim.registers));
        let needed = peak(claims.chain(fixed.into_iter().flatten().map(|interval| (interval, 1))));
        return Err(CodegenError::OutOfRegisters { simd: program.simd, needed });
    }
    let spill_bytes = place_spills(program, spilled, &mut locations)?;
    let locations = program.all_regs().map(|reg| locations[classes.leader(reg).index()]).collect();
    Ok(Assignment { locations, spill_bytes })
}

/// A run for each list of a message, and one for each other class that has an interval.
fn runs_of_classes(
    program: &MachineProgram,
    classes: &Classes,
    mut intervals: Vec<Option<Interval>>,
) -> Vec<AdjacentClaims> {
    // The interval is taken, so each class makes one claim only.
    let mut claim = |reg: Reg| {
        let leader = classes.leader(reg);
        let registers = usize::from(program.size(reg) / GRF_BYTES);
        Some(RegisterClaim {
            registers,
            interval: intervals[leader.index()].take()?,
            members: [(leader, 0)].into(),
        })
    };
    let mut runs = Vec::<AdjacentClaims>::new();
    for list in program.instructions().filter_map(Instruction::message).flat_map(Message::lists) {
        if list.len() > 1 {
            runs.push(list.iter().filter_map(|&reg| claim(reg)).collect());
        }
    }
    runs.extend(program.all_regs().filter_map(claim).map(|claim| AdjacentClaims::from([claim])));
    runs
}

/// The register pressure: the most registers that are claimed at once.
fn peak(claims: impl Iterator<Item = (Interval, usize)>) -> u32 {
    let changes = |(interval, count): (Interval, usize)| {
        [(interval.start, count as i32), (interval.end + 1, -(count as i32))]
    };
    let mut changes: Vec<_> = claims.flat_map(changes).collect();
    changes.sort_unstable();
    let mut now = 0;
    let mut most = 0;
    for (_, change) in changes {
        now += change;
        most = most.max(now);
    }
    most as u32
}

/// A register that scalars share.
struct Bank {
    claim: RegisterClaim,
    /// For each dword, the first point at which it is free.
    free_from: [u32; 8],
}

impl Bank {
    /// The aligned slot of so many `dwords` that has been free for longest at `point`.
    fn free_slot(&self, dwords: usize, point: u32) -> Option<usize> {
        let is_free = |&slot: &usize| self.free_from[slot..slot + dwords].iter().all(|&free| free <= point);
        (0..8).step_by(dwords).filter(is_free).min_by_key(|&slot| self.free_from[slot])
    }
}

fn pack_scalars(program: &MachineProgram, mut scalars: Vec<(Interval, Reg)>) -> Vec<RegisterClaim> {
    scalars.sort_unstable();
    let mut open = Vec::<Bank>::new();
    let mut closed = Vec::new();
    for (interval, reg) in scalars {
        closed.extend(
            open.extract_if(.., |bank| bank.claim.interval.end < interval.start).map(|bank| bank.claim),
        );
        let dwords = usize::from(program.size(reg) / 4);
        // The scalar goes to the bank whose interval it prolongs least, or else to a new one.
        let choices = open
            .iter()
            .enumerate()
            .filter_map(|(index, bank)| Some((index, bank.free_slot(dwords, interval.start)?)));
        let (index, slot) = choices
            .min_by_key(|&(index, _)| interval.end.saturating_sub(open[index].claim.interval.end))
            .unwrap_or((open.len(), 0));
        if index == open.len() {
            let claim = RegisterClaim { registers: 1, interval, members: SmallVec::new() };
            open.push(Bank { claim, free_from: [0; 8] });
        }
        let Bank { claim, free_from } = &mut open[index];
        claim.interval = claim.interval.hull(interval);
        claim.members.push((reg, 4 * slot as u16));
        free_from[slot..slot + dwords].fill(interval.end + 1);
    }
    closed.extend(open.into_iter().map(|bank| bank.claim));
    closed
}

/// Finds registers for every run, or gives `None`. `taken` has, for each register, the intervals in which it is taken.
/// If it `rotates`, each search starts where the last one ended, and otherwise at r0.
fn place(
    runs: &[AdjacentClaims],
    mut taken: Vec<Vec<Interval>>,
    rotates: bool,
    locations: &mut [RegLocation],
) -> Option<()> {
    let mut cursor = 0;
    for run in runs {
        let now = run.iter().map(|claim| claim.interval.start).min()?;
        let intervals = || run.iter().flat_map(|claim| std::iter::repeat_n(claim.interval, claim.registers));
        let count = intervals().count();
        let alignment = run[0].registers.min(2);
        let fits = |&first: &usize| {
            first.is_multiple_of(alignment)
                && first + count <= GRF_COUNT
                && taken[first..]
                    .iter()
                    .zip(intervals())
                    .all(|(times, interval)| !times.iter().any(|time| time.overlaps(interval)))
        };
        // Scalars fill up from the bottom, where they split the fewest pairs.
        let is_bank = run[0].registers == 1 && run[0].members.len() > 1;
        let start = if rotates && !is_bank { cursor } else { 0 };
        let mut register = (start..GRF_COUNT).chain(0..start).find(fits)?;
        for claim in run {
            for times in &mut taken[register..register + claim.registers] {
                times.retain(|time| time.end >= now);
                times.push(claim.interval);
            }
            for &(reg, byte) in &claim.members {
                locations[reg.index()] = RegLocation::Grf(register as u16 * GRF_BYTES + byte);
            }
            register += claim.registers;
        }
        if !is_bank {
            cursor = register;
        }
    }
    Some(())
}

/// Gives the bytes used, rounded up so that any private variable may follow.
fn place_spills(
    program: &MachineProgram,
    mut spilled: Vec<(Interval, Reg)>,
    locations: &mut [RegLocation],
) -> Result<u32, CodegenError> {
    let slot_size = 4 * u32::from(program.simd);
    let mut last_use = Vec::new();
    spilled.sort_unstable();
    for (interval, reg) in spilled {
        let slot = last_use.iter().position(|&end| end < interval.start).unwrap_or(last_use.len());
        last_use.resize(last_use.len().max(slot + 1), 0);
        last_use[slot] = interval.end;
        locations[reg.index()] = RegLocation::Scratch(slot as u32 * slot_size);
    }
    match last_use.len() as u32 * slot_size {
        bytes @ ..=super::message::MAX_SPILL_BYTES => Ok(bytes.next_multiple_of(1024)),
        _ => Err(CodegenError::Unsupported(format!(
            "{} values are live at once, too many to spill",
            last_use.len()
        ))),
    }
}
