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
        Ok(Self { memory: crate::os::stack::allocate(size)?, size })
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
