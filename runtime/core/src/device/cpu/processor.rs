//! What the host's processor is and can do, found without LLVM, which a warm start never calls.

use std::arch::x86_64::{__cpuid, __cpuid_count};

/// The x86-64 level that both the processor and the operating system support.
pub fn level() -> u8 {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    let levels = [
        has!("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "cmpxchg16b"),
        has!("avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe"),
        has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
    ];
    1 + levels.iter().take_while(|&&has_all| has_all).count() as u8
}

/// The model and every feature bit that code made for this very processor could rest on.
pub fn fingerprint() -> [u32; 9] {
    let (basic, extended, more, amd) =
        (__cpuid(1), __cpuid_count(7, 0), __cpuid_count(7, 1), __cpuid(0x8000_0001));
    [basic.eax, basic.ecx, basic.edx, extended.ebx, extended.ecx, extended.edx, more.eax, more.edx, amd.ecx]
}

pub fn brand() -> String {
    let words =
        (0x8000_0002..=0x8000_0004).map(__cpuid).flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]);
    let bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

/// 0 where the kernel does not say, as in most virtual machines.
pub fn clock_mhz() -> u32 {
    let khz = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
    khz.ok().and_then(|khz| khz.trim().parse::<u32>().ok()).unwrap_or(0) / 1000
}

pub fn cache_size() -> u64 {
    // SAFETY: `sysconf` has no precondition.
    [libc::_SC_LEVEL3_CACHE_SIZE, libc::_SC_LEVEL2_CACHE_SIZE]
        .into_iter()
        .map(|name| unsafe { libc::sysconf(name) })
        .find(|&size| size > 0)
        .unwrap_or(0) as u64
}
