//! Kernel files: `tests/kernels` against the results that they state, and `benches/kernels` across tiers.

use std::time::Duration;

use cruller::Tier;
use cruller::settings::{CpuLevel, SimdLayout, SimdWidth, Threads, TierPolicy};
use cruller_abi::cpu::{Architecture, System};

use crate::support::{Case, Trace, open, settings, wait_for_promotions};

pub fn expected(case: &Case) -> Vec<u32> {
    Case::words(&case.source, "expect").map(|word| word.parse::<i64>().unwrap() as u32).collect()
}

/// The levels that this processor can run.
pub fn cpu_levels() -> Vec<CpuLevel> {
    let all: &[_] = match System::HOST.architecture() {
        Architecture::X86_64 => &[CpuLevel::V1, CpuLevel::V2, CpuLevel::V3, CpuLevel::V4],
        Architecture::Aarch64 => &[CpuLevel::Armv8, CpuLevel::Armv8_2],
    };
    all[..cruller_host::processor::level().into()].into()
}

#[test]
fn tier_one_gives_the_stated_results_at_every_level() {
    for level in cpu_levels().into_iter().chain([CpuLevel::Native]) {
        let context = open(settings(TierPolicy::One).cpu_level(level));
        for case in Case::all_in("tests/kernels") {
            assert_eq!(case.run(&context), expected(&case), "{} at {level:?}", case.name);
        }
    }
}

#[test]
fn every_layout_gives_the_stated_results() {
    for layout in [
        SimdLayout::Auto,
        SimdLayout::Y,
        SimdLayout::Z,
        SimdLayout::Rows,
        SimdLayout::Groups,
        SimdLayout::Single,
    ] {
        let context = open(settings(TierPolicy::Two).simd_layout(layout));
        for case in Case::all_in("tests/kernels") {
            assert_eq!(case.run(&context), expected(&case), "{} with {layout:?}", case.name);
        }
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn the_first_candidate_follows_the_kernel_s_memory() {
    let [first, second] = [TierPolicy::One, TierPolicy::Two].map(|tier| open(settings(tier)));
    for (layout, range, body) in [
        (None, "70 33", "out[y * 70 + x] = in[y * 70 + x] + 1;"),
        (Some("AlongY"), "33 70", "out[x * 70 + y] = in[x * 70 + y] + 1;"),
        (Some("AlongZ"), "3 5 70", "out[(x * 5 + y) * 70 + z] = in[z] * x;"),
        (Some("AlongY"), "2 128\n// local: 1 64", "out[x * 128 + y] = in[get_local_id(1)] * y;"),
        (
            Some("AcrossRows"),
            "8 8\n// local: 2 4",
            "int a = in[x], b = get_local_id(1); for (int i = 0; i < in[0] % 99; i++) a = a * b ^ y; out[y * 8 + x] = a;",
        ),
        (
            Some("AcrossGroups"),
            "75\n// local: 1",
            "out[get_group_id(0)] = in[x] * in[x + 1] + get_num_groups(0);",
        ),
        (
            Some("AcrossGroups"),
            "2400\n// local: 32",
            "float a = x; if (get_local_id(0) == 0) for (int i = 0; i < 999; i++) a = a * 0.5f + (in[i] & x); out[x] = a;",
        ),
        (Some("Single"), "4", "for (int i = 0; i < 1000; i++) out[x * 1024 + i] = in[x * 1024 + i] * 3;"),
        (
            Some("Single"),
            "3",
            "for (int i = 0; i < 1000; i++) out[x * 1024 + i] = in[x * 1024 + i] * 3; while (atomic_or(out + 4095, 0) == 7) {}",
        ),
    ] {
        let source = format!(
            "// global: {range}\n// args: out:i32:4096 in:i32:4096\nkernel void k(global int *out, global const int *in) {{
            int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);\n{body}\n}}"
        );
        let case = Case::parse("k", &source);
        let (expected, trace) = (case.run(&first), Trace::start());
        assert!(case.run(&second) == expected, "{source}");
        assert_eq!(trace.values("compiled", "layout"), layout.as_slice(), "{source}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn tier_two_gives_the_stated_results_at_every_level_and_width() {
    let levels = cpu_levels()
        .into_iter()
        .map(|level| settings(TierPolicy::Two).cpu_level(level).simd_layout(SimdLayout::X));
    let widths = [SimdWidth::W8, SimdWidth::W16, SimdWidth::W64]
        .map(|width| settings(TierPolicy::Two).simd_width(width));
    for settings in levels.chain(widths) {
        let context = open(settings.clone());
        for case in Case::all_in("tests/kernels") {
            let trace = Trace::start();
            let what = format!("{} at {:?}, {:?}", case.name, settings.cpu_level, settings.simd_width);
            assert_eq!(case.run(&context), expected(&case), "{what}");
            if case.name == "locks" {
                assert_eq!(trace.values("compiled", "rung"), ["O2 vectorised"], "{what}");
                assert_eq!(trace.values("compiled", "lanes"), ["1"], "{what}");
            } else {
                trace.assert_vectorised_at_o2(&what);
            }
        }
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn benchmark_kernels_write_the_same_bits_in_each_tier_and_across_a_promotion() {
    for case in Case::all_in("benches/kernels") {
        let first = open(settings(TierPolicy::One));
        let scalar = case.run(&first);
        // Its own short vectors fill registers of 16 bytes, so it forms no packs there.
        let forms_packs = case.name != "motion_search" || first.devices()[0].info().vector_bytes > 16;
        let assert_promoted = |trace: &Trace| {
            if forms_packs {
                trace.assert_vectorised_at_o2(&case.name)
            } else {
                assert_eq!(trace.values("compiled", "rung").last().unwrap(), "O2 vectorised")
            }
        };

        let trace = Trace::start();
        assert!(case.run(&open(settings(TierPolicy::Two))) == scalar, "{} differs in tier 2", case.name);
        assert_promoted(&trace);

        // Launches follow each other until the swap has come, wherever it falls.
        let trace = Trace::start();
        let built = case.build(&open(settings(TierPolicy::Auto).hot_threshold(Duration::ZERO)));
        while trace.values("run", "tier").last().is_none_or(|tier| tier == "1") {
            assert!(built.run(&case) == scalar, "{} differs round its promotion", case.name);
            assert!(trace.named("rung failed").is_empty(), "{}", case.name);
        }
        assert_eq!(trace.values("run", "tier")[0], "1");
        assert_promoted(&trace);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn one_long_launch_changes_tier_midway() {
    // The second work-item waits until the host has seen the promotion.
    let source = "kernel void long_one(global uint *out, volatile global uint *gate) {
        uint i = get_global_id(0);
        if (i == 1) while (!*gate) {}
        out[i] = i * i;
    }";
    let trace = Trace::start();
    let context = open(settings(TierPolicy::Auto).hot_threshold(Duration::ZERO).threads(Threads::Count(1)));
    let queue = context.queue();
    let kernel = context.build(source).unwrap().kernel("long_one").unwrap();
    let out = context.buffer::<u32>(1 << 16).unwrap();
    let gate = context.buffer::<u32>(1).unwrap();
    // SAFETY: the buffer has an element for each work-item.
    unsafe { queue.launch(&kernel, out.len(), &[&out, &gate]) }.unwrap();
    queue.flush();
    while kernel.tier() != Some(Tier::Two) {
        std::thread::sleep(Duration::from_millis(1));
    }
    // SAFETY: the buffer is the host's own memory, and the kernel only reads it.
    unsafe { gate.host_pointer().write_volatile(1) };
    assert!(queue.read(&out).unwrap().into_iter().eq((0..1u32 << 16).map(|i| i * i)));
    wait_for_promotions(&context);
    assert_eq!(trace.values("run", "tier"), ["1"]);
    assert_eq!(trace.named("changed to tier 2 in mid-launch").len(), 1);
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_new_process_starts_at_the_best_cached_tier_and_calls_no_compiler() {
    let case = Case::all_in("tests/kernels").remove(0);
    for (first, tier) in [(TierPolicy::One, "1"), (TierPolicy::Two, "2")] {
        let folder = tempfile::tempdir().unwrap();
        let cached = |tier| {
            settings(tier)
                .cache_dir(folder.path().join("cache"))
                .cache_size(cruller::settings::ByteSize(1 << 30))
        };
        case.run(&open(cached(first)));

        // A new platform shares nothing with the old one but the folder.
        let trace = Trace::start();
        assert_eq!(case.run(&open(cached(TierPolicy::Auto))), expected(&case));
        assert_eq!(trace.values("run", "tier"), [tier]);
        assert!(trace.named("parse").is_empty() && trace.named("compile").is_empty());
    }
}

#[test]
fn a_poll_of_plain_memory_that_ends_at_tier_one_ends_at_tier_two() {
    let context = open(settings(TierPolicy::Two).simd_layout(SimdLayout::Rows));
    for body in ["", "atomic_inc(&spins)", "atomic_or(&served, 0)"] {
        let source = format!(
            "// global: 4 4\n// local: 4 4\n// args: out:i32:16\nkernel void k(global int *out) {{
                local int served, spins;
                int own = get_local_id(1) * 4 + get_local_id(0);
                while (served < own) {body};
                out[own] = served;
                atomic_inc(&served);
            }}"
        );
        assert!(Case::parse("k", &source).run(&context).into_iter().eq(0..16), "{source}");
    }
}
