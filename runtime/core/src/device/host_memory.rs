//! How much memory the host has, and how much of it this process may use.

use std::path::Path;
use std::sync::LazyLock;

/// Bytes of physical memory.
pub(super) static PHYSICAL: LazyLock<u64> = LazyLock::new(|| {
    // SAFETY: `sysconf` has no precondition.
    let [pages, page_size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    pages.max(0) as u64 * page_size.max(0) as u64
});

/// Bytes of physical memory, or the limit of the process's container if that is lower.
pub(crate) fn host_memory() -> u64 {
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    lowest_limit(&groups, Path::new("/sys/fs/cgroup")).unwrap_or(u64::MAX).min(*PHYSICAL)
}

/// `groups` has a line `id:controllers:path` for each hierarchy of control groups. The limits of a group's
/// ancestors bind it too.
fn lowest_limit(groups: &str, mounts: &Path) -> Option<u64> {
    let in_hierarchy = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mounts.to_owned(), "memory.max"),
            "memory" => (mounts.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group| std::fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(path).ancestors().filter_map(limit).min()
    };
    groups.lines().filter_map(in_hierarchy).min()
}

#[cfg(test)]
mod tests {
    use super::lowest_limit;

    #[test]
    fn the_lowest_limit_of_a_group_and_its_ancestors_counts() {
        let mounts = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pod/memory.max", "4096\n"),
            ("pod/game/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "8192\n"),
        ] {
            let file = mounts.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, limit).unwrap();
        }
        let limits = ["0::/pod/game\n", "5:cpu:/pod\n4:memory:/docker/1f\n", "0::/\n"];
        assert_eq!(limits.map(|groups| lowest_limit(groups, mounts.path())), [Some(4096), Some(8192), None]);
    }
}
