//! Each file in `tests/stored` was written by the release in its name, and is never written again.

use std::path::{Path, PathBuf};

use cruller::settings::{DeviceChoice, Threads, TierPolicy};
use cruller::{Recording, Settings};

use super::printf::{printed_by, run};
use super::{Fold, context};
use crate::support::{Trace, open, settings};

/// What `prints.cl` prints.
pub const PRINTS: &str = "item 5 has 2.50, 5,-1 and text\n";

pub fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("stored").join(name)
}

fn read(name: &str) -> Vec<u8> {
    std::fs::read(stored(name)).unwrap()
}

/// A binary as another release would find it: whole, but under a name that is not its own.
pub(super) fn as_if_of_another_release(binary: &[u8]) -> Vec<u8> {
    let name = concat!(env!("CARGO_PKG_VERSION"), "+").as_bytes();
    let mut binary = binary.to_vec();
    let at = binary.windows(name.len()).rposition(|part| part == name).unwrap();
    binary[at + name.len()] = b'x';
    let checksum = crc32fast::hash(&binary[20..]);
    binary[16..20].copy_from_slice(&checksum.to_le_bytes());
    binary
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn binaries_are_built_anew_and_compute_what_their_sources_do() {
    let context = context();
    let program = context.load(&read("fold-0.1.0.bin")).unwrap();
    let fold = Fold::of(&context, program.kernel("fold").unwrap());
    let queue = context.queue();
    (1..4).for_each(|link| drop(fold.add(&queue, link)));
    fold.assert_is(&queue, 1..4);

    for (device, name) in [(DeviceChoice::Cpu, "cpu"), (DeviceChoice::GenSimulator, "gen")] {
        let context = open(settings(TierPolicy::One).devices([device]));
        let expected = run(&context, &context.build(read("mixed.cl")).unwrap());
        let trace = Trace::start();
        assert_eq!(
            run(&context, &context.load(&read(&format!("mixed-{name}-0.1.0.bin"))).unwrap()),
            expected
        );
        assert_eq!(trace.values("compile", "tier"), ["1"], "the old release's code ran on {name}");
    }
    let context = open(settings(TierPolicy::One).devices([DeviceChoice::NvidiaPtx]));
    for name in ["mixed-nvidia-0.1.0.bin", "prints-nvidia-0.1.0.bin"] {
        assert_ne!(context.load(&read(name)).unwrap().modules()[0].binary().unwrap(), read(name));
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_binary_for_several_targets_opens_on_each_of_its_devices() {
    for device in [DeviceChoice::Cpu, DeviceChoice::GenSimulator] {
        let context = open(settings(TierPolicy::One).devices([device]));
        let stored = context.load(&read("mixed-fat-0.2.0.bin")).unwrap();
        assert_eq!(run(&context, &stored), run(&context, &context.build(read("mixed.cl")).unwrap()));
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn binaries_print_what_their_sources_do() {
    assert_eq!(printed_by(&stored("prints-cpu-0.1.0.bin"), DeviceChoice::Cpu), PRINTS);
    assert_eq!(printed_by(&stored("prints-gen-0.1.0.bin"), DeviceChoice::GenSimulator), PRINTS);
    let expected = "odd name\n1 first 0, me\neven name\n1 first 0 me\n";
    assert_eq!(printed_by(&stored("shapes-cpu-0.1.0.bin"), DeviceChoice::Cpu), expected);
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_binary_that_prints_opens_in_the_next_release_too() {
    let context = context();
    let file = tempfile::NamedTempFile::new().unwrap();
    for program in [context.build(read("prints.cl")), context.load(&read("prints-cpu-0.1.0.bin"))] {
        std::fs::write(&file, as_if_of_another_release(program.unwrap().modules()[0].binary().unwrap()))
            .unwrap();
        assert_eq!(printed_by(file.path(), DeviceChoice::Cpu), PRINTS);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn recordings_warm() {
    for name in ["wave-0.1.0.recording", "mixed-0.1.0.recording"] {
        let context = open(settings(TierPolicy::Auto));
        let trace = Trace::start();
        for kernel in Recording::parse(&read(name)).unwrap().kernels {
            kernel.warm(&context.devices()[0]).unwrap();
        }
        trace.assert_vectorised_at_o2(name);
    }
}

#[test]
fn the_profile_applies() {
    let mut settings = Settings::default();
    assert_eq!(settings.apply_profile(stored("game-0.1.0.profile")), []);
    assert_eq!((settings.threads, settings.cache_size.0), (Threads::Percent(25), 512 << 20));
}
