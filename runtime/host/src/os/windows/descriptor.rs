//! What another API exports memory and semaphores as.

use std::os::windows::io::{AsRawHandle, FromRawHandle};
pub use std::os::windows::io::{BorrowedHandle as Borrowed, OwnedHandle as Owned};

/// The descriptor that a C program passes as this number, if any can have it.
///
/// # Safety
/// It must stay open while the result is used.
pub unsafe fn from_number<'a>(number: u64) -> Option<Borrowed<'a>> {
    // SAFETY: the caller's promise.
    (number != 0).then(|| unsafe { Borrowed::borrow_raw(std::ptr::without_provenance_mut(number as usize)) })
}

/// Closes a descriptor that has become ours.
///
/// # Safety
/// Its owner must have given it up.
pub unsafe fn close(descriptor: Borrowed<'_>) {
    // SAFETY: the caller's promise.
    drop(unsafe { Owned::from_raw_handle(descriptor.as_raw_handle()) });
}
