//! Bounds for the steps whose time or memory grows faster than the kernel.

use cruller_abi::CompileError;
use inkwell::module::Module;

use crate::ir::{Block, Flow, Function, ModuleExt, Op, Value};

/// Each loop costs time in line with the whole kernel.
const MOST_OPTIMISED_LOOPS: usize = 512;
const ON_A_GPU: SizeLimit = SizeLimit { operations: 50_000, blocks: 4096 };
/// The GPUs' back ends keep a bit for each value in each block.
const MOST_BLOCKS_ON_A_GPU: usize = 16_384;

/// The pass of the code generator that would undo [`cut_long_blocks`].
pub const JOINS_BLOCKS: &str = "codegenprepare";

/// The largest kernel that a device optimises fully.
pub struct SizeLimit {
    /// Counted as scalars, in all of its functions together.
    pub operations: u64,
    /// In any one of its functions.
    pub blocks: usize,
}

/// Refuses a kernel that would take minutes to promote, or take gigabytes.
pub fn check_optimisable(
    module: &Module<'_>,
    SizeLimit { operations, blocks }: SizeLimit,
) -> Result<(), CompileError> {
    if module.instructions().map(Value::operations).sum::<u64>() > operations {
        return Err(CompileError::TooLarge(format!("the kernel has over {operations} operations")));
    }
    let mut flows = module.definitions().into_iter().filter_map(Flow::of);
    if flows.any(|flow| flow.loops.len() > MOST_OPTIMISED_LOOPS) {
        return Err(CompileError::TooLarge(format!("the kernel has over {MOST_OPTIMISED_LOOPS} loops")));
    }
    if most_blocks(module) > blocks {
        return Err(CompileError::TooLarge(format!("the kernel has over {blocks} basic blocks")));
    }
    Ok(())
}

pub fn check_for_gpu(module: &Module<'_>, optimises_fully: bool) -> Result<(), CompileError> {
    if most_blocks(module) > MOST_BLOCKS_ON_A_GPU {
        return Err(CompileError::TooLarge(format!(
            "the kernel has over {MOST_BLOCKS_ON_A_GPU} basic blocks, the limit on a GPU"
        )));
    }
    if optimises_fully { check_optimisable(module, ON_A_GPU) } else { Ok(()) }
}

/// The most blocks that any one function has.
pub fn most_blocks(module: &Module<'_>) -> usize {
    module.definitions().into_iter().map(|function| function.blocks().count()).max().unwrap_or(0)
}

/// LLVM selects and schedules a block's instructions in quadratic time. Says whether any block had over
/// `longest`. The code generator must then run without [`JOINS_BLOCKS`].
pub fn cut_long_blocks<'c>(module: &Module<'c>, longest: usize) -> bool {
    let cuts_of = |block: Block<'c>| {
        let body = block.instructions().skip_while(|first| matches!(first.op(), Op::Phi | Op::Alloca));
        body.step_by(longest).skip(1)
    };
    let cuts: Vec<_> =
        module.definitions().into_iter().flat_map(Function::blocks).flat_map(cuts_of).collect();
    // Last first, as a split moves all that follows it.
    for cut in cuts.iter().rev() {
        cut.split_block();
    }
    !cuts.is_empty()
}
