//! Gives Clang's traps and prefetches a meaning that every device has.
//!
//! A real trap would end the host on the CPU, and all of its CUDA on NVIDIA. So `__builtin_trap` ends only its
//! work-item, and so does `__builtin_unreachable` if it is reached. A function that has either is inlined into its
//! kernel. A prefetch may always be ignored.

use crate::ir::{Builder, Function, Op};

pub fn lower_hints(kernel: Function<'_>) {
    let mut traps = Vec::new();
    for call in kernel.instructions() {
        match call.intrinsic() {
            Some("prefetch") => call.erase(),
            Some("trap") => traps.push(call),
            _ if call.op() == Op::Unreachable => traps.push(call),
            _ => {}
        }
    }
    if traps.is_empty() {
        return;
    }
    let build = Builder::new(kernel);
    for trap in traps {
        // The trap and all after it move to a block that nothing reaches.
        let before = trap.block();
        trap.split_block();
        before.terminator().erase();
        build.at_end(before).ret();
    }
    kernel.remove_unreachable_blocks();
}
