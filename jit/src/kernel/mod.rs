//! One kernel's untouched module, which every tier of every device starts from.
//!
//! An LLVM context belongs to one thread, and a clone stays in its context. So the untouched module is
//! kept as bitcode. Each job parses it into a context of its own, and clones it there for each rung.

mod clearing;
mod copies;
mod freeze;
mod hints;
mod hooks;
mod indices;
mod link;
mod local;
mod ordering;
mod pointers;
mod reducible;
pub(crate) mod size;
mod specialise;
mod turns;
mod unroll;
mod waits;
mod wide;

use cruller_abi::{Dumps, Executable};
use cruller_host::output;
use inkwell::module::Module;

pub(crate) use clearing::drop_needless_clearing;
pub(crate) use copies::expand_block_copies;
pub(crate) use freeze::{fence_square_roots, sink_nan_tests};
pub(crate) use hooks::{Approximation, Hook, Query, calls as hook_calls, sees_groups};
pub(crate) use indices::split_indices;
pub(crate) use local::{LOCAL_MEM_FENCE, clear_local_memory};
pub(crate) use ordering::{order_atomics, order_by_fences};
pub(crate) use reducible::make_reducible;
pub(crate) use specialise::specialise;
pub(crate) use turns::take_turns;
pub(crate) use unroll::{fold_and_unroll, fold_and_unroll_within, unroll_inner_loops};
pub(crate) use waits::waiting_loops;

use crate::ir::{Function, ModuleExt, Session};
use crate::passes::{Caller, Observer, Runner, pass};
use crate::threads::{self, Priority};

/// Moves variables to registers, and removes the hints that Clang leaves for the optimiser.
const PROMOTE: &str = "function(lower-expect,lower-constant-intrinsics,sroa)";
/// Removes what the passes before have left unused.
const TIDY: &str = "function(adce,early-cse,simplifycfg),globaldce";

/// The choices of a device that change what a kernel computes. They are made before the tiers part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Semantics {
    /// Whether `a * b + c` is rounded once.
    pub fuses_multiply_add: bool,
    /// Whether builtins may use the hardware's approximations, where their error bounds allow.
    pub has_special_functions: bool,
}

/// How hard a rung optimises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    O1,
    O2,
}

/// Makes a kernel's untouched module: linked with the builtins, inlined, and with every value defined.
pub fn isolate(
    program: &Executable,
    kernel: usize,
    semantics: Semantics,
    dumps: &Dumps,
) -> Result<Vec<u8>, String> {
    threads::run(Priority::Normal, || {
        let caller = Caller { dumps: *dumps, wanted: &|| true };
        Ok(untouched_module(&Session::new(), program, kernel, semantics, &caller)?.bitcode())
    })?
}

pub(crate) fn untouched_module<'c>(
    session: &'c Session,
    program: &Executable,
    kernel: usize,
    semantics: Semantics,
    observer: &dyn Observer,
) -> Result<Module<'c>, String> {
    let runner = Runner { session, module: session.context().create_module("kernel"), observer };
    let (module, name) = (&runner.module, &program.kernels[kernel].name);
    pass!(runner, "link_builtins", link::with_builtins(session, module, program, name, semantics)?);
    pass!(runner, "freeze", freeze::freeze(module, semantics));
    pass!(runner, "inline", link::inline(module, name)?);
    let kernel = only_function(module);
    pass!(runner, "lower_hints", hints::lower_hints(kernel));
    pass!(runner, "clear_private_memory", freeze::clear_private_memory(kernel));
    pass!(runner, "promote_variables", module.optimise(PROMOTE, None)?);
    pass!(runner, "canonicalise_nans", freeze::canonicalise_nans(kernel));
    pass!(runner, "tidy", module.optimise(TIDY, None)?);
    pass!(runner, "split_wide_conversions", wide::split_wide_conversions(kernel));
    pass!(runner, "prove_private_alignment", freeze::prove_private_alignment(kernel));
    Ok(runner.module)
}

/// An untouched module, parsed on a compiler thread. Back ends only ever get clones of it.
pub struct Untouched<'c> {
    pub(crate) session: &'c Session,
    pub(crate) module: Module<'c>,
    pub(crate) observer: &'c dyn Observer,
    pub(crate) dumps: Dumps,
}

/// Runs `work`, typically a ladder of rungs, on a compiler thread. Back ends give up between their steps
/// once `wanted` says no.
pub fn with_untouched<T: Send>(
    bitcode: &[u8],
    priority: Priority,
    dumps: Dumps,
    wanted: &(dyn Fn() -> bool + Sync),
    work: impl FnOnce(&Untouched<'_>) -> Result<T, String> + Send,
) -> Result<T, String> {
    threads::run(priority, || {
        let session = Session::new();
        let module = tracing::debug_span!("read_bitcode").in_scope(|| session.parse(bitcode))?;
        work(&Untouched { session: &session, module, observer: &Caller { dumps, wanted }, dumps })
    })?
}

impl<'c> Untouched<'c> {
    /// A runner of passes on a fresh clone, and the clone's one function.
    pub(crate) fn fresh_clone(&self) -> (Runner<'c, 'c>, Function<'c>) {
        let module = self.module.clone();
        let kernel = only_function(&module);
        (Runner { session: self.session, module, observer: self.observer }, kernel)
    }

    pub fn is_wanted(&self) -> bool {
        self.observer.is_wanted()
    }

    /// Prints what the settings ask for of the IR that goes to a code generator.
    pub(crate) fn dump_final(&self, module: &Module<'c>) {
        if self.dumps.llvm_after_gen {
            output::print(format_args!("{}", module.to_string()));
        }
        if self.dumps.cfg {
            output::print(format_args!("{}\n", graphviz(only_function(module))));
        }
    }
}

/// The one function that a module defines, once everything is inlined.
pub(crate) fn only_function<'c>(module: &Module<'c>) -> Function<'c> {
    module
        .functions()
        .into_iter()
        .find(|function| !function.is_declaration())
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
