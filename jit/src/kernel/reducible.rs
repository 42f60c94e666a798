//! Gives every loop one way in, and every branch at most two ways out.

use inkwell::targets::TargetMachine;

use crate::ir::{Flow, Function, ModuleExt, Op};
use crate::passes::{Runner, pass};

pub fn make_reducible<'c>(
    runner: &Runner<'_, 'c>,
    kernel: Function<'c>,
    machine: Option<&TargetMachine>,
) -> Result<(), String> {
    let optimise = |passes| runner.module.optimise(passes, machine);
    if kernel.instructions().any(|instruction| instruction.op() == Op::Switch) {
        pass!(runner, "lower_switches", optimise("function(lower-switch)")?);
    }
    if Flow::of(kernel).is_none() {
        // Where both ways out of a branch enter the loop, LLVM 22 redirects only one, and the loop never ends.
        pass!(runner, "split_edges", optimise("function(break-crit-edges)")?);
        pass!(runner, "fix_irreducible", optimise("function(fix-irreducible)")?);
    }
    Ok(())
}
