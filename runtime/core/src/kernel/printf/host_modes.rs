//! Sets aside those of the host's modes that change how the C library prints a number.

use std::arch::asm;

/// While this lives, this thread's decimal point is a point, whatever the host's locale.
pub(super) struct PlainLocale {
    ours: libc::locale_t,
    host: libc::locale_t,
}

impl PlainLocale {
    pub(super) fn enter() -> Self {
        // SAFETY: the name is a C string. Given null, should that fail, `uselocale` changes nothing.
        unsafe {
            let ours = libc::newlocale(libc::LC_ALL_MASK, c"C".as_ptr(), std::ptr::null_mut());
            Self { ours, host: libc::uselocale(ours) }
        }
    }
}

impl Drop for PlainLocale {
    fn drop(&mut self) {
        if !self.ours.is_null() {
            // SAFETY: both are locales from `enter`, and ours is out of use when it is freed.
            unsafe {
                libc::uselocale(self.host);
                libc::freelocale(self.ours);
            }
        }
    }
}

/// While this lives, digits are rounded to nearest. The C library asks the x87 unit for the mode, which kernels
/// never use and so do not reset.
pub(super) struct NearestRounding {
    host: u16,
}

impl NearestRounding {
    const ROUNDING_BITS: u16 = 0xc00;

    pub(super) fn enter() -> Self {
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
