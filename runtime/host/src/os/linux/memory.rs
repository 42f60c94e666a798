//! How much memory the host has, and how much of it this process may use.

use std::sync::LazyLock;

use super::cgroup::Groups;

/// Bytes of physical memory.
pub fn physical() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        // SAFETY: `sysconf` has no precondition.
        let [pages, page_size] =
            [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
        pages.max(0) as u64 * page_size.max(0) as u64
    });
    *BYTES
}

/// Bytes of physical memory, or the limit of the process's container if that is lower.
pub fn usable() -> u64 {
    Groups::of_this_process().most_memory().unwrap_or(u64::MAX).min(physical())
}
