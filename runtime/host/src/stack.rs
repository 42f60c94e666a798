//! Stacks of our own, for deep work on a caller's thread. An engine's fiber may have only 32 KiB to give.

use std::io;

use corosensei::stack::DefaultStack;

/// A stack with a guard page below it.
pub struct Stack {
    memory: DefaultStack,
    size: usize,
}

impl Stack {
    /// Maps a stack of at least `size` bytes.
    pub fn new(size: usize) -> io::Result<Self> {
        // Only whole pages can be used, and none is larger than this.
        let size = size.next_multiple_of(64 << 10);
        Ok(Self { memory: DefaultStack::new(size)?, size })
    }

    /// The bytes that work on it may use.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Runs `work` on this stack, on the calling thread. That takes no system call, and a panic passes through.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        corosensei::on_stack(&mut self.memory, work)
    }
}

/// Runs `work` on a stack that is mapped for this one call. Without the memory for that, the caller's has to do.
pub fn run_with_room<T>(work: impl FnOnce() -> T) -> T {
    match Stack::new(256 << 10) {
        Ok(mut stack) => stack.run(work),
        Err(_) => work(),
    }
}
