//! Chooses the loops to unroll fully. LLVM's own limits suit code that runs once for each call; ours runs
//! for millions of work-items, and unrolling is what turns indices into constants and arrays into registers.

use inkwell::module::Module;
use inkwell::targets::TargetMachine;

use super::{Hook, Level};
use crate::ir::{Flow, Function, ModuleExt, Op, Value};

/// Folds the launch's constants and finds the trip counts.
const CANONICALISE: &str = "function(sccp,instcombine<no-verify-fixpoint>,simplifycfg,sroa,early-cse,\
    correlated-propagation,loop-mssa(loop-rotate,licm),instcombine<no-verify-fixpoint>,simplifycfg,loop-simplify)";
const UNROLL: &str = "function(loop(loop-unroll-full),sroa,sccp,instcombine<no-verify-fixpoint>,simplifycfg,\
    early-cse<memssa>,loop-mssa(licm),loop-simplify)";

/// In scalar instructions. Larger loops run no faster unrolled, and take much longer to compile.
const UNROLLED_LOOP_BUDGET: usize = 400;
const UNROLLED_KERNEL_BUDGET: usize = 3000;
/// For one loop and for the kernel, where a launch waits for the compile.
const QUICK_BUDGETS: [usize; 2] = [100, 200];
const MOST_REPEATS: usize = 8;

/// Simplifies a kernel that has just been specialised, and at O2 unrolls its small loops.
pub fn fold_and_unroll(
    module: &Module<'_>,
    level: Level,
    machine: Option<&TargetMachine>,
) -> Result<(), String> {
    fold_and_unroll_within(module, level, machine, [UNROLLED_LOOP_BUDGET, UNROLLED_KERNEL_BUDGET])
}

/// Like [`fold_and_unroll`], with other budgets for one loop and for the kernel.
pub fn fold_and_unroll_within(
    module: &Module<'_>,
    level: Level,
    machine: Option<&TargetMachine>,
    budgets: [usize; 2],
) -> Result<(), String> {
    module.optimise(CANONICALISE, machine)?;
    // A second round finds the loops whose bounds the first made constant.
    for _ in 0..2 {
        if level == Level::O2 && request_unrolling(module, |_| 1, budgets) {
            module.optimise(UNROLL, machine)?;
        }
    }
    Ok(())
}

/// Unrolls only loops so small that counting their turns takes about as long as their work.
pub fn unroll_tiny_loops(module: &Module<'_>, machine: Option<&TargetMachine>) -> Result<(), String> {
    // The code generator takes several times as long over an operation on a vector.
    if request_unrolling(module, |each| each.operations() as usize, QUICK_BUDGETS) {
        module.optimise("function(loop(loop-unroll-full))", machine)?;
    }
    Ok(())
}

/// Gives each function the budgets to itself. Says whether it marked any loop.
fn request_unrolling(module: &Module<'_>, size_of: fn(Value<'_>) -> usize, budgets: [usize; 2]) -> bool {
    let mut marked = false;
    for function in module.definitions() {
        marked |= mark_loops(function, size_of, budgets);
    }
    marked
}

/// Marks each loop with a constant trip count whose unrolled size, inner loops included, is within
/// `loop_budget`, innermost first, until the kernel has grown by `total_budget`.
/// Says whether it marked any.
fn mark_loops(
    kernel: Function<'_>,
    size_of: fn(Value<'_>) -> usize,
    [loop_budget, mut total_budget]: [usize; 2],
) -> bool {
    let Some(flow) = Flow::of(kernel).filter(|flow| !flow.loops.is_empty()) else { return false };
    let trips = flow.trip_counts();

    let is_work = |op| !matches!(op, Op::Phi | Op::Br | Op::Gep | Op::SExt | Op::ZExt | Op::Trunc);
    let mut sizes = vec![0; flow.loops.len()];
    let mut has_barrier = vec![false; flow.loops.len()];
    for (block, within) in flow.blocks.iter().zip(&flow.loop_of) {
        if let Some(index) = *within {
            sizes[index] += block
                .instructions()
                .filter(|instruction| is_work(instruction.op()))
                .map(size_of)
                .sum::<usize>();
            has_barrier[index] |= block.instructions().any(Hook::is_barrier);
        }
    }
    let mut keeps_a_loop = vec![false; flow.loops.len()];
    let mut marked = false;
    for (index, each) in flow.loops.iter().enumerate().rev() {
        let unrolled = trips[index].map(|trips| sizes[index] * trips as usize);
        // Copies of a barrier, or of an inner loop that stays, gain little unless all is tiny.
        let budget = if keeps_a_loop[index] || has_barrier[index] { loop_budget / 3 } else { loop_budget };
        let chosen = unrolled.filter(|&size| size <= budget && size - sizes[index] <= total_budget);
        if let Some(size) = chosen {
            total_budget -= size - sizes[index];
            flow.blocks[each.blocks.end - 1].terminator().request_unrolling(None);
            marked = true;
        }
        if let Some(parent) = each.parent {
            sizes[parent] += chosen.unwrap_or(sizes[index]);
            has_barrier[parent] |= has_barrier[index];
            keeps_a_loop[parent] |= chosen.is_none() || keeps_a_loop[index];
        }
    }
    marked
}

/// Has each innermost loop's body repeated as often as fits `budget` instructions, unless the loop has a hint already.
pub fn unroll_inner_loops(kernel: Function<'_>, budget: usize) {
    let Some(flow) = Flow::of(kernel) else { return };
    for (index, each) in flow.loops.iter().enumerate() {
        let latch = flow.blocks[each.blocks.end - 1].terminator();
        if flow.loops.iter().all(|other| other.parent != Some(index)) && !latch.is_marked("llvm.loop") {
            let size: usize =
                flow.blocks[each.blocks.clone()].iter().map(|block| block.instructions().count()).sum();
            let times = 1 << (budget / size).clamp(1, MOST_REPEATS).ilog2();
            latch.request_unrolling(Some(times));
        }
    }
}
