//! What the processor tells of itself.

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
    let basic = __cpuid(1);
    let extended = __cpuid_count(7, 0);
    let more = __cpuid_count(7, 1);
    let amd = __cpuid(0x8000_0001);
    [basic.eax, basic.ecx, basic.edx, extended.ebx, extended.ecx, extended.edx, more.eax, more.edx, amd.ecx]
}

/// The name that its maker gives it.
pub fn brand() -> String {
    let words =
        (0x8000_0002..=0x8000_0004).map(__cpuid).flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]);
    let bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

/// Orders this thread's stores that bypassed the cache before its later ones. A release alone does not.
#[inline]
pub fn fence_streamed_stores() {
    // SAFETY: every x86-64 has it.
    unsafe { std::arch::x86_64::_mm_sfence() };
}

/// Copies with stores that bypass the cache, for bytes that a device will read next. It would otherwise have to fetch
/// them from each core's cache, at half the speed.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
pub unsafe fn copy_past_the_cache(from: *const u8, to: *mut u8, size: usize) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
    let head = to.align_offset(16).min(size);
    let tail = head + (size - head) / 16 * 16;
    // SAFETY: the three parts make up the bytes, and the middle one is aligned. The fence ends the streaming.
    unsafe {
        to.copy_from_nonoverlapping(from, head);
        for at in (head..tail).step_by(16) {
            _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
        }
        to.add(tail).copy_from_nonoverlapping(from.add(tail), size - tail);
    }
    fence_streamed_stores();
}
