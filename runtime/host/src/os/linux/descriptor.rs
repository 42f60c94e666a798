//! What another API exports memory and semaphores as.

use std::os::fd::{AsRawFd, FromRawFd, RawFd};
pub use std::os::fd::{BorrowedFd as Borrowed, OwnedFd as Owned};

/// The descriptor that a C program passes as this number, if any can have it.
///
/// # Safety
/// It must stay open while the result is used.
pub unsafe fn from_number<'a>(number: u64) -> Option<Borrowed<'a>> {
    // SAFETY: the caller's promise.
    RawFd::try_from(number).ok().map(|raw| unsafe { Borrowed::borrow_raw(raw) })
}

/// Closes a descriptor that has become ours.
///
/// # Safety
/// Its owner must have given it up.
pub unsafe fn close(descriptor: Borrowed<'_>) {
    // SAFETY: the caller's promise.
    drop(unsafe { Owned::from_raw_fd(descriptor.as_raw_fd()) });
}
