//! The CPU back end.
//!
//! Tier 1 wraps the scalar kernel in loops over a tile's work-items. Tier 2 first rewrites the kernel to
//! run a pack of work-items side by side, and then wraps that in the very same way.

mod comparisons;
mod distances;
mod flushing;
mod layout;
mod machine;
mod packs;
mod stack;
mod tiles;
mod vectorise;
mod workarounds;

use cruller_abi::cpu::{Architecture, Code, Isa, Layout, Target, Tiling};
use cruller_abi::{CompileError, Compiled, KernelInfo, Level, Report, Specialisation};

use self::machine::{Effort, Machine};
use self::packs::{Outcome, Packs};
use crate::ir::{Function, ModuleExt};
use crate::kernel::{
    Untouched, checks, crosses_lanes, expand_dot_products, expand_fused_multiply_adds, fence_square_roots,
    is_stepped, order_atomics, order_volatile_accesses, root_function, sink_nan_tests, unroll_tiny_loops,
};
use crate::passes::{ASSEMBLY, Runner, pass};

/// Our part of `default<O1>`: what pays for itself within one launch.
const QUICK: &str = "function(early-cse,simplifycfg,loop-mssa(licm),simplifycfg)";

/// The pipelines for a kernel that has over so many blocks before it is widened. The standard ones hoist invariants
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
const MOST_AUTO_VECTORISED: usize = 1500;

/// A pack that spills more than this is slower than single work-items.
const MAX_STACK_FRAME: u64 = 128 << 10;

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
    let level = level.filter(|_| !is_stepped(root_function(untouched.module)));
    // A sub-group's functions have no scalar form.
    let has_sub_groups = crosses_lanes(untouched.module);
    let level = level.or(has_sub_groups.then_some(Level::O1));
    // The lanes of a sub-group reach their atomics in an order that optimisation may change, so tier 2 repeats tier 1.
    let no_facts = Specialisation::default();
    let is_pinned = has_sub_groups && info.orders_work_items();
    let (level, facts) = if is_pinned { (Some(Level::O1), &no_facts) } else { (level, facts) };
    let effort = if level == Some(Level::O2) { Effort::Full } else { Effort::Quick };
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
    machine.retarget(module);
    let flushes = kernel.flushes_denormals();
    let is_stepped = is_stepped(kernel);
    let tiling = tiles::tiling(module, kernel, info);
    let mut facts = facts.clone();
    if tiling == Tiling::Rows {
        // Such code runs along whole rows, and so serves any local size.
        facts.local_size = None;
    }

    pass!(runner, "order_atomics", runner.for_each(order_atomics));
    let packs = match level {
        None if is_stepped => Packs::scalar(facts),
        None => {
            pass!(runner, "unroll", unroll_tiny_loops(module, machine.llvm())?);
            Packs::scalar(facts)
        }
        Some(level) => {
            let compile = packs::CpuCompile { machine, info, target, tiling, level };
            match packs::form(&runner, kernel, &compile, &facts)? {
                Outcome::Formed(packs) => *packs,
                Outcome::Retry(other) => {
                    return compile_with(machine, untouched, info, &other, Some(level), &facts);
                }
            }
        }
    };
    let Packs { layout, report, facts, cleared, others, blocks } = packs;
    let vectorise::PackReport { lanes, gathers, scatters } = report;
    pass!(runner, "expand_dot_products", runner.for_each(expand_dot_products));
    let shape = tiles::TileShape { tiling, layout, lanes, facts: &facts, cleared: &cleared, is_stepped };
    let scratch = pass!(runner, "tile", tiles::wrap(module, kernel, info, &shape)?);
    if info.checks.is_some() {
        pass!(runner, "lower_stops", checks::lower_stops(module));
    }
    machine.retarget(module);
    root_function(module).flush_denormals_if(flushes);
    if level.is_some() {
        runner.verify("tile")?;
    }
    if !is_stepped {
        pass!(runner, "optimise", module.optimise(pipeline(level, blocks), machine.llvm())?);
    }
    let is_small = || module.instructions().nth(MOST_AUTO_VECTORISED).is_none();
    if layout == Layout::Single && level == Some(Level::O2) && is_small() {
        pass!(runner, "vectorise_loops", vectorise_loops(&runner, machine)?);
    }
    // This finds more now that the optimiser has forwarded stores to loads across the barriers.
    pass!(runner, "sink_nan_tests", runner.for_each(sink_nan_tests));
    if lanes > 1 && target.isa == Isa::Avx512 {
        pass!(runner, "split_masks", vectorise::split_masks(root_function(module)));
        pass!(runner, "fence_transposes", vectorise::fence_transposes(root_function(module)));
    }
    if !target.isa.has_fma() {
        pass!(runner, "expand_fused_multiply_adds", runner.for_each(expand_fused_multiply_adds));
    }
    let architecture = target.system.architecture();
    if architecture == Architecture::Aarch64 {
        pass!(runner, "order_volatile_accesses", runner.for_each(order_volatile_accesses));
        if flushes {
            pass!(runner, "round_before_flushing", runner.for_each(flushing::round_before_flushing));
        }
    }
    avoid_faults(&runner, target, flushes)?;
    if flushes {
        pass!(runner, "switch_modes", flushing::wrap(root_function(module), architecture));
    }
    stack::declare_call_stack(module);
    runner.for_each(|function| show_to_debuggers(function, is_stepped));
    untouched.dump_final(module);
    let object = generate(&runner, machine)?;
    let stack = untouched.session.take_frame_size();
    let has_lower_rung = level == Some(Level::O2) || !crosses_lanes(untouched.module);
    if lanes > 1 && stack > MAX_STACK_FRAME && has_lower_rung {
        let reason = format!("the spills need {stack} bytes of stack, and the limit is {MAX_STACK_FRAME}");
        return Err(CompileError::OutOfRegisters(reason));
    }
    let report = Report {
        lanes: Some(lanes.into()),
        layout: Some(layout).filter(|&layout| layout != Layout::AlongX),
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
        layout,
        others,
    };
    Ok(Compiled { code, relied_on: facts, report })
}

fn pipeline(level: Option<Level>, blocks: usize) -> &'static str {
    let usual = if level == Some(Level::O2) { "default<O2>" } else { QUICK };
    WHEN_LARGE.iter().find(|&&(over, _)| blocks > over).map_or(usual, |&(_, short)| short)
}

fn vectorise_loops(runner: &Runner<'_, '_>, machine: &Machine) -> Result<(), String> {
    let module = &runner.module;
    module.optimise_with(VECTORISE_LOOPS, machine.llvm(), &|_| true)?;
    runner.for_each(workarounds::pin_masked_loads);
    module.optimise_with(AFTER_LOOPS, machine.llvm(), &|_| true)
}

/// Hides from the code generator the patterns that it gets wrong. The optimiser would bring them back.
fn avoid_faults(runner: &Runner<'_, '_>, target: &Target, flushes: bool) -> Result<(), String> {
    pass!(
        runner,
        "spell_out_distances",
        runner.for_each(|function| distances::spell_out(function, target.isa))
    );
    if target.isa == Isa::Avx512 {
        pass!(runner, "fence_masked_loads", runner.for_each(workarounds::fence_masked_loads));
        pass!(runner, "fence_masked_stores", runner.for_each(workarounds::fence_masked_stores));
    }
    if target.isa.has_neon() || flushes {
        let keep_apart =
            |function| comparisons::keep_apart_from_extrema(function, target.system.architecture());
        pass!(runner, "keep_comparisons", runner.for_each(keep_apart));
    }
    if target.isa.has_neon() {
        pass!(runner, "fence_fused_multiply_adds", runner.for_each(workarounds::fence_fused_multiply_adds));
    }
    pass!(runner, "fence_square_roots", runner.for_each(fence_square_roots));
    Ok(())
}

fn show_to_debuggers(function: Function<'_>, is_stepped: bool) {
    function.require_unwind_table();
    if is_stepped {
        // The code generator then keeps to the order of the lines, and to one place for each variable.
        ["noinline", "optnone"].into_iter().for_each(|name| function.add_attribute(name));
        // gdb knows only such a prologue, and would otherwise stop in a call before its arguments are in place.
        function.add_text_attribute("frame-pointer", "all");
    }
}

fn generate(runner: &Runner<'_, '_>, machine: &Machine) -> Result<Vec<u8>, String> {
    let (module, observer) = (&runner.module, runner.observer);
    observer.offer(ASSEMBLY, &|| machine.assembly(&module.clone(), observer).unwrap_or_else(|error| error));
    Ok(pass!(runner, "codegen", machine.object(module, observer)?))
}

/// Takes a module through the workarounds and the code generator alone.
#[cfg(test)]
pub(crate) fn generate_only(runner: &Runner<'_, '_>, target: &Target) -> Result<Vec<u8>, String> {
    Machine::lend(target, Effort::Full, |machine| {
        machine.retarget(&runner.module);
        avoid_faults(runner, target, false)?;
        generate(runner, machine)
    })
}
