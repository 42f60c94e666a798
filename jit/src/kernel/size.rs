//! Bounds for the steps whose time or memory grows faster than the kernel.

use cruller_abi::CompileError;

use crate::ir::{Block, Flow, Function, Op, Value};

/// Each loop costs time in line with the whole kernel.
const MOST_OPTIMISED_LOOPS: usize = 512;
const ON_A_GPU: Bounds = Bounds { operations: 50_000, blocks: 4096 };
/// Their back ends keep a bit for each value in each block.
const MOST_BLOCKS_ON_A_GPU: usize = 16_384;

/// The pass of the code generator that would undo [`cut_long_blocks`].
pub const JOINS_BLOCKS: &str = "codegenprepare";

/// The largest kernel that a device optimises fully.
pub struct Bounds {
    /// Counted as scalars.
    pub operations: u64,
    pub blocks: usize,
}

/// Refuses a kernel that would take minutes to promote, or take gigabytes.
pub fn check_optimisable(
    kernel: Function<'_>,
    Bounds { operations, blocks }: Bounds,
) -> Result<(), CompileError> {
    if kernel.instructions().map(Value::operations).sum::<u64>() > operations {
        return Err(CompileError::TooLarge(format!("the kernel has over {operations} operations")));
    }
    if Flow::of(kernel).is_some_and(|flow| flow.loops.len() > MOST_OPTIMISED_LOOPS) {
        return Err(CompileError::TooLarge(format!("the kernel has over {MOST_OPTIMISED_LOOPS} loops")));
    }
    if kernel.blocks().nth(blocks).is_some() {
        return Err(CompileError::TooLarge(format!("the kernel has over {blocks} basic blocks")));
    }
    Ok(())
}

pub fn check_for_gpu(kernel: Function<'_>, optimises_fully: bool) -> Result<(), CompileError> {
    if kernel.blocks().nth(MOST_BLOCKS_ON_A_GPU).is_some() {
        return Err(CompileError::TooLarge(format!(
            "the kernel has over {MOST_BLOCKS_ON_A_GPU} basic blocks, the limit on a GPU"
        )));
    }
    if optimises_fully { check_optimisable(kernel, ON_A_GPU) } else { Ok(()) }
}

/// LLVM selects and schedules a block's instructions in quadratic time. Says whether any block had over
/// `longest`. The code generator must then run without [`JOINS_BLOCKS`].
pub fn cut_long_blocks<'c>(function: Function<'c>, longest: usize) -> bool {
    let cuts_of = |block: Block<'c>| {
        let body = block.instructions().skip_while(|first| matches!(first.op(), Op::Phi | Op::Alloca));
        body.step_by(longest).skip(1)
    };
    let cuts: Vec<_> = function.blocks().flat_map(cuts_of).collect();
    // Last first, as a split moves all that follows it.
    cuts.iter().rev().for_each(|cut| _ = cut.split_block());
    !cuts.is_empty()
}
