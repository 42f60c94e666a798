//! Inlines a kernel's calls, apart from those that [`plan`] keeps.
//!
//! A function that stays is `noinline` and internal. It has no barrier, names no `local` variable, and calls no hook
//! but those that stand for one instruction.

mod parameters;
mod plan;

use cruller_abi::Inlining;
use cruller_abi::cpu::CALL_PREFIX;
use inkwell::module::Module;

pub use self::parameters::{add_parameters, hoist_hooks_to_callers};
pub use self::plan::{BUDGET, Planner, is_barrier, is_collective};
use super::Hook;
use crate::ir::{Function, ModuleExt};

/// Leaves the kernel and the functions that stay as the module's only definitions.
pub fn inline(module: &Module<'_>, name: &str, inlining: Inlining) -> Result<(), String> {
    let kernel = module
        .function(name)
        .filter(|kernel| !kernel.is_declaration())
        .ok_or("the program lacks this kernel")?;
    let kept = Planner::new(inlining).plan(kernel)?.kept;
    let flushes = kernel.flushes_denormals();
    module.definitions().into_iter().for_each(|function| function.remove_attribute("noinline"));
    for function in kept {
        function.inline_calls()?;
        if parameters::can_hoist_hooks(function) {
            function.as_value().set_name(&format!("{CALL_PREFIX}{}", function.name()));
            function.flush_denormals_if(flushes);
            parameters::copy_structs(function);
            parameters::hoist_hooks_to_callers(function);
        }
    }
    kernel.inline_calls()?;
    kernel.clear_attributes();
    kernel.flush_denormals_if(flushes);
    kernel.add_attribute("nounwind");
    let symbols = module.functions().into_iter().map(Function::as_value).chain(module.variables());
    for definition in symbols.filter(|symbol| !symbol.is_declaration()) {
        definition.set_exported(definition == kernel.as_value());
    }
    module.optimise("globaldce", None)?;

    let is_undefined = |function: &Function<'_>| {
        function.is_declaration() && function.intrinsic().is_none() && Hook::declared_as(*function).is_none()
    };
    match module.functions().into_iter().find(is_undefined) {
        Some(function) => Err(format!("undefined function '{}'", function.name())),
        None => Ok(()),
    }
}

/// The functions that stay calls.
pub fn callees<'c>(module: &Module<'c>) -> Vec<Function<'c>> {
    module.definitions().into_iter().filter(|&function| stays_a_call(function)).collect()
}

pub fn stays_a_call(function: Function<'_>) -> bool {
    function.has_attribute("noinline")
}
