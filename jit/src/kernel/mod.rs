//! One kernel's untouched module, which every tier of every device starts from.
//!
//! An LLVM context belongs to one thread, and a clone stays in its context. So the untouched module is
//! kept as bitcode. Each job parses it into a context of its own, and clones it there for each rung.

mod copies;
mod freeze;
mod hints;
mod hooks;
mod link;
mod ordering;
pub(crate) mod size;
mod specialise;
mod unroll;
mod wide;

use cruller_abi::{Dumps, Executable, output};
use inkwell::module::Module;

pub(crate) use copies::expand_block_copies;
pub(crate) use hooks::{Approximation, Hook, Query, calls as hook_calls, sees_groups};
pub(crate) use ordering::order_by_fences;
pub(crate) use specialise::specialise;
pub(crate) use unroll::{fold_and_unroll, fold_and_unroll_within, unroll_inner_loops};

use crate::ir::{Function, ModuleExt, Session};
use crate::threads::{self, Priority};

/// Clang puts each kernel's body in a function of this name, which the kernel calls.
pub(crate) const BODY_PREFIX: &str = "__clang_ocl_kern_imp_";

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
        let session = Session::new();
        let name = &program.kernels[kernel].name;
        let module = tracing::debug_span!("link_builtins")
            .in_scope(|| link::with_builtins(&session, program, name, semantics))?;
        if dumps.llvm_after_link {
            output::print(format_args!("{}", module.to_string()));
        }
        let kernel = tracing::debug_span!("inline").in_scope(|| link::inline(&module, name))?;
        hints::lower_hints(kernel);
        tracing::debug_span!("freeze").in_scope(|| freeze::freeze(kernel, semantics));
        wide::split_wide_conversions(kernel);
        Ok(module.bitcode())
    })?
}

/// An untouched module, parsed on a compiler thread. Back ends only ever get clones of it.
pub struct Untouched<'c> {
    pub(crate) session: &'c Session,
    module: Module<'c>,
    wanted: &'c (dyn Fn() -> bool + Sync),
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
        work(&Untouched { session: &session, module, wanted, dumps })
    })?
}

impl<'c> Untouched<'c> {
    /// A fresh clone, and its one function.
    pub(crate) fn fresh_clone(&self) -> (Module<'c>, Function<'c>) {
        let clone = self.module.clone();
        let kernel = only_function(&clone);
        (clone, kernel)
    }

    pub fn is_wanted(&self) -> bool {
        !threads::is_exiting() && (self.wanted)()
    }

    /// Runs one step of a back end in its span, and passes on any error that LLVM reported during it.
    pub(crate) fn step<T>(
        &self,
        span: tracing::Span,
        work: impl FnOnce() -> Result<T, String>,
    ) -> Result<T, String> {
        if !self.is_wanted() {
            return Err("the code is no longer wanted".into());
        }
        let outcome = span.in_scope(work);
        self.session.check().and(outcome)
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
