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
use super::{GRF_BYTES, GRF_COUNT, Program, Reg, RegKind};
use crate::CompileError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Unused,
    /// A byte of the general registers.
    Grf(u16),
    /// A byte of the thread's scratch space.
    Scratch(u32),
}

#[derive(Clone, Debug)]
pub struct Assignment {
    /// By register.
    pub locations: Vec<Location>,
    pub spill_bytes: u32,
}

impl Assignment {
    pub fn location(&self, reg: Reg) -> Location {
        self.locations[reg.index()]
    }

    /// The first byte of a register that an instruction names, once copies are lowered.
    pub fn byte(&self, reg: Reg) -> u16 {
        match self.location(reg) {
            Location::Grf(byte) => byte,
            location => unreachable!("the checker lets no instruction name {location:?}"),
        }
    }
}

/// By leader: how long each class holds its place.
pub fn tenures(program: &Program, liveness: &Liveness, classes: &Classes) -> Vec<Option<Interval>> {
    let mut tenures = vec![None::<Interval>; program.regs.len()];
    for (reg, ranges) in program.all_regs().zip(&liveness.ranges) {
        let tenure = &mut tenures[classes.leader(reg).index()];
        *tenure = ranges.iter().copied().chain(*tenure).reduce(Interval::hull);
    }
    let loops = liveness.loops(program);
    let ending_before = |point| loops.partition_point(|whole| whole.end < point);
    for tenure in tenures.iter_mut().flatten() {
        let left = &loops[ending_before(tenure.start)..ending_before(tenure.end)];
        *tenure = left.iter().copied().fold(*tenure, Interval::hull);
    }
    tenures
}

/// Whole registers, wanted for a time.
struct Claim {
    registers: usize,
    tenure: Interval,
    /// The classes in it, and the byte where each starts.
    tenants: SmallVec<[(Reg, u16); 1]>,
}

/// Claims that must follow each other.
type Run = SmallVec<[Claim; 1]>;

pub fn allocate(
    program: &Program,
    liveness: &Liveness,
    classes: &Classes,
) -> Result<Assignment, CompileError> {
    let mut tenures = tenures(program, liveness, classes);
    let mut locations = vec![Location::Unused; program.regs.len()];
    let mut fixed = vec![Vec::new(); GRF_COUNT];
    let (mut scalars, mut spilled) = (Vec::new(), Vec::new());
    for reg in program.all_regs() {
        match (program.kind(reg), tenures[reg.index()]) {
            (RegKind::Fixed(number), tenure) => {
                fixed[usize::from(number)].extend(tenure);
                locations[reg.index()] = Location::Grf(u16::from(number) * GRF_BYTES);
            }
            (RegKind::Scalar { .. }, Some(tenure)) => scalars.push((tenure, reg)),
            (_, Some(tenure)) if classes.is_spilled(reg) => spilled.push((tenure, reg)),
            _ => continue,
        }
        tenures[reg.index()] = None;
    }
    let mut claim = |reg: Reg| {
        let leader = classes.leader(reg);
        let registers = usize::from(program.size(reg) / GRF_BYTES);
        Some(Claim { registers, tenure: tenures[leader.index()].take()?, tenants: [(leader, 0)].into() })
    };
    let lists = program
        .instructions()
        .filter_map(|instruction| instruction.message())
        .flat_map(|message| message.lists());
    let mut runs: Vec<Run> = lists
        .filter(|list| list.len() > 1)
        .map(|list| list.iter().filter_map(|&reg| claim(reg)).collect())
        .collect();
    runs.extend(
        program
            .all_regs()
            .filter_map(claim)
            .chain(pack_scalars(program, scalars))
            .map(|claim| Run::from([claim])),
    );
    runs.sort_by_cached_key(|run| run.iter().map(|claim| claim.tenure.start).min());

    // Going round the registers keeps a result away from what a recent send still reads. Packing them is tighter.
    if ![true, false]
        .into_iter()
        .any(|rotates| place(&runs, fixed.clone(), rotates, &mut locations).is_some())
    {
        let claims = runs.iter().flatten().map(|claim| (claim.tenure, claim.registers));
        let needed = peak(claims.chain(fixed.into_iter().flatten().map(|tenure| (tenure, 1))));
        return Err(CompileError::OutOfRegisters { simd: program.simd, needed });
    }
    let spill_bytes = place_spills(program, spilled, &mut locations)?;
    let locations = program.all_regs().map(|reg| locations[classes.leader(reg).index()]).collect();
    Ok(Assignment { locations, spill_bytes })
}

fn peak(claims: impl Iterator<Item = (Interval, usize)>) -> u32 {
    let changes = |(tenure, count): (Interval, usize)| {
        [(tenure.start, count as i32), (tenure.end + 1, -(count as i32))]
    };
    let mut changes: Vec<_> = claims.flat_map(changes).collect();
    changes.sort_unstable();
    changes.iter().fold((0, 0), |(now, most), &(_, change)| (now + change, most.max(now + change))).1 as u32
}

fn pack_scalars(program: &Program, mut scalars: Vec<(Interval, Reg)>) -> Vec<Claim> {
    /// A register of scalars, with the first point at which each of its dwords is free.
    struct Bank(Claim, [u32; 8]);

    scalars.sort_unstable();
    let (mut open, mut closed) = (Vec::<Bank>::new(), Vec::new());
    for (tenure, reg) in scalars {
        closed.extend(open.extract_if(.., |bank| bank.0.tenure.end < tenure.start).map(|bank| bank.0));
        let step = usize::from(program.size(reg) / 4);
        let slot_in = |bank: &Bank| {
            let is_free = |&slot: &usize| bank.1[slot..slot + step].iter().all(|&free| free <= tenure.start);
            (0..8).step_by(step).filter(is_free).min_by_key(|&slot| bank.1[slot])
        };
        // The bank that it prolongs least.
        let choices = open.iter().enumerate().filter_map(|(index, bank)| Some((index, slot_in(bank)?)));
        let (index, slot) = choices
            .min_by_key(|&(index, _)| tenure.end.saturating_sub(open[index].0.tenure.end))
            .unwrap_or((open.len(), 0));
        if index == open.len() {
            open.push(Bank(Claim { registers: 1, tenure, tenants: SmallVec::new() }, [0; 8]));
        }
        let Bank(claim, free) = &mut open[index];
        claim.tenure = claim.tenure.hull(tenure);
        claim.tenants.push((reg, 4 * slot as u16));
        free[slot..slot + step].fill(tenure.end + 1);
    }
    closed.extend(open.into_iter().map(|bank| bank.0));
    closed
}

/// `taken` has, for each register, the times at which it is taken.
fn place(
    runs: &[Run],
    mut taken: Vec<Vec<Interval>>,
    rotates: bool,
    locations: &mut [Location],
) -> Option<()> {
    let mut cursor = 0;
    for run in runs {
        let now = run.iter().map(|claim| claim.tenure.start).min()?;
        let tenures = || run.iter().flat_map(|claim| std::iter::repeat_n(claim.tenure, claim.registers));
        let (count, alignment) = (tenures().count(), run[0].registers.min(2));
        let fits = |&first: &usize| {
            first.is_multiple_of(alignment)
                && first + count <= GRF_COUNT
                && taken[first..]
                    .iter()
                    .zip(tenures())
                    .all(|(times, tenure)| !times.iter().any(|time| time.overlaps(tenure)))
        };
        // Scalars fill up from the bottom, where they split the fewest pairs.
        let is_bank = run[0].registers == 1 && run[0].tenants.len() > 1;
        let start = if rotates && !is_bank { cursor } else { 0 };
        let mut register = (start..GRF_COUNT).chain(0..start).find(fits)?;
        for claim in run {
            for times in &mut taken[register..register + claim.registers] {
                times.retain(|time| time.end >= now);
                times.push(claim.tenure);
            }
            for &(reg, byte) in &claim.tenants {
                locations[reg.index()] = Location::Grf(register as u16 * GRF_BYTES + byte);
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
    program: &Program,
    mut spilled: Vec<(Interval, Reg)>,
    locations: &mut [Location],
) -> Result<u32, CompileError> {
    let slot_size = 4 * u32::from(program.simd);
    let mut last_use = Vec::new();
    spilled.sort_unstable();
    for (tenure, reg) in spilled {
        let slot = last_use.iter().position(|&end| end < tenure.start).unwrap_or(last_use.len());
        last_use.resize(last_use.len().max(slot + 1), 0);
        last_use[slot] = tenure.end;
        locations[reg.index()] = Location::Scratch(slot as u32 * slot_size);
    }
    match last_use.len() as u32 * slot_size {
        bytes @ ..=super::message::MAX_SPILL_BYTES => Ok(bytes.next_multiple_of(1024)),
        _ => Err(CompileError::Unsupported(format!(
            "{} values are live at once, too many to spill",
            last_use.len()
        ))),
    }
}
