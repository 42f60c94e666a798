//! The way from LLVM IR to the Gen back end: the pipelines and the lowering to Gen IR.

mod arithmetic;
mod atomics;
mod calls;
mod constants;
mod early_exits;
mod lower;
mod memory;
mod seal;
mod sub_groups;

use cruller_abi::{CompileError, Compiled, DeviceKind, KernelInfo, Level, Note, Report, Specialisation};
use cruller_gen::Mode;
use inkwell::targets::TargetData;
use serde_bytes::ByteBuf;

use crate::ir::{Function, ModuleExt, Op};
use crate::kernel::{
    Untouched, checks, clear_local_memory, crosses_lanes, drop_needless_clearing, expand_block_copies,
    expand_dot_products, fold_and_unroll_within, make_reducible, move_local_null, number_sub_groups,
    order_by_fences, pin_meetings, sink_nan_tests, size, specialise, split_indices, take_turns,
    unpin_meetings,
};
use crate::passes::{Runner, pass};

/// The part of `default<O1>` that pays for itself. It leaves loops rolled and arrays in memory, so it is also
/// what needs the fewest registers.
const O1: &str = "function(sccp,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";

/// For one loop and for the kernel, in LLVM instructions.
const UNROLLING_BUDGETS: [usize; 2] = [1500, 4000];
/// Unrolling may move an array to registers, and one that stays in memory costs a message for every access.
const UNROLLING_BUDGETS_WITH_ARRAYS: [usize; 2] = [4000, 8000];

/// Compiles a fresh clone to a zebin.
pub fn compile(
    untouched: &Untouched<'_, '_>,
    info: &KernelInfo,
    level: Level,
    mut mode: Mode,
    facts: &Specialisation,
) -> Result<Compiled<ByteBuf>, CompileError> {
    // A thread must hold whole sub-groups.
    let sub_group_size = crosses_lanes(untouched.module).then(|| info.sub_group_size(DeviceKind::Gen));
    mode.simd = mode.simd.max(sub_group_size.unwrap_or(0) as u8);
    let (relied_on, function) = lower(untouched, info, level, facts, sub_group_size)?;
    let observer = untouched.observer;
    let show = |text| observer.note(Note::Dump(text));
    let kernel =
        observer.phase("codegen", || cruller_gen::compile_and_show(&function, mode, observer.dumps(), &show));
    let kernel = kernel.map_err(|error| match error {
        cruller_gen::CodegenError::OutOfRegisters { simd, needed } => {
            CompileError::OutOfRegisters(format!("{needed} are needed at once at SIMD{simd}, of 128"))
        }
        cruller_gen::CodegenError::Unsupported(reason) => CompileError::TooLarge(reason),
        bug @ cruller_gen::CodegenError::BadAllocation(_) => CompileError::Internal(bug.to_string()),
    })?;
    let report = Report {
        lanes: Some(kernel.simd().into()),
        bytes: kernel.code().len() as u64,
        scratch: Some(kernel.scratch().into()),
        ..Report::default()
    };
    Ok(Compiled { code: kernel.to_zebin().into(), relied_on, report })
}

/// Returns the assumptions that the Gen IR relies on, and the IR.
fn lower(
    untouched: &Untouched<'_, '_>,
    info: &KernelInfo,
    level: Level,
    facts: &Specialisation,
    sub_group_size: Option<u32>,
) -> Result<(Specialisation, cruller_gen::ir::Function), CompileError> {
    let (runner, kernel) = untouched.fresh_clone();
    let module = &runner.module;
    size::check_for_gpu(module, level == Level::O2)?;
    pass!(runner, "order_by_fences", order_by_fences(kernel));
    pass!(runner, "expand_dot_products", expand_dot_products(kernel));
    pass!(runner, "seal", seal::seal(kernel));
    pass!(runner, "move_local_null", move_local_null(kernel));
    pass!(runner, "number_sub_groups", number_sub_groups(kernel));
    let facts = pass!(runner, "specialise", specialise(kernel, facts));
    if info.checks.is_some() {
        pass!(runner, "drop_proved_checks", checks::drop_proved_checks(module)?);
        pass!(runner, "lower_stops", checks::lower_stops(module));
        pass!(runner, "keep_at_barriers", early_exits::keep_at_barriers(module, kernel));
    }
    pass!(runner, "clear_local_memory", clear_local_memory(module, kernel, facts.local_size));
    pass!(runner, "split_indices", split_indices(kernel, &facts));
    pass!(runner, "pin_meetings", pin_meetings(kernel));
    optimise(&runner, kernel, level)?;
    pass!(runner, "unpin_meetings", unpin_meetings(module));
    pass!(runner, "expand_block_copies", expand_block_copies(kernel, |_| false));
    make_reducible(&runner, kernel, None)?;
    pass!(runner, "take_turns", take_turns(module, kernel, None)?);
    if let Some(size) = sub_group_size {
        pass!(runner, "exchange_through_memory", sub_groups::exchange_through_memory(module, kernel, size));
    }
    pass!(runner, "expand_atomics", atomics::expand(kernel));
    untouched.dump_final(module);
    let observer = runner.observer;
    let function = observer.phase("lower", || lower::lower(kernel, &module.variables(), &facts))?;
    observer.dump_if(observer.dumps().gen_ir, || function.to_string());
    Ok((facts, function))
}

fn optimise<'c>(runner: &Runner<'_, 'c>, kernel: Function<'c>, level: Level) -> Result<(), String> {
    let module = &runner.module;
    // Told that 64-bit integers are native, LLVM would widen loop counters to them.
    let layout = module.get_data_layout().as_str().to_string_lossy().replace("n16:32:64", "n32");
    module.set_data_layout(&TargetData::create(&layout).get_data_layout());
    // LLVM would put the table that it makes of a switch in the private address space.
    kernel.add_text_attribute("no-jump-tables", "true");
    if level == Level::O2 {
        // The budgets are for scalar instructions, which are all that Gen has.
        pass!(runner, "scalarise", module.optimise("function(scalarizer)", None)?);
        let has_arrays = kernel.instructions().any(|instruction| instruction.op() == Op::Alloca);
        let budgets = if has_arrays { UNROLLING_BUDGETS_WITH_ARRAYS } else { UNROLLING_BUDGETS };
        pass!(runner, "unroll", fold_and_unroll_within(module, level, None, budgets)?);
        pass!(runner, "drop_needless_clearing", drop_needless_clearing(kernel));
        pass!(runner, "sink_nan_tests", sink_nan_tests(kernel));
    }
    pass!(runner, "optimise", module.optimise(if level == Level::O2 { "default<O2>" } else { O1 }, None)?);
    Ok(())
}
