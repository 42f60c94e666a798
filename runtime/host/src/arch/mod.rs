//! What differs between architectures.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::{code, float, processor};
#[cfg(target_arch = "x86_64")]
pub use x86_64::{code, float, processor};
