//! The NVIDIA back end, which makes PTX. The driver turns that into machine code.
//!
//! The driver's compiler optimises too, and must not undo what the untouched module has settled. It fuses
//! only float operations that have no rounding mode, and LLVM gives each of ours one.

mod approximate;
mod choice;
mod constants;
mod dot_products;
mod entry;
mod flushing;
mod grid;
mod hooks;
mod instruction;
mod interior;
mod interleave;
mod loops;
mod moves;
mod pixels;
mod shared;
mod sharing;
mod signs;
mod tables;
mod text;
mod textures;
mod warps;
mod zeros;

use std::sync::Once;

use cruller_abi::nvidia::{Code, LaunchNeeds, Target};
use cruller_abi::{CompileError, Compiled, KernelInfo, Level, Report, Specialisation};
use inkwell::OptimizationLevel;
use inkwell::targets::{
    self, CodeModel, FileType, InitializationConfig, RelocMode, TargetMachine, TargetTriple,
};

use self::choice::GridChoice;
use self::entry::EntryPlan;
use self::interleave::interleave;
use crate::ir::{Flow, Function, ModuleExt};
use crate::kernel::{
    Untouched, checks, clear_local_memory, crosses_lanes, drop_needless_clearing, expand_dot_products,
    fence_square_roots, fold_and_unroll_within, make_reducible, move_local_null, number_sub_groups,
    order_by_fences, pin_meetings, restore_nan_tests, root_function, sink_nan_tests, size, specialise,
    split_indices, take_turns, unpin_meetings, unroll_inner_loops,
};
use crate::passes::{ASSEMBLY, Runner, pass};

/// The GPU has no vector arithmetic, and LLVM's stand-ins for it are slow. The code generator joins
/// neighbouring loads and stores again.
const SCALARISE: &str = "function(scalarizer<load-store>)";
/// Tier 1's part of `default<O1>`. It leaves loops to the driver.
const BASELINE: &str = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg),globaldce";
/// Passes of the code generator whose work the driver does again, or that a first launch can do without.
const NOT_IN_BASELINE: &str = "canon-freeze,consthoist,early-machinelicm,early-tailduplication,expand-memcmp,\
    loop-reduce,machine-cse,machine-scheduler,machine-sink,mergeicmps,nary-reassociate,objc-arc-contract,\
    partially-inline-libcalls,replace-with-veclib,slsr,stack-slot-coloring";

/// For one loop and for the kernel, in LLVM instructions. A thread issues in order, so only unrolling lets it
/// work while a load is under way.
const UNROLLING_BUDGETS: [usize; 2] = [2000, 6000];
/// For the body of a loop that stays.
const PARTIAL_UNROLLING_BUDGET: usize = 200;

/// In instructions. Well above the budgets, as loads and stores are joined only within a block.
const LONGEST_BLOCK: usize = 10_000;

/// Compiles a fresh clone to PTX: specialised at `level`, or else for every launch.
pub fn compile(
    untouched: &Untouched<'_, '_>,
    info: &KernelInfo,
    target: Target,
    level: Option<Level>,
    facts: &Specialisation,
) -> Result<Compiled<Code>, CompileError> {
    let (runner, kernel) = untouched.fresh_clone();
    let module = &runner.module;
    size::check_for_gpu(module, level.is_some())?;
    let (effort, pipeline) = match level {
        None => (OptimizationLevel::Less, BASELINE),
        Some(Level::O1) => (OptimizationLevel::Less, "default<O1>"),
        Some(Level::O2) => (OptimizationLevel::Default, "default<O2>"),
    };
    let machine = machine(target, effort)?;
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    let optimise = |passes| module.optimise(passes, Some(&machine));
    let is_full = level == Some(Level::O2);
    let has_calls = kernel.has_real_calls();

    pass!(runner, "order_by_fences", runner.for_each(order_by_fences));
    pass!(runner, "move_local_null", runner.for_each(move_local_null));
    pass!(runner, "number_sub_groups", number_sub_groups(kernel));
    let given = facts;
    let mut facts = pass!(runner, "specialise", specialise(kernel, given));
    if info.checks.is_some() {
        pass!(runner, "drop_proved_checks", checks::drop_proved_checks(module)?);
    }
    let holds_local_arguments = is_full
        && pass!(runner, "hold_local_arguments", shared::hold_arguments(module, kernel, given, &mut facts));
    pass!(runner, "clear_local_memory", clear_local_memory(module, kernel, facts.local_size));
    if level.is_some() {
        pass!(runner, "split_indices", split_indices(kernel, &facts));
    }
    pass!(runner, "pin_meetings", pin_meetings(kernel));
    pass!(runner, "scalarise", optimise(SCALARISE)?);
    if is_full {
        pass!(
            runner,
            "unroll",
            fold_and_unroll_within(module, Level::O2, Some(&machine), UNROLLING_BUDGETS)?
        );
        pass!(runner, "drop_needless_clearing", runner.for_each(drop_needless_clearing));
        pass!(runner, "sink_nan_tests", runner.for_each(sink_nan_tests));
        pass!(runner, "restore_nan_tests", runner.for_each(restore_nan_tests));
    }
    // No other grid suits a kernel that waits, has calls or needs its warps. The lower rungs are there to keep code small.
    let choice = if is_full && !info.may_wait && !has_calls && !crosses_lanes(module) {
        GridChoice::make(module, kernel, target, given, &mut facts)
    } else {
        GridChoice::plain()
    };
    let GridChoice { grid, others, margins, tables, keeps_groups, is_interleaved } = choice;
    let of_grid = Specialisation { local_size: grid.block.or(facts.local_size), ..facts.clone() };
    let needs =
        LaunchNeeds { filtered_images: textures::filtered_images(kernel, info), holds_local_arguments };
    let plan =
        EntryPlan { target, facts: &of_grid, needs: &needs, grid, keeps_groups, is_interleaved, margins };
    if let Some((tables, block)) = tables.zip(grid.block) {
        pass!(runner, "copy_tables", tables.copy(module, kernel, block));
    }
    if is_interleaved {
        pass!(runner, "interleave", interleave(module, kernel, grid.items, grid.axis, plan.step()));
    }
    pass!(runner, "lower", _ = entry::wrap(module, kernel, info, &plan)?);
    let entry = root_function(module);
    pass!(runner, "scope_atomics", runner.for_each(hooks::scope_atomics));
    if is_full {
        pass!(
            runner,
            "unroll_inner_loops",
            runner.for_each(|function| unroll_inner_loops(function, PARTIAL_UNROLLING_BUDGET))
        );
    }
    pass!(runner, "move_constants", constants::move_to_global_memory(module, entry));
    runner.verify("move_constants")?;
    if margins.is_some() || grid.items > 1 && grid.axis > 0 {
        // O2 would fold the edge tests too, but forget that the indices cannot wrap.
        pass!(runner, "fold_edge_tests", optimise("function(early-cse,correlated-propagation,simplifycfg)")?);
        pass!(runner, "separate_offsets", interior::separate_offsets(entry));
    }
    pass!(runner, "optimise", optimise(pipeline)?);
    lower_optimised(&runner, &machine, target, info, entry, has_calls)?;
    untouched.dump_final(module);
    let mut ptx = pass!(runner, "codegen", generate(&runner, &machine, level)?);
    pass!(runner, "change_signs_exactly", ptx = signs::change_exactly(&ptx));
    let ptx = text::avoid_faults(&ptx);
    runner.observer.offer(ASSEMBLY, &|| ptx.clone());
    let report = Report { bytes: ptx.len() as u64, ..Report::default() };
    Ok(Compiled { code: Code { image: ptx.into(), grid, others, needs }, relied_on: facts, report })
}

/// The passes that follow LLVM's optimiser, which would undo their work or could not see through it.
fn lower_optimised<'c>(
    runner: &Runner<'_, 'c>,
    machine: &TargetMachine,
    target: Target,
    info: &KernelInfo,
    entry: Function<'c>,
    has_calls: bool,
) -> Result<(), CompileError> {
    let module = &runner.module;
    pass!(runner, "unpin_meetings", unpin_meetings(module));
    pass!(runner, "pass_zero_on", hooks::pass_zero_on(module));
    let mut irreducible = module.definitions();
    irreducible.retain(|&function| Flow::of(function).is_none());
    for &function in &irreducible {
        make_reducible(runner, function, Some(machine))?;
    }
    // From Volta on, the GPU itself lets a warp's threads take turns.
    if target.capability < 70 {
        pass!(runner, "take_turns", take_turns(module, entry, Some(warps::in_any_lane))?);
    }
    pass!(runner, "lower_cross_lane_hooks", warps::lower_cross_lane_hooks(entry));
    pass!(runner, "lower_barriers", hooks::lower_barriers(entry));
    // The assembler may make a loop irreducible again, or inline a call and with it the callee's loops.
    let keep_apart = |function| loops::keep_counters_apart(function, has_calls || !irreducible.is_empty());
    pass!(runner, "keep_counters_apart", module.definitions().into_iter().try_for_each(keep_apart)?);
    pass!(runner, "expand_long_moves", runner.for_each(moves::expand_long_moves));
    pass!(runner, "approximate", runner.for_each(approximate::lower));
    let lower_dot_products = if target.capability >= 70 { dot_products::lower } else { expand_dot_products };
    pass!(runner, "lower_dot_products", runner.for_each(lower_dot_products));
    pass!(runner, "filter_textures", runner.for_each(textures::lower));
    pass!(runner, "select_pixel_instructions", runner.for_each(pixels::select_instructions));
    pass!(runner, "fence_square_roots", runner.for_each(fence_square_roots));
    pass!(runner, "keep_chosen_zeros", runner.for_each(zeros::keep_chosen_zeros));
    pass!(runner, "flush_compared_operands", runner.for_each(flushing::flush_compared_operands));
    if info.checks.is_some() {
        pass!(runner, "define_stop", checks::define_stop(module, "nvvm.exit"));
    }
    Ok(())
}

fn generate(
    runner: &Runner<'_, '_>,
    machine: &TargetMachine,
    level: Option<Level>,
) -> Result<String, String> {
    let is_cut = size::cut_long_blocks(&runner.module, LONGEST_BLOCK);
    let is_skipped = |pass: &str| {
        is_cut && pass == size::JOINS_BLOCKS
            || level.is_none() && NOT_IN_BASELINE.split(',').any(|skipped| skipped == pass)
    };
    let ptx = runner.module.generate(machine, FileType::Assembly, &|pass| !is_skipped(pass))?;
    Ok(String::from_utf8_lossy(&ptx).into())
}

fn machine(target: Target, level: OptimizationLevel) -> Result<TargetMachine, String> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| targets::Target::initialize_nvptx(&InitializationConfig::default()));
    // Nothing that OpenCL C can ask for came later than Volta's memory model.
    let processor = if target.capability >= 70 { "sm_70" } else { "sm_50" };
    let triple = TargetTriple::create("nvptx64-nvidia-cuda");
    let nvptx = targets::Target::from_triple(&triple).map_err(|error| error.to_string())?;
    let machine = nvptx.create_target_machine(
        &triple,
        processor,
        "+ptx70",
        level,
        RelocMode::Default,
        CodeModel::Default,
    );
    machine.ok_or_else(|| format!("LLVM has no code generator for {processor}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filetests::assert_generator_has;

    #[test]
    fn each_pass_that_is_skipped_by_name_exists() {
        let machine = machine(Target::new(70), OptimizationLevel::Less).unwrap();
        assert_generator_has(&machine, [NOT_IN_BASELINE, size::JOINS_BLOCKS]);
    }
}
