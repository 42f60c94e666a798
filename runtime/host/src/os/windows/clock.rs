//! The clock that a host can compare with its own.

use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};

const SECOND: u64 = 1_000_000_000;

/// Nanoseconds on the performance counter.
pub fn now() -> u64 {
    let mut ticks = 0;
    // SAFETY: `ticks` is valid for the write.
    unsafe { QueryPerformanceCounter(&mut ticks) };
    (ticks as u128 * u128::from(SECOND) / u128::from(ticks_per_second())) as u64
}

/// Nanoseconds from one reading to the next that differs.
pub fn resolution() -> u64 {
    SECOND.div_ceil(ticks_per_second())
}

fn ticks_per_second() -> u64 {
    let mut frequency = 1;
    // SAFETY: `frequency` is valid for the write.
    unsafe { QueryPerformanceFrequency(&mut frequency) };
    frequency as u64
}
