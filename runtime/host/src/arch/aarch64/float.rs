//! Sets aside the host's floating-point modes.

use std::arch::asm;
use std::marker::PhantomData;

/// While this lives, the thread rounds to nearest, keeps denormals and traps on nothing. Afterwards the host has
/// its own modes and sticky flags again.
pub struct DefaultFloatMode {
    /// The host's FPCR.
    modes: u64,
    /// The host's FPSR.
    flags: u64,
    _this_thread: PhantomData<*const ()>,
}

impl DefaultFloatMode {
    const FPCR: u64 = 0;

    /// Sets the modes for the calling thread.
    #[inline]
    pub fn enter() -> Self {
        let flags;
        // SAFETY: it only reads the register.
        unsafe { asm!("mrs {}, fpsr", out(reg) flags, options(nostack, preserves_flags)) };
        Self { modes: replace_modes(Self::FPCR), flags, _this_thread: PhantomData }
    }
}

impl Drop for DefaultFloatMode {
    #[inline]
    fn drop(&mut self) {
        replace_modes(self.modes);
        // SAFETY: this is the value that the register had.
        unsafe { asm!("msr fpsr, {}", in(reg) self.flags, options(nostack)) };
    }
}

/// Gives the old modes. A write to FPCR can drain the pipeline, so one that would change nothing is left out.
#[inline]
fn replace_modes(new: u64) -> u64 {
    let old;
    // SAFETY: the new modes are those that Rust assumes, or those that the host had.
    unsafe {
        asm!("mrs {}, fpcr", out(reg) old, options(nostack, preserves_flags));
        if old != new {
            asm!("msr fpcr, {}", in(reg) new, options(nostack, preserves_flags));
        }
    }
    old
}
