//! What the processor tells of itself.

use std::arch::is_aarch64_feature_detected;

/// 2 for Armv8.2 with dot products and arithmetic on halves, and otherwise 1.
pub fn level() -> u8 {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_aarch64_feature_detected!($feature))&&* };
    }
    1 + u8::from(has!("crc", "lse", "rdm", "dotprod", "fp16"))
}

/// What code made for this very processor could rest on. Code for AArch64 keeps to its level.
pub fn fingerprint() -> u8 {
    level()
}

/// The architecture's name. A processor has no name of its own there, and its cores may be of several kinds.
pub fn brand() -> String {
    "AArch64".into()
}

/// Does nothing, since a release orders the stores that bypassed the cache along with all others.
#[inline]
pub fn fence_streamed_stores() {}

/// A plain copy. These processors notice by themselves when whole lines are overwritten.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
pub unsafe fn copy_past_the_cache(from: *const u8, to: *mut u8, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(from, size) };
}
