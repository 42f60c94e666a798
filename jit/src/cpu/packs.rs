//! Specialises a kernel, chooses which work-items share a pack, and has the vectoriser make it run one.

use cruller_abi::cpu::{Candidate, Layout, MAX_LANES, Target, Tiling};
use cruller_abi::{CompileError, DeviceKind, KernelInfo, Level, Specialisation};

use super::layout::walks::{self, Bottleneck};
use super::machine::Machine;
use super::{layout, vectorise};
use crate::ir::{Flow, Function, ModuleExt, Value};
use crate::kernel::{
    checks, crosses_lanes, drop_needless_clearing, fold_and_unroll, forget_volatile_copies, local_variables,
    pin_meetings, readable_bytes, sink_nan_tests, size, specialise, split_indices, waiting_loops,
};
use crate::passes::{Runner, pass};

const MOST_VECTORISED: size::SizeLimit = size::SizeLimit { operations: 200_000, blocks: 8192 };
/// A pack of more lanes than this may be faster at half its width.
const FEWEST_LANES: u32 = 8;
/// Rows often lie a power of two apart. They then share one set of the cache, which has at least this many ways.
const MOST_ROWS_AT_ONCE: u32 = 8;
const UNROLL_MARKED: &str = "function(loop-unroll<no-partial;no-runtime;no-peeling>,simplifycfg,early-cse)";

/// The compile that a kernel's packs are formed for.
pub struct CpuCompile<'a> {
    pub machine: &'a Machine,
    pub info: &'a KernelInfo,
    pub target: &'a Target,
    pub tiling: Tiling,
    pub level: Level,
}

/// What one call of the kernel now runs.
pub struct Packs<'c> {
    pub layout: Layout,
    pub report: vectorise::PackReport,
    /// The assumptions that the code relies on.
    pub facts: Specialisation,
    /// The `local` variables of which a group need clear only so many bytes.
    pub cleared: Vec<(Value<'c>, u64)>,
    /// What else may be faster, the likeliest first.
    pub others: Vec<Candidate>,
    /// The most blocks that a function had when it was widened, if it was.
    pub blocks: usize,
}

impl Packs<'_> {
    /// The packs of a kernel that is left as it is: one work-item each.
    pub fn scalar(facts: Specialisation) -> Self {
        let report = vectorise::PackReport::default();
        Self { layout: Layout::AlongX, report, facts, cleared: Vec::new(), others: Vec::new(), blocks: 0 }
    }
}

pub enum Outcome<'c> {
    Formed(Box<Packs<'c>>),
    /// The vectoriser has given up midway. A fresh clone will do better with this target.
    Retry(Target),
}

pub fn form<'c>(
    runner: &Runner<'_, 'c>,
    kernel: Function<'c>,
    &CpuCompile { machine, info, target, tiling, level }: &CpuCompile<'_>,
    facts: &Specialisation,
) -> Result<Outcome<'c>, CompileError> {
    let module = &runner.module;
    // Where sub-groups must be packs, there is no choice at any tier.
    let sub_group_size = crosses_lanes(module).then(|| info.sub_group_size(DeviceKind::Cpu));
    let of_sub_groups = |size| Target {
        lanes: Some(size),
        layout: Some(layout::of_sub_groups(size, facts)),
        ..target.clone()
    };
    let target = &sub_group_size.map_or_else(|| target.clone(), of_sub_groups);
    if sub_group_size.is_none() || level == Level::O2 {
        size::check_optimisable(module, MOST_VECTORISED)?;
    }
    pass!(runner, "forget_volatile_copies", runner.for_each(forget_volatile_copies));
    let mut facts = pass!(runner, "specialise", specialise(kernel, facts));
    if info.checks.is_some() {
        pass!(runner, "drop_proved_checks", checks::drop_proved_checks(module)?);
    }
    pass!(runner, "split_indices", split_indices(kernel, &facts));
    pass!(runner, "pin_meetings", pin_meetings(kernel));
    pass!(runner, "unroll", fold_and_unroll(module, level, machine.llvm())?);
    pass!(runner, "drop_needless_clearing", runner.for_each(drop_needless_clearing));
    pass!(runner, "sink_nan_tests", runner.for_each(sink_nan_tests));
    let variables = local_variables(module);
    let cleared = variables.iter().copied().zip(readable_bytes(kernel, &variables)).collect();
    let blocks = size::most_blocks(module);
    let has_vectors = kernel.instructions().any(|instruction| instruction.operations() >= 4);

    let launch = layout::Constraints { tiling, facts: &facts, isa: target.isa };
    let ranked = match target.layout.filter(|_| sub_group_size.is_some()) {
        Some(layout) => vec![layout],
        None => pass!(runner, "rank_layouts", layouts(kernel, info, target, launch)),
    };
    let layout = ranked[0];
    let mut report = vectorise::PackReport::default();
    let mut bottleneck = None;
    if layout != Layout::Single {
        pass!(runner, "turn_to_x", layout::turn_to_x(kernel, layout, &facts));
        if level == Level::O2 {
            bottleneck = pass!(runner, "unroll_walks", unroll_walks(runner, kernel, machine, &facts)?);
        }
        let native = launch.isa.vector_bytes() / 4;
        let most_lanes = match bottleneck {
            Some(Bottleneck::Memory) => MOST_ROWS_AT_ONCE,
            // A narrower pack compiles sooner, and leaves more tiles for the threads to share.
            _ if bottleneck.is_some() || level == Level::O1 || layout == Layout::AcrossGroups => native,
            _ => MAX_LANES,
        };
        let request = vectorise::PackRequest {
            isa: launch.isa,
            has_dot_products: machine.has_dot_products(launch.isa),
            lanes: target.lanes,
            most_lanes,
            is_sub_group: sub_group_size.is_some(),
            spans_groups: layout == Layout::AcrossGroups,
            row: launch.row(layout),
            facts: &facts,
        };
        report = pass!(runner, "vectorise", vectorise::vectorise(runner, kernel, machine, &request)?);
        if report.lanes == 1 && layout == Layout::AcrossGroups {
            let next = ranked.get(1).copied().unwrap_or(Layout::AlongX);
            return Ok(Outcome::Retry(Target { layout: Some(next), ..target.clone() }));
        } else if report.lanes == 1 && has_vectors {
            // The vectoriser has taken the kernel's own vectors apart, and has made none in their place.
            return Ok(Outcome::Retry(Target { lanes: Some(1), ..target.clone() }));
        }
        layout::turn_back(kernel, layout);
    }
    let is_settled = target.layout.is_some() || target.lanes.is_some();
    let others = if is_settled {
        Vec::new()
    } else {
        other_candidates(&ranked, launch, report, has_vectors, bottleneck.is_some())
    };
    facts.may_be_recut &= ranked.iter().any(|&layout| launch.recuts(layout));
    // Across groups, the variables have made way for interleaved ones.
    let cleared = if layout == Layout::AcrossGroups { Vec::new() } else { cleared };
    Ok(Outcome::Formed(Box::new(Packs { layout, report, facts, cleared, others, blocks })))
}

fn unroll_walks<'c>(
    runner: &Runner<'_, 'c>,
    kernel: Function<'c>,
    machine: &Machine,
    facts: &Specialisation,
) -> Result<Option<Bottleneck>, String> {
    let bottleneck = walks::request_unrolling(kernel);
    if bottleneck.is_some() {
        runner.module.optimise(UNROLL_MARKED, machine.llvm())?;
        // Each turn's index now has a constant in it.
        split_indices(kernel, facts);
    }
    Ok(bottleneck)
}

/// The layouts that are worth a compile, the likeliest first.
fn layouts(
    kernel: Function<'_>,
    info: &KernelInfo,
    target: &Target,
    launch: layout::Constraints<'_>,
) -> Vec<Layout> {
    // A wait that ends in tier 1's order of work-items may never end in another order.
    let keeps_order = info.may_wait || Flow::of(kernel).is_none_or(|flow| !waiting_loops(&flow).is_empty());
    match (target.lanes, target.layout) {
        _ if kernel.has_real_calls() || info.orders_work_items() => vec![Layout::Single],
        (Some(1), _) | (_, Some(Layout::Single)) => vec![Layout::Single],
        (None, None) if keeps_order => {
            let mut ranked = layout::rank(kernel, launch);
            ranked.retain(|layout| matches!(layout, Layout::AlongX | Layout::Single));
            if ranked.is_empty() { vec![Layout::AlongX] } else { ranked }
        }
        _ if keeps_order => vec![Layout::AlongX],
        (_, Some(layout)) if launch.allows(layout) => vec![layout],
        (None, None) => layout::rank(kernel, launch),
        _ => vec![Layout::AlongX],
    }
}

/// The first of `ranked` has been compiled, with this `report`.
fn other_candidates(
    ranked: &[Layout],
    launch: layout::Constraints<'_>,
    report: vectorise::PackReport,
    has_vectors: bool,
    walks: bool,
) -> Vec<Candidate> {
    // Each element of a short vector takes registers for the whole pack.
    let narrower = (has_vectors && report.lanes > FEWEST_LANES).then_some(report.lanes / 2);
    // Long chains of arithmetic can gain more from overlapping than they lose by spilling.
    let wider = [2, 4].map(|times| times * report.lanes).into_iter().filter(|&lanes| {
        let fits = launch.row(ranked[0]).is_some_and(|row| row.is_multiple_of(lanes.into()));
        fits && (FEWEST_LANES..=MAX_LANES).contains(&lanes) && !has_vectors && (report.gathers == 0 || walks)
    });
    let with_lanes = |lanes| Candidate { layout: ranked[0], lanes: Some(lanes) };
    let other_layouts = ranked[1..].iter().map(|&layout| Candidate { layout, lanes: None });
    narrower.map(with_lanes).into_iter().chain(other_layouts).chain(wider.map(with_lanes)).collect()
}
