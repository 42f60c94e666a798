//! The way from LLVM IR to the Gen back end: the ladder, the pipelines, and the lowering to Gen IR.

mod arithmetic;
mod atomics;
mod calls;
mod constants;
mod lower;
mod memory;
mod seal;

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;

use cruller_abi::Specialisation;
use cruller_gen::{Kernel, Mode};
use cruller_host::output;
use inkwell::targets::TargetData;
use tracing::debug_span;

use crate::ir::{Function, ModuleExt, Op};
use crate::kernel::{
    Level, Semantics, Untouched, clear_local_memory, drop_needless_clearing, expand_block_copies,
    fold_and_unroll_within, make_reducible, order_by_fences, sink_nan_tests, size, specialise, split_indices,
    take_turns,
};
use crate::passes::{Runner, pass};

/// Gen's own sine and logarithm are too rough for the builtins that would take them.
pub const SEMANTICS: Semantics = Semantics { fuses_multiply_add: true, has_special_functions: false };

/// The part of `default<O1>` that pays for itself. It leaves loops rolled and arrays in memory, so it is also
/// what needs the fewest registers.
const O1: &str = "function(sccp,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";

/// For one loop and for the kernel, in LLVM instructions.
const UNROLLING_BUDGETS: [usize; 2] = [1500, 4000];
/// Unrolling may move an array to registers, and one that stays in memory costs a message for every access.
const UNROLLING_BUDGETS_WITH_ARRAYS: [usize; 2] = [4000, 8000];

type Lowered = Result<(Specialisation, cruller_gen::ir::Function), String>;

/// One way to compile a kernel.
#[derive(Clone)]
pub struct Rung {
    level: Level,
    mode: Mode,
    /// The rungs of one level in one ladder differ only from the Gen IR on, so they share it.
    lowered: Rc<OnceCell<Lowered>>,
}

impl PartialEq for Rung {
    fn eq(&self, other: &Self) -> bool {
        (self.level, self.mode) == (other.level, other.mode)
    }
}

impl fmt::Display for Rung {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spills = if self.mode.may_spill { " with spills" } else { "" };
        write!(formatter, "{:?} SIMD{}{spills}", self.level, self.mode.simd)
    }
}

/// The rungs from `top` down, for one compile. A `simd` of 8 or 16 rules out the other, but not the last rung.
pub fn ladder(top: Level, simd: Option<u32>) -> Vec<Rung> {
    let widths = match simd {
        Some(8) => &[8][..],
        Some(16) => &[16],
        _ => &[16, 8],
    };
    let rungs = |level| {
        let lowered = Rc::default();
        let spilling = (level == Level::O1).then_some(Mode { simd: 8, may_spill: true });
        let modes = widths.iter().map(|&simd| Mode { simd, may_spill: false }).chain(spilling);
        modes.map(move |mode| Rung { level, mode, lowered: Rc::clone(&lowered) })
    };
    [Level::O2, Level::O1].into_iter().skip_while(|&level| level != top).flat_map(rungs).collect()
}

/// Compiles a fresh clone, and tells which of `facts` the code relies on.
pub fn compile(
    untouched: &Untouched<'_>,
    rung: &Rung,
    facts: &Specialisation,
) -> Result<(Specialisation, Kernel), String> {
    let (relied_on, function) = rung.lowered.get_or_init(|| lower(untouched, rung.level, facts)).as_ref()?;
    let kernel =
        debug_span!("codegen").in_scope(|| cruller_gen::compile(function, rung.mode, &untouched.dumps));
    Ok((relied_on.clone(), kernel.map_err(|error| error.to_string())?))
}

fn lower(untouched: &Untouched<'_>, level: Level, facts: &Specialisation) -> Lowered {
    let (runner, kernel) = untouched.fresh_clone();
    let module = &runner.module;
    size::check_for_gpu(kernel, level == Level::O2)?;
    pass!(runner, "order_by_fences", order_by_fences(kernel));
    pass!(runner, "seal", seal::seal(kernel));
    pass!(runner, "clear_local_memory", clear_local_memory(module, kernel));
    let facts = pass!(runner, "specialise", specialise(kernel, facts));
    pass!(runner, "split_indices", split_indices(kernel, &facts));
    optimise(&runner, kernel, level)?;
    pass!(runner, "expand_block_copies", expand_block_copies(kernel, |_| false));
    make_reducible(&runner, kernel, None)?;
    pass!(runner, "take_turns", take_turns(module, kernel)?);
    pass!(runner, "expand_atomics", atomics::expand(kernel));
    untouched.dump_final(module);
    let function = debug_span!("lower").in_scope(|| lower::lower(kernel, &module.variables(), &facts))?;
    if untouched.dumps.gen_ir {
        output::print(format_args!("{function}"));
    }
    Ok((facts, function))
}

fn optimise<'c>(runner: &Runner<'_, 'c>, kernel: Function<'c>, level: Level) -> Result<(), String> {
    let module = &runner.module;
    // Told that 64-bit integers are native, LLVM would widen loop counters to them.
    let layout = module.get_data_layout().as_str().to_string_lossy().replace("n16:32:64", "n32");
    module.set_data_layout(&TargetData::create(&layout).get_data_layout());
    if level == Level::O2 {
        // The budgets are for scalar instructions, which are all that Gen has.
        pass!(runner, "scalarise", module.optimise("function(scalarizer)", None)?);
        let has_arrays = kernel.instructions().any(|instruction| instruction.op() == Op::Alloca);
        let budgets = if has_arrays { UNROLLING_BUDGETS_WITH_ARRAYS } else { UNROLLING_BUDGETS };
        pass!(runner, "unroll", fold_and_unroll_within(module, kernel, level, None, budgets)?);
        pass!(runner, "drop_needless_clearing", drop_needless_clearing(kernel));
        pass!(runner, "sink_nan_tests", sink_nan_tests(kernel));
    }
    pass!(runner, "optimise", module.optimise(if level == Level::O2 { "default<O2>" } else { O1 }, None)?);
    Ok(())
}
