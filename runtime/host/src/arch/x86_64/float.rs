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

/// While this lives, digits are rounded to nearest. The C library asks the x87 unit for the mode, which kernels
/// never use and so do not reset.
pub(crate) struct NearestRounding {
    host: u16,
}

impl NearestRounding {
    const ROUNDING_BITS: u16 = 0xc00;

    pub(crate) fn enter() -> Self {
        let mut host = 0u16;
        // SAFETY: the operand is a `u16`.
        unsafe { asm!("fnstcw [{}]", in(reg) &mut host, options(nostack)) };
        set_x87_control(host & !Self::ROUNDING_BITS);
        Self { host }
    }
}

impl Drop for NearestRounding {
    fn drop(&mut self) {
        set_x87_control(self.host);
    }
}

fn set_x87_control(word: u16) {
    // SAFETY: the operand is a `u16`, and Rust does no arithmetic on the x87 unit.
    unsafe { asm!("fldcw [{}]", in(reg) &word, options(nostack)) };
}
