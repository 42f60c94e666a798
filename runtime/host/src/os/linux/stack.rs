//! The memory of a stack of ours.

use std::io;

use corosensei::stack::DefaultStack;

pub fn allocate(size: usize) -> io::Result<DefaultStack> {
    DefaultStack::new(size)
}
