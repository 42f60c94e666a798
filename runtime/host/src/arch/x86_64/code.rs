//! The instruction caches of x86-64 follow every store, so new code needs nothing done.

/// Makes `code`, which has just been written, visible to the instruction fetches of every core.
pub fn publish(_code: &[u8]) {}

/// Comes between learning of code that another thread has published, and calling it.
#[inline]
pub fn prepare_to_run() {}
