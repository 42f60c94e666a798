//! One kernel's untouched module, which every tier of every device starts from.
//!
//! An LLVM context belongs to one thread, and a clone stays in its context. So the untouched module is
//! kept as bitcode. Each job parses it into a context of its own, and clones it there for each rung.

mod calls;
pub(crate) mod checks;
mod clearing;
mod compare_exchange;
mod copies;
mod debug_info;
mod dot_products;
mod generic;
mod hints;
mod hooks;
mod implicit;
mod indices;
mod link;
mod local;
mod multiply_add;
mod ordering;
mod pointers;
mod reducible;
mod semantics;
pub(crate) mod size;
mod specialise;
mod sub_groups;
mod turns;
mod unroll;
mod volatile;
mod waits;
mod wide;

use cruller_abi::{CompileError, Debugging, DeviceKind, Inlining, KernelInfo, Level, Semantics};
use inkwell::module::Module;

pub(crate) use calls::{
    BUDGET as INLINING_BUDGET, Planner, add_parameters, callees, is_barrier, is_collective,
};
pub(crate) use clearing::{drop_needless_clearing, readable_bytes};
pub(crate) use compare_exchange::expand_to_compare_exchange;
pub(crate) use copies::expand_block_copies;
pub(crate) use debug_info::is_stepped;
pub(crate) use dot_products::expand_dot_products;
pub(crate) use hooks::{Approximation, Hook, Query, calls as hook_calls, sees_groups};
pub(crate) use indices::split_indices;
pub(crate) use local::{
    LOCAL_MEM_FENCE, add_local_integer, clear_local_memory, local_variables, move_local_null,
};
pub(crate) use multiply_add::expand_fused_multiply_adds;
pub(crate) use ordering::{order_atomics, order_by_fences, order_volatile_accesses};
pub(crate) use reducible::{make_reducible, most_states};
pub(crate) use semantics::{changes_sign, fence_square_roots, flushed, restore_nan_tests, sink_nan_tests};
pub(crate) use specialise::specialise;
pub(crate) use sub_groups::{
    crosses_lanes, linear_id_and_size, number_sub_groups, pin_meetings, takes_active_lanes, unpin_meetings,
};
pub(crate) use turns::take_turns;
pub(crate) use unroll::{fold_and_unroll, fold_and_unroll_within, unroll_inner_loops, unroll_tiny_loops};
pub(crate) use volatile::forget_volatile_copies;
pub(crate) use waits::waiting_loops;

use self::debug_info::VariableStorage;
use crate::ir::{Function, LlvmSession, ModuleExt};
use crate::passes::{Observer, Runner, pass};

/// Moves variables to registers, and removes the hints that Clang leaves for the optimiser.
const PROMOTE: &str = "function(lower-expect,lower-constant-intrinsics,sroa)";
/// Removes what the passes before have left unused.
const TIDY: &str = "function(adce,early-cse,simplifycfg),globaldce";
/// Like [`TIDY`], but it merges no lines, and leaves each load of a variable in place.
const TIDY_LIGHTLY: &str = "function(instsimplify,dce),globaldce";

/// All that a kernel's results depend on, other than its program.
#[derive(Clone, Copy)]
pub(crate) struct Meaning {
    pub fast_math: bool,
    pub semantics: Semantics,
    pub device: DeviceKind,
}

/// Makes a kernel's untouched module: linked with the builtins, inlined up to a budget, and with every value defined.
pub(crate) fn untouched_module<'c>(
    session: &'c LlvmSession,
    program: &[u8],
    info: &KernelInfo,
    meaning: Meaning,
    is_stepped: bool,
    observer: &dyn Observer,
) -> Result<Module<'c>, CompileError> {
    let runner = Runner { session, module: session.context().create_module("kernel"), observer };
    let module = &runner.module;
    pass!(runner, "link_builtins", link::with_builtins(session, module, program, info, meaning)?);
    // The bitcode may have come from a program binary.
    module.verify().map_err(|error| CompileError::in_source(error.to_string_lossy()))?;
    let variables = match info.debugging {
        Debugging::Off => VariableStorage::Hidden,
        _ => pass!(runner, "prepare_debug_info", debug_info::prepare(module, &info.name, is_stepped)),
    };
    pass!(runner, "define_semantics", semantics::define_semantics(module, meaning, info.lockstep.is_some()));
    // A sub-group's work-items run side by side only within one function.
    let inlining = if crosses_lanes(module) { Inlining::All } else { meaning.semantics.inlining };
    sub_groups::place_collective_slots(module, meaning.device);
    let constants = info.checks.as_ref().map(|texts| checks::prepare(module, texts)).unwrap_or_default();
    pass!(runner, "inline", calls::inline(module, &info.name, inlining)?);
    pass!(
        runner,
        "add_implicit_parameters",
        implicit::add_parameters(root_function(module), &info.implicit_args)
    );
    pass!(runner, "lower_hints", runner.for_each(hints::lower_hints));
    if let Some(texts) = &info.checks {
        pass!(runner, "insert_checks", checks::insert(module, info, texts, &constants));
    }
    pass!(runner, "clear_private_memory", runner.for_each(semantics::clear_private_memory));
    pass!(runner, "promote_variables", module.optimise(PROMOTE, None)?);
    if info.checks.is_some() && variables != VariableStorage::InMemory {
        pass!(runner, "fold_shadows", checks::fold_shadows(module)?);
    }
    pass!(runner, "resolve_generic_pointers", generic::resolve(module)?);
    pass!(runner, "canonicalise_nans", runner.for_each(semantics::canonicalise_nans));
    let tidy = if variables == VariableStorage::InMemory { TIDY_LIGHTLY } else { TIDY };
    pass!(runner, "tidy", module.optimise(tidy, None)?);
    if !crosses_lanes(module) {
        pass!(runner, "number_sub_groups", number_sub_groups(root_function(module)));
    }
    pass!(runner, "split_wide_conversions", runner.for_each(wide::split_wide_conversions));
    pass!(runner, "prove_private_alignment", semantics::prove_private_alignment(module));
    if root_function(module).flushes_denormals() {
        pass!(runner, "fence_flushed_operands", runner.for_each(semantics::fence_flushed_operands));
    }
    if variables != VariableStorage::Hidden {
        pass!(runner, "finish_debug_info", debug_info::finish(module, info));
    }
    Ok(runner.module)
}

/// An untouched module, parsed. Back ends only ever get clones of it.
pub(crate) struct Untouched<'a, 'c> {
    pub session: &'c LlvmSession,
    pub module: &'a Module<'c>,
    pub observer: &'a dyn Observer,
}

impl<'a, 'c> Untouched<'a, 'c> {
    /// A runner of passes on a fresh clone, and the clone's kernel.
    pub fn fresh_clone(&self) -> (Runner<'a, 'c>, Function<'c>) {
        let module = self.module.clone();
        let kernel = root_function(&module);
        (Runner { session: self.session, module, observer: self.observer }, kernel)
    }

    /// Shows what the settings ask for of the IR that goes to a code generator.
    pub fn dump_final(&self, module: &Module<'c>) {
        let dumps = self.observer.dumps();
        self.observer.dump_if(dumps.llvm_after_gen, || module.to_string());
        self.observer.dump_if(dumps.cfg, || graphviz(root_function(module)) + "\n");
    }
}

/// The kernel, or the entry point that has replaced it. A wrapper that is added later comes after it.
pub(crate) fn root_function<'c>(module: &Module<'c>) -> Function<'c> {
    module
        .definitions()
        .into_iter()
        .find(|&function| !calls::stays_a_call(function))
        .expect("the module has its kernel")
}

fn graphviz(function: Function<'_>) -> String {
    let numbers: rustc_hash::FxHashMap<_, usize> = function.blocks().zip(0..).collect();
    let nodes = function.blocks().enumerate().map(|(number, block)| {
        let edges: String = block.successors().map(|to| format!(" {number} -> {};", numbers[&to])).collect();
        format!("  {number} [label=\"{number}: {} instructions\"];{edges}\n", block.instructions().count())
    });
    format!("digraph {{\n{}}}", nodes.collect::<String>())
}
