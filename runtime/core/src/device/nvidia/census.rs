//! Counts the GPUs without starting CUDA.
//!
//! Starting it takes a quarter of a second, and no child that is forked afterwards can use it. An ICD loader counts
//! every vendor's GPUs as soon as a program lists the platforms, so the count comes from the Linux kernel module
//! instead.

use std::fs::{self, File};

/// How many GPUs CUDA will list, if it is sure to start and Cruller is sure to run on them all. Otherwise CUDA must be
/// asked.
pub fn count() -> Option<i32> {
    // CUDA does not start with a module of another version, as after an upgrade until the next boot.
    let module = fs::read_to_string("/proc/driver/nvidia/version").ok()?;
    let loaded = fs::read("/proc/self/maps").ok()?;
    let version =
        module.split_whitespace().find(|word| word.contains('.') && word.starts_with(char::is_numeric))?;
    memchr::memmem::find(&loaded, format!("libcuda.so.{version}\n").as_bytes())?;
    // Earlier drivers have GPUs from before compute capability 5.0.
    let major: u32 = version.split('.').next()?.parse().ok()?;
    if major < 495 {
        return None;
    }
    let can_open = |path: &str| File::options().read(true).write(true).open(path).is_ok();
    // This folder has two entries, and more for each MIG instance. CUDA lists only one such instance.
    let is_partitioned = fs::read_dir("/dev/nvidia-caps").is_ok_and(|entries| entries.count() > 2);
    if is_partitioned || !can_open("/dev/nvidia-uvm") {
        return None;
    }
    // A container sees all the machine's GPUs here, but can open only its own.
    let descriptions = fs::read_dir("/proc/driver/nvidia/gpus").ok()?.flatten();
    let descriptions = descriptions.filter_map(|gpu| fs::read_to_string(gpu.path().join("information")).ok());
    let node = |text: String| {
        Some(format!("/dev/nvidia{}", text.split_once("Device Minor:")?.1.split_whitespace().next()?))
    };
    let present = descriptions.filter_map(node).filter(|node| can_open(node)).count();
    let count = match std::env::var_os("CUDA_VISIBLE_DEVICES") {
        Some(list) => count_visible(list.to_str()?, present)?,
        None => present,
    };
    (count > 0).then_some(count as i32)
}

/// Counts the GPUs in `CUDA_VISIBLE_DEVICES`, if it is a plain list of different, valid numbers.
fn count_visible(list: &str, present: usize) -> Option<usize> {
    let numbers: Vec<usize> = list.split(',').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let is_plain = numbers
        .iter()
        .enumerate()
        .all(|(place, number)| *number < present && !numbers[..place].contains(number));
    is_plain.then_some(numbers.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_choice_of_gpus_is_counted() {
        let counts =
            ["0", "2,0", "3", "1,1", "", "0,-1,1", "GPU-3a9d"].map(|list| super::count_visible(list, 3));
        assert_eq!(counts, [Some(1), Some(2), None, None, None, None, None]);
    }
}
