//! The CPU back end.
//!
//! Tier 1 wraps the scalar kernel in loops over a tile's work-items. Tier 2 first rewrites the kernel to
//! run a pack of work-items side by side, and then wraps that in the very same way.

mod distances;
mod flushing;
mod machine;
mod stack;
mod tiles;
mod vectorise;
mod workarounds;

use cruller_abi::cpu::{Code, Target, Tiling};
use cruller_abi::{CompileError, Compiled, KernelInfo, Level, Report, Specialisation};

use self::machine::{Effort, Isa, Machine};
use crate::ir::ModuleExt;
use crate::kernel::{
    Untouched, bytes_that_show, callees, drop_needless_clearing, fence_square_roots, fold_and_unroll,
    local_variables, only_function, order_atomics, sink_nan_tests, size, specialise, split_indices,
    unroll_tiny_loops,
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
        if target.lanes != Some(1) && callees(module).is_empty() {
            let request = request(target, tiling, &facts);
            packed = pass!(runner, "vectorise", vectorise::vectorise(&runner, kernel, machine, &request)?);
        }
    } else {
        pass!(runner, "unroll", unroll_tiny_loops(module, machine.llvm())?);
    }
    let vectorise::Report { lanes, gathers, scatters } = packed;
    let shape = tiles::Shape { tiling, lanes, facts: &facts, cleared: &cleared };
    let scratch = pass!(runner, "tile", tiles::wrap(module, kernel, info, &shape)?);
    machine.retarget(module);
    only_function(module).flush_denormals_if(flushes);
    if level.is_some() {
        runner.verify("tile")?;
    }
    pass!(runner, "optimise", module.optimise(pipeline, machine.llvm())?);
    // Stores have been forwarded to loads across the barriers.
    pass!(runner, "sink_nan_tests", runner.for_each(sink_nan_tests));
    avoid_faults(&runner, target)?;
    if flushes {
        pass!(runner, "switch_modes", flushing::wrap(only_function(module)));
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
        gathers: Some(gathers.into()),
        scatters: Some(scatters.into()),
        stack: Some(stack),
        bytes: object.len() as u64,
        ..Report::default()
    };
    let code =
        Code { object, tiling, lanes, scratch_fixed: scratch.fixed, scratch_per_pack: scratch.per_pack };
    Ok(Compiled { code, relied_on: facts, report })
}

fn request(target: &Target, tiling: Tiling, facts: &Specialisation) -> vectorise::Request {
    vectorise::Request {
        isa: Isa::of(target),
        lanes: target.lanes,
        row: match tiling {
            Tiling::Groups => facts.local_size.map(|size| size[0].into()),
            Tiling::Rows => facts.global_size[0],
        },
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

/// Takes a module's one function through the workarounds and the code generator alone.
#[cfg(test)]
pub(crate) fn generate_only(runner: &Runner<'_, '_>, target: &Target) -> Result<Vec<u8>, String> {
    Machine::lend(target, Effort::O2, |machine| {
        machine.retarget(&runner.module);
        avoid_faults(runner, target)?;
        generate(runner, machine)
    })
}
