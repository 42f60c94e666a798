//! The memory of a stack of ours.

use std::io;

use corosensei::stack::{DefaultStack, Stack};
use windows_sys::Win32::System::Memory::{MEM_COMMIT, PAGE_READWRITE, VirtualAlloc};

/// Windows commits a stack page by page as it grows, and ends the process if memory then runs out. So all is committed
/// now, when a lack of memory is only an error. The pages below stay reserved, as a guard.
pub fn allocate(size: usize) -> io::Result<DefaultStack> {
    let mut stack = DefaultStack::new(size)?;
    let lowest = stack.base().get() - size;
    // SAFETY: the range lies in the stack's reservation, and nothing runs on it yet.
    if unsafe { VirtualAlloc(std::ptr::without_provenance(lowest), size, MEM_COMMIT, PAGE_READWRITE) }
        .is_null()
    {
        return Err(io::Error::last_os_error());
    }
    stack.update_teb_fields(lowest, stack.teb_fields().GuaranteedStackBytes);
    Ok(stack)
}
