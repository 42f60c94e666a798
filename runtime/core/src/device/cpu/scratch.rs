//! The memory that one thread runs kernels in.

use std::io;

use cruller_host::stack::Stack;
use memmap2::MmapMut;

const LEAST_MEMORY: usize = 64 << 10;

/// What a launch needs on each thread, in bytes.
#[derive(Clone, Copy)]
pub struct Needs {
    pub memory: usize,
    pub stack: usize,
}

pub struct Scratch {
    /// For a work-group's variables.
    pub memory: MmapMut,
    /// Kernels never run on the thread's own stack, which may be a small fiber's.
    pub stack: Stack,
}

impl Scratch {
    /// Keeps each part of `spare` that is large enough, and maps the others.
    pub fn new(needs: Needs, spare: Option<Self>) -> io::Result<Self> {
        let (memory, stack) = spare.map(|spare| (spare.memory, spare.stack)).unzip();
        let memory = memory.filter(|memory| memory.len() >= needs.memory);
        let stack = stack.filter(|stack| stack.size() >= needs.stack);
        Ok(Self {
            memory: memory.map_or_else(|| MmapMut::map_anon(needs.memory.max(LEAST_MEMORY)), Ok)?,
            stack: stack.map_or_else(|| Stack::new(needs.stack), Ok)?,
        })
    }
}
