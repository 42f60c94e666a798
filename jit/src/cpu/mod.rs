//! The CPU back end.
//!
//! Tier 1 wraps the scalar kernel in loops over a tile's work-items. Tier 2 first rewrites the kernel to
//! run a pack of work-items side by side, and then wraps that in the very same way.

mod distances;
mod flushing;
mod layout;
mod machine;
mod stack;
mod tiles;
mod vectorise;
mod workarounds;

use cruller_abi::cpu::{Candidate, Code, Layout, MAX_LANES, Target, Tiling};
use cruller_abi::{CompileError, Compiled, KernelInfo, Level, Report, Specialisation};

use self::machine::{Effort, Isa, Machine};
use crate::ir::{Flow, Function, ModuleExt};
use crate::kernel::{
    Untouched, bytes_that_show, drop_needless_clearing, fence_square_roots, fold_and_unroll, local_variables,
    order_atomics, root_function, sink_nan_tests, size, specialise, split_indices, unroll_tiny_loops,
    waiting_loops,
};
use crate::passes::{ASSEMBLY, Runner, pass};

/// Tier 1's part of `default<O1>`: what pays for itself within one launch.
const BASELINE: &str = "function(early-cse,simplifycfg,loop-mssa(licm),simplifycfg)";

/// For a kernel with over so many blocks before it is widened, in place of a standard pipeline. Those hoist invariants
/// that then live through every block, and run `instcombine` many times, which is quadratic in the tests of one value.
const WHEN_LARGE: [(usize, &str); 2] = [
    (2048, "function(sroa,early-cse,simplifycfg<no-simplify-cond-branch>)"),
    (
        512,
        "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg<no-simplify-cond-branch>,adce)",
    ),
];

/// For a work-item that runs by itself. The masked loads that this makes must be pinned before `instcombine` sees them.
const VECTORISE_LOOPS: &str = "function(loop-simplify,lcssa,loop-vectorize)";
const AFTER_LOOPS: &str = "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,slp-vectorizer,vector-combine,\
    loop-mssa(licm),instcombine<no-verify-fixpoint>)";
/// LLVM's vectorisers can take exponential time, so they get only kernels of up to so many instructions.
const MOST_FOR_LLVM_S_VECTORISERS: usize = 1500;
/// A pack of more lanes than this may be faster at half its width.
const FEWEST_LANES: u32 = 8;

/// A pack that spills more than this is slower than single work-items.
const MAX_STACK_FRAME: u64 = 128 << 10;

const MOST_VECTORISED: size::Bounds = size::Bounds { operations: 200_000, blocks: 8192 };

/// Does ahead what the first compile for this machine's CPU would begin with. That compile reports any failure.
pub fn warm_up_cpu() {
    Machine::warm_up().ok();
}

/// Compiles a fresh clone: vectorised at `level`, or else one work-item at a time.
pub fn compile(
    untouched: &Untouched<'_, '_>,
    info: &KernelInfo,
    target: &Target,
    level: Option<Level>,
    facts: &Specialisation,
) -> Result<Compiled<Code>, CompileError> {
    let effort = match level {
        None => Effort::Quick,
        Some(Level::O1) => Effort::O1,
        Some(Level::O2) => Effort::O2,
    };
    Machine::lend(target, effort, |machine| compile_with(machine, untouched, info, target, level, facts))
}

fn compile_with(
    machine: &Machine,
    untouched: &Untouched<'_, '_>,
    info: &KernelInfo,
    target: &Target,
    level: Option<Level>,
    facts: &Specialisation,
) -> Result<Compiled<Code>, CompileError> {
    let (runner, kernel) = untouched.fresh_clone();
    let module = &runner.module;
    let mut pipeline = match level {
        None => BASELINE,
        Some(Level::O1) => "default<O1>",
        Some(Level::O2) => "default<O2>",
    };
    machine.retarget(module);
    let flushes = kernel.flushes_denormals();
    let tiling = tiles::tiling(module, kernel, info);
    let mut facts = facts.clone();
    facts.local_size.take_if(|_| tiling == Tiling::Rows);

    pass!(runner, "order_atomics", runner.for_each(order_atomics));
    let (mut packed, mut cleared) = (vectorise::Report::default(), Vec::new());
    let (mut chosen, mut others) = (Layout::AlongX, Vec::new());
    if let Some(level) = level {
        size::check_optimisable(module, MOST_VECTORISED)?;
        facts = pass!(runner, "specialise", specialise(kernel, &facts));
        pass!(runner, "split_indices", split_indices(kernel, &facts));
        pass!(runner, "unroll", fold_and_unroll(module, level, machine.llvm())?);
        pass!(runner, "drop_needless_clearing", runner.for_each(drop_needless_clearing));
        pass!(runner, "sink_nan_tests", runner.for_each(sink_nan_tests));
        let variables = local_variables(module);
        cleared.extend(variables.iter().copied().zip(bytes_that_show(kernel, &variables)));
        let blocks = size::most_blocks(module);
        pipeline = WHEN_LARGE.iter().find(|&&(over, _)| blocks > over).map_or(pipeline, |&(_, short)| short);
        let launch = layout::Launch { tiling, facts: &facts, isa: Isa::of(target) };
        let ranked = pass!(runner, "rank_layouts", layouts(kernel, info, target, launch));
        let has_vectors = kernel.instructions().any(|instruction| instruction.operations() >= 4);
        if ranked[0] != Layout::Single {
            pass!(runner, "turn_to_x", layout::turn_to_x(kernel, ranked[0], &facts));
            let request = request(target, launch.row(ranked[0]), &facts);
            packed = pass!(runner, "vectorise", vectorise::vectorise(&runner, kernel, machine, &request)?);
            // The vectoriser has taken the kernel's own vectors apart, and made none.
            if packed.lanes == 1 && has_vectors {
                let single = Target { lanes: Some(1), ..target.clone() };
                return compile_with(machine, untouched, info, &single, Some(level), &facts);
            }
            layout::turn_back(kernel, ranked[0]);
        }
        chosen = ranked[0];
        if target.layout.is_none() && target.lanes.is_none() {
            // Each element of a short vector takes registers for the whole pack.
            let narrower = (has_vectors && packed.lanes > FEWEST_LANES).then_some(packed.lanes / 2);
            // Long chains of arithmetic can gain more from overlapping than they lose by spilling.
            let wider = Some(2 * packed.lanes).filter(|&lanes| {
                let fits = launch.row(chosen).is_some_and(|row| row.is_multiple_of(lanes.into()));
                fits && (FEWEST_LANES..=MAX_LANES).contains(&lanes) && !has_vectors && packed.gathers == 0
            });
            let with_lanes = |lanes| Candidate { layout: chosen, lanes: Some(lanes) };
            others.extend(narrower.map(with_lanes));
            others.extend(ranked[1..].iter().map(|&layout| Candidate { layout, lanes: None }));
            others.extend(wider.map(with_lanes));
        }
        facts.may_be_recut &= tiling == Tiling::Rows && ranked.iter().any(|layout| layout.axis() != 0);
    } else {
        pass!(runner, "unroll", unroll_tiny_loops(module, machine.llvm())?);
    }
    let vectorise::Report { lanes, gathers, scatters } = packed;
    let shape = tiles::Shape { tiling, layout: chosen, lanes, facts: &facts, cleared: &cleared };
    let scratch = pass!(runner, "tile", tiles::wrap(module, kernel, info, &shape)?);
    machine.retarget(module);
    root_function(module).flush_denormals_if(flushes);
    if level.is_some() {
        runner.verify("tile")?;
    }
    pass!(runner, "optimise", module.optimise(pipeline, machine.llvm())?);
    if chosen == Layout::Single && module.instructions().nth(MOST_FOR_LLVM_S_VECTORISERS).is_none() {
        pass!(runner, "vectorise_loops", vectorise_loops(&runner, machine)?);
    }
    // Stores have been forwarded to loads across the barriers.
    pass!(runner, "sink_nan_tests", runner.for_each(sink_nan_tests));
    avoid_faults(&runner, target)?;
    if flushes {
        pass!(runner, "switch_modes", flushing::wrap(root_function(module)));
    }
    stack::declare_call_stack(module);
    untouched.dump_final(module);
    let object = generate(&runner, machine)?;
    let stack = untouched.session.take_frame_size();
    if lanes > 1 && stack > MAX_STACK_FRAME {
        let reason = format!("the spills need {stack} bytes of stack, and the limit is {MAX_STACK_FRAME}");
        return Err(CompileError::OutOfRegisters(reason));
    }
    let report = Report {
        lanes: Some(lanes.into()),
        layout: Some(chosen).filter(|&layout| layout != Layout::AlongX),
        gathers: Some(gathers.into()),
        scatters: Some(scatters.into()),
        stack: Some(stack),
        bytes: object.len() as u64,
        ..Report::default()
    };
    let code = Code {
        object,
        tiling,
        lanes,
        scratch_fixed: scratch.fixed,
        scratch_per_pack: scratch.per_pack,
        layout: chosen,
        others,
    };
    Ok(Compiled { code, relied_on: facts, report })
}

/// The layouts that are worth a compile, the likeliest first.
fn layouts(
    kernel: Function<'_>,
    info: &KernelInfo,
    target: &Target,
    launch: layout::Launch<'_>,
) -> Vec<Layout> {
    // What waits ends in tier 1's order of work-items, and may not in another.
    let keeps_order = info.may_wait || Flow::of(kernel).is_none_or(|flow| !waiting_loops(&flow).is_empty());
    match (target.lanes, target.layout) {
        _ if kernel.has_real_calls() => vec![Layout::Single],
        (Some(1), _) => vec![Layout::Single],
        _ if keeps_order => vec![Layout::AlongX],
        (_, Some(layout)) if launch.allows(layout) => vec![layout],
        (None, None) => layout::rank(kernel, launch),
        _ => vec![Layout::AlongX],
    }
}

fn vectorise_loops(runner: &Runner<'_, '_>, machine: &Machine) -> Result<(), String> {
    let module = &runner.module;
    module.optimise_with(VECTORISE_LOOPS, machine.llvm(), &|_| true)?;
    runner.for_each(workarounds::pin_masked_loads);
    module.optimise_with(AFTER_LOOPS, machine.llvm(), &|_| true)
}

fn request(target: &Target, row: Option<u64>, facts: &Specialisation) -> vectorise::Request {
    vectorise::Request {
        isa: Isa::of(target),
        lanes: target.lanes,
        row,
        items: facts.global_size.into_iter().try_fold(1u64, |items, size| items.checked_mul(size?)),
        small_range: facts.small_range,
    }
}

/// Hides from the code generator the patterns that it gets wrong. The optimiser would bring them back.
fn avoid_faults(runner: &Runner<'_, '_>, target: &Target) -> Result<(), String> {
    pass!(runner, "spell_out_distances", runner.for_each(|function| distances::spell_out(function, target)));
    if Isa::of(target) == Isa::Avx512 {
        pass!(runner, "fence_masked_loads", runner.for_each(workarounds::fence_masked_loads));
        pass!(runner, "fence_masked_stores", runner.for_each(workarounds::fence_masked_stores));
    }
    pass!(runner, "fence_square_roots", runner.for_each(fence_square_roots));
    Ok(())
}

fn generate(runner: &Runner<'_, '_>, machine: &Machine) -> Result<Vec<u8>, String> {
    let (module, observer) = (&runner.module, runner.observer);
    observer.offer(ASSEMBLY, &|| machine.assembly(&module.clone(), observer).unwrap_or_else(|error| error));
    Ok(pass!(runner, "codegen", machine.object(module, observer)?))
}

/// Takes a module through the workarounds and the code generator alone.
#[cfg(test)]
pub(crate) fn generate_only(runner: &Runner<'_, '_>, target: &Target) -> Result<Vec<u8>, String> {
    Machine::lend(target, Effort::O2, |machine| {
        machine.retarget(&runner.module);
        avoid_faults(runner, target)?;
        generate(runner, machine)
    })
}
