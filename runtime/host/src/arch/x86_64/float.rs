//! Sets aside the host's floating-point modes.

use std::arch::asm;
use std::marker::PhantomData;

/// While this lives, the thread rounds to nearest, keeps denormals and traps on nothing. Afterwards the host has
/// its own modes and sticky flags again.
pub struct DefaultFloatMode {
    host: u32,
    _this_thread: PhantomData<*const ()>,
}

impl DefaultFloatMode {
    const MXCSR: u32 = 0x1f80;

    /// Sets the modes for the calling thread.
    #[inline]
    pub fn enter() -> Self {
        let mut host = 0u32;
        // SAFETY: both operands are `u32`s, and the new mode is the one that Rust assumes.
        unsafe {
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut host, in(reg) &Self::MXCSR, options(nostack))
        };
        Self { host, _this_thread: PhantomData }
    }
}

impl Drop for DefaultFloatMode {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the value that the register had.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &self.host, options(nostack)) };
    }
}
