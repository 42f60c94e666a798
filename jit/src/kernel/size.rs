//! Bounds for the steps whose time or memory grows faster than the kernel. None can be stopped midway, and a
//! process that exits waits for it.

use crate::ir::{Block, Flow, Function, Op, Value};

/// Each loop costs time in line with the whole kernel.
const MOST_OPTIMISED_LOOPS: usize = 512;
/// In scalar operations.
const MOST_OPTIMISED_ON_A_GPU: u64 = 50_000;
/// Their back ends keep a bit for each value in each block.
const MOST_BLOCKS_ON_A_GPU: usize = 16_384;

/// Refuses a kernel that would keep the one thread that promotes busy for minutes.
pub fn check_optimisable(kernel: Function<'_>, most_operations: u64) -> Result<(), String> {
    if kernel.instructions().map(Value::operations).sum::<u64>() > most_operations {
        return Err(format!("the kernel has over {most_operations} operations"));
    }
    if Flow::of(kernel).is_some_and(|flow| flow.loops.len() > MOST_OPTIMISED_LOOPS) {
        return Err(format!("the kernel has over {MOST_OPTIMISED_LOOPS} loops"));
    }
    Ok(())
}

pub fn check_for_gpu(kernel: Function<'_>, optimises_fully: bool) -> Result<(), String> {
    if kernel.blocks().nth(MOST_BLOCKS_ON_A_GPU).is_some() {
        return Err(format!("the kernel has over {MOST_BLOCKS_ON_A_GPU} basic blocks, the limit on a GPU"));
    }
    if optimises_fully { check_optimisable(kernel, MOST_OPTIMISED_ON_A_GPU) } else { Ok(()) }
}

/// LLVM selects and schedules a block's instructions in quadratic time. If any block had over `longest`, gives
/// the pass of the code generator that would join its pieces again.
pub fn cut_long_blocks<'c>(function: Function<'c>, longest: usize) -> Option<&'static str> {
    let cuts_of = |block: Block<'c>| {
        let body = block.instructions().skip_while(|first| matches!(first.op(), Op::Phi | Op::Alloca));
        body.step_by(longest).skip(1)
    };
    let cuts: Vec<_> = function.blocks().flat_map(cuts_of).collect();
    // Last first, as a split moves all that follows it.
    cuts.iter().rev().for_each(|cut| _ = cut.split_block());
    (!cuts.is_empty()).then_some("codegenprepare")
}
