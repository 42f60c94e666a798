//! What Linux tells of the processor, and which of its cores are this process's.
//!
//! Linux keeps a set of cores for each thread, and none for a process. So the process's cores are those that any of
//! its threads has at our first look, with those that its main thread had when we were loaded. One pinned thread does
//! not narrow them, while `taskset` and cpusets, which bind every thread, do.

use std::sync::{LazyLock, OnceLock};

use super::cgroup::ControlGroups;

/// One bit for each core, for as many as Linux can be built for.
pub(super) struct CoreSet([libc::c_ulong; 128]);

static AT_LOAD: OnceLock<CoreSet> = OnceLock::new();

/// A host that links us in may pin its main thread before it first calls us.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn note_cores() {
        AT_LOAD.get_or_init(|| CoreSet::of_thread(std::process::id() as libc::pid_t));
    }
    note_cores
};

pub(super) static PROCESS_CORES: LazyLock<Box<CoreSet>> = LazyLock::new(|| {
    let mut cores = Box::new(CoreSet::of_thread(0));
    if let Some(at_load) = AT_LOAD.get() {
        cores.add(at_load);
    }
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    for thread in threads.filter_map(|thread| thread.file_name().to_str()?.parse().ok()) {
        cores.add(&CoreSet::of_thread(thread));
    }
    cores
});

impl CoreSet {
    /// Thread 0 is the calling one. A thread that has ended has no cores.
    fn of_thread(thread: libc::pid_t) -> Self {
        let mut cores = Self([0; _]);
        // SAFETY: the size is that of the array.
        unsafe { libc::sched_getaffinity(thread, size_of_val(&cores.0), cores.0.as_mut_ptr().cast()) };
        cores
    }

    fn add(&mut self, other: &Self) {
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            *ours |= theirs;
        }
    }

    /// # Safety
    /// `thread` must not have ended.
    pub(super) unsafe fn give_to(&self, thread: libc::pthread_t) {
        // SAFETY: the size is that of the array, and the caller vouches for the thread.
        unsafe { libc::pthread_setaffinity_np(thread, size_of_val(&self.0), self.0.as_ptr().cast()) };
    }
}

/// How many cores the process can keep busy, whichever thread asks; at least 1.
pub fn cores() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| {
        let allowed: u64 = PROCESS_CORES.0.iter().map(|word| u64::from(word.count_ones())).sum();
        allowed.min(ControlGroups::of_this_process().most_cores().unwrap_or(u64::MAX)).max(1) as usize
    });
    *COUNT
}

/// The highest clock rate; 0 where the kernel does not say, as in most virtual machines.
pub fn clock_mhz() -> u32 {
    let khz = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
    khz.ok().and_then(|khz| khz.trim().parse::<u32>().ok()).unwrap_or(0) / 1000
}

/// Bytes in the last level of cache; 0 if that is not known.
pub fn cache_size() -> u64 {
    // SAFETY: `sysconf` has no precondition.
    [libc::_SC_LEVEL3_CACHE_SIZE, libc::_SC_LEVEL2_CACHE_SIZE]
        .into_iter()
        .map(|name| unsafe { libc::sysconf(name) })
        .find(|&size| size > 0)
        .unwrap_or(0) as u64
}
