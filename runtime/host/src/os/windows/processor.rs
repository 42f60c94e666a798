//! What Windows tells of the processor, and which of its cores are this process's.
//!
//! Cores come in groups of at most 64. Before Windows 11, a thread runs only in its creator's group unless it is moved.

use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use windows_sys::Win32::System::Registry::{HKEY_LOCAL_MACHINE, RRF_RT_REG_DWORD, RegGetValueW};
use windows_sys::Win32::System::SystemInformation::{
    GROUP_AFFINITY, GetLogicalProcessorInformation, RelationCache, SYSTEM_LOGICAL_PROCESSOR_INFORMATION,
};
use windows_sys::Win32::System::Threading::{
    GetActiveProcessorCount, GetActiveProcessorGroupCount, GetCurrentProcess, GetProcessAffinityMask,
};
use windows_sys::w;

/// How many cores the process has in each group, at our first look. With an affinity mask, it has only one group.
static GROUP_SIZES: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let (mut allowed, mut existing) = (0, 0);
    // SAFETY: both masks are valid for the write. They are both 0 for a process that has spread over several groups.
    unsafe { GetProcessAffinityMask(GetCurrentProcess(), &mut allowed, &mut existing) };
    if allowed != existing {
        return vec![allowed.count_ones() as usize];
    }
    // SAFETY: no memory is involved.
    unsafe {
        (0..GetActiveProcessorGroupCount()).map(|group| GetActiveProcessorCount(group) as usize).collect()
    }
});

/// How many cores the process can keep busy, whichever thread asks; at least 1.
pub fn cores() -> usize {
    GROUP_SIZES.iter().sum::<usize>().max(1)
}

/// Where the next of our threads should run, if there are several groups.
pub(super) fn next_group() -> Option<GROUP_AFFINITY> {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    let (group, size) = group_of_thread(&GROUP_SIZES, THREADS.fetch_add(1, Ordering::Relaxed))?;
    Some(GROUP_AFFINITY { Group: group as u16, Mask: usize::MAX >> (64 - size), ..Default::default() })
}

/// A group and its size. Any run of as many threads as there are cores gives each core one.
fn group_of_thread(sizes: &[usize], thread: usize) -> Option<(usize, usize)> {
    let cores = sizes.iter().enumerate().flat_map(|(group, &size)| std::iter::repeat_n((group, size), size));
    (sizes.len() > 1).then(|| cores.clone().nth(thread.checked_rem(cores.count())?))?
}

/// The nominal clock rate; 0 if that is not known.
pub fn clock_mhz() -> u32 {
    let (key, name) = (w!(r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"), w!("~MHz"));
    let (mut rate, mut size) = (0u32, size_of::<u32>() as u32);
    // SAFETY: the names end in a NUL, and `size` is that of `rate`.
    unsafe {
        RegGetValueW(
            HKEY_LOCAL_MACHINE,
            key,
            name,
            RRF_RT_REG_DWORD,
            null_mut(),
            (&raw mut rate).cast(),
            &mut size,
        )
    };
    rate
}

/// Bytes in the last level of cache; 0 if that is not known.
pub fn cache_size() -> u64 {
    type Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
    let mut size = 0;
    // SAFETY: the first call only tells the size that the second needs.
    let records = unsafe {
        GetLogicalProcessorInformation(null_mut(), &mut size);
        let mut records = vec![Record::default(); (size as usize).div_ceil(size_of::<Record>())];
        GetLogicalProcessorInformation(records.as_mut_ptr(), &mut size);
        records
    };
    let caches = records.iter().filter(|record| record.Relationship == RelationCache);
    // SAFETY: that relationship says which of the union's fields is set.
    caches.map(|record| unsafe { record.Anonymous.Cache.Size }).max().unwrap_or(0).into()
}

#[cfg(test)]
mod tests {
    use super::group_of_thread;

    #[test]
    fn threads_fill_each_group_in_proportion_to_its_cores() {
        assert_eq!(group_of_thread(&[64], 3), None);
        let in_second = (1000..1080).filter(|&thread| group_of_thread(&[64, 16], thread) == Some((1, 16)));
        assert_eq!(in_second.count(), 16);
    }
}
