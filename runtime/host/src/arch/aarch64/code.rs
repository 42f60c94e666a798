//! New code becomes visible to instruction fetches only on request, in two steps that the Arm architecture lays down:
//! one on the core that wrote it, and one on each core that runs it.

use std::arch::asm;
use std::ffi::c_char;

unsafe extern "C" {
    /// The C compiler's own routine, which knows the sizes of the caches' lines.
    fn __clear_cache(start: *const c_char, end: *const c_char);
}

/// Writes `code` back from the data cache, and drops what any core's instruction cache has for its addresses.
pub fn publish(code: &[u8]) {
    let range = code.as_ptr_range();
    // SAFETY: the bytes are mapped, and stay as they are.
    unsafe { __clear_cache(range.start.cast(), range.end.cast()) };
}

/// Drops the instructions that this core has fetched ahead, which may be those of older code at the same address.
#[inline]
pub fn prepare_to_run() {
    // SAFETY: it only waits.
    unsafe { asm!("isb", options(nostack, preserves_flags)) };
}
