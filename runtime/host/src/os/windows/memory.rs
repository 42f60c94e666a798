//! How much memory the host has, and how much of it this process may use.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::LazyLock;

use memmap2::MmapRaw;
use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_LIMIT_JOB_MEMORY, JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation, QueryInformationJobObject,
};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// Bytes of physical memory.
pub fn physical() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        let mut status =
            MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
        // SAFETY: `status` is valid for the write, and tells its own size.
        unsafe { GlobalMemoryStatusEx(&mut status) };
        status.ullTotalPhys
    });
    *BYTES
}

/// Bytes of physical memory, or the limit of the process's job if that is lower.
pub fn usable() -> u64 {
    let mut job = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    let (place, size) = ((&raw mut job).cast(), size_of_val(&job) as u32);
    // SAFETY: `size` is that of what `place` points to. Outside a job the call fails, and leaves no limit set.
    unsafe {
        QueryInformationJobObject(null_mut(), JobObjectExtendedLimitInformation, place, size, null_mut())
    };
    [
        (JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit),
        (JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit),
    ]
    .into_iter()
    .filter(|(flag, _)| job.BasicLimitInformation.LimitFlags & flag != 0)
    .fold(physical(), |least, (_, limit)| least.min(limit as u64))
}

/// Bytes in a page.
pub fn page_size() -> usize {
    4096
}

/// Does nothing, since Windows gives large pages only to a process with a privilege.
pub fn prefer_huge_pages(_mapping: &MmapRaw, _bytes: Range<usize>) {}

/// Returns all of the `bytes`, since Windows cannot discard the pages of a mapping so that they read as zeros.
///
/// # Safety
/// It asks nothing here.
pub unsafe fn discard_absent_pages(bytes: Range<usize>) -> Vec<Range<usize>> {
    vec![bytes]
}
