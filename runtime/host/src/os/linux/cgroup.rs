//! The limits that control groups, and so containers, put on this process.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

pub struct ControlGroups {
    /// A line `id:controllers:path` for each hierarchy. Version 2 has one, which names no controller.
    listing: String,
    mounts: PathBuf,
}

impl ControlGroups {
    pub fn of_this_process() -> Self {
        Self {
            listing: read_to_string("/proc/self/cgroup").unwrap_or_default(),
            mounts: "/sys/fs/cgroup".into(),
        }
    }

    /// In bytes.
    pub fn most_memory(&self) -> Option<u64> {
        let version_1 = |group: &Path| number(group, "memory.limit_in_bytes", 0);
        self.lowest("memory", version_1, |group| number(group, "memory.max", 0))
    }

    /// The whole cores that the quota of processor time comes to.
    pub fn most_cores(&self) -> Option<u64> {
        self.lowest(
            "cpu",
            |group| number(group, "cpu.cfs_quota_us", 0)?.checked_div(number(group, "cpu.cfs_period_us", 0)?),
            |group| number(group, "cpu.max", 0)?.checked_div(number(group, "cpu.max", 1)?),
        )
    }

    /// The limits of a group's ancestors bind it too.
    fn lowest(&self, controller: &str, version_1: Limit, version_2: Limit) -> Option<u64> {
        let in_hierarchy = |line: &str| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            let (root, limit) = match controllers {
                "" => (self.mounts.clone(), version_2),
                _ if controllers.split(',').any(|name| name == controller) => {
                    (self.mounts.join(controller), version_1)
                }
                _ => return None,
            };
            Path::new(path).ancestors().filter_map(|group| limit(&root.join(group))).min()
        };
        self.listing.lines().filter_map(in_hierarchy).min()
    }
}

/// Reads a limit from a group's folder.
type Limit = fn(&Path) -> Option<u64>;

/// `None` for `max` and -1, which mean that there is no limit.
fn number(group: &Path, file: &str, word: usize) -> Option<u64> {
    read_to_string(group.join(file)).ok()?.split_whitespace().nth(word)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::ControlGroups;

    #[test]
    fn the_lowest_limit_of_a_group_and_its_ancestors_counts() {
        let mounts = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pod/memory.max", "4096\n"),
            ("pod/game/memory.max", "max\n"),
            ("pod/cpu.max", "max 100000\n"),
            ("pod/game/cpu.max", "250000 100000\n"),
            ("memory/memory.limit_in_bytes", "8192\n"),
            ("cpu/pod/cpu.cfs_quota_us", "300000\n"),
            ("cpu/pod/cpu.cfs_period_us", "100000\n"),
        ] {
            let file = mounts.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, limit).unwrap();
        }
        let limits = |listing: &str| {
            let groups = ControlGroups { listing: listing.into(), mounts: mounts.path().into() };
            (groups.most_memory(), groups.most_cores())
        };
        assert_eq!(limits("0::/pod/game\n"), (Some(4096), Some(2)));
        assert_eq!(limits("5:cpu,cpuacct:/pod\n4:memory:/docker/1f\n"), (Some(8192), Some(3)));
        assert_eq!(limits("0::/\n"), (None, None));
    }
}
