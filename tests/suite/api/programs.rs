//! The cache of builds, and the formats that users store: program binaries and recordings.

use std::path::Path;

use cruller::settings::TierPolicy;
use cruller::{Context, ErrorKind, Recording, Source};

use super::{FOLD, Fold, context};
use crate::support::{Programs, Trace, open, settings};

fn cached_in(folder: &Path) -> Context {
    open(settings(TierPolicy::One).cache_dir(folder.join("cache")).cache_size(1 << 30))
}

fn assert_folds(context: &Context, program: &cruller::Program) {
    let fold = Fold::of(context, program.kernel("fold").unwrap());
    let queue = context.queue();
    (1..4).for_each(|link| drop(fold.add(&queue, link)));
    fold.assert_is(&queue, 1..4);
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn each_state_of_a_header_is_parsed_once() {
    let folder = tempfile::tempdir().unwrap();
    let source = Source::new("#include <name.h>\nkernel void NAME() {}")
        .options(format!("-I \"{}\"", folder.path().display()));
    let trace = Trace::start();
    for name in ["first", "second", "first", "second", "first"] {
        std::fs::write(folder.path().join("name.h"), format!("#define NAME {name}")).unwrap();
        assert_eq!(cached_in(folder.path()).build(source.clone()).unwrap().kernels()[0].name, name);
    }
    assert_eq!(trace.named("parse").len(), 2);
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_build_that_asks_the_time_is_parsed_each_time() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("stamp.h"), "#define STAMP __DATE__").unwrap();
    let stamped = |start: &str| Source::new(format!("{start}\nkernel void k() {{ printf(STAMP); }}"));
    let (context, trace) = (context(), Trace::start());
    let sources = [
        stamped("#define STAMP __TIME__"),
        stamped("").options("-DSTAMP=__TIME__"),
        stamped("#include <stamp.h>").header("stamp.h", "#define STAMP __TIME__"),
        stamped("#include <stamp.h>").options(format!("-I \"{}\"", folder.path().display())),
    ];
    for source in sources.iter().chain(&sources) {
        context.build(source.clone()).unwrap();
    }
    assert_eq!(trace.named("parse").len(), 2 * sources.len());
}

#[test]
fn a_binary_runs_without_the_compiler() {
    let binary = context().program(FOLD).unwrap().modules()[0].binary().unwrap().to_vec();
    let (context, trace) = (context(), Trace::start());
    assert_folds(&context, &context.load(&binary).unwrap());
    assert!(trace.named("compile").is_empty());
    assert!(!trace.values("phase", "name").contains(&"link_units".into()));
}

#[test]
fn only_a_recording_is_added_to() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let record_onto = |before: &[u8]| {
        std::fs::write(&file, before).unwrap();
        let context = open(settings(TierPolicy::One).record(file.path().to_owned()));
        assert_folds(&context, &context.program(FOLD).unwrap());
        std::fs::read(&file).unwrap()
    };
    assert_eq!(record_onto(FOLD.as_bytes()), FOLD.as_bytes());
    let truncated = &include_bytes!("../../stored/wave-0.1.0.recording")[..100];
    assert_eq!(record_onto(truncated), truncated);
    let recording = record_onto(include_bytes!("../../stored/wave-0.1.0.recording"));
    assert_eq!(Recording::parse(&recording).unwrap().kernels.len(), 2);
}

#[test]
fn damage_to_a_binary_or_a_recording_is_an_error() {
    let context = context();
    let mut random = fastrand::Rng::with_seed(9);
    let binary = context.program(FOLD).unwrap().modules()[0].binary().unwrap().to_vec();
    let recording = include_bytes!("../../stored/wave-0.1.0.recording");
    let mut flipped = |bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        let within = if random.bool() { 24 } else { bytes.len() };
        bytes[random.usize(..within)] ^= 1 << random.u8(..8);
        bytes
    };
    for round in 0..2000 {
        for error in [
            context.load(&flipped(&binary)).err(),
            context.load(&binary[..round * binary.len() / 2000]).err(),
            Recording::parse(&flipped(recording)).err(),
        ] {
            assert_eq!(error.unwrap().kind(), ErrorKind::Binary);
        }
    }
    let newer = [&binary[..8], &[3], &binary[9..]].concat();
    assert!(context.load(&newer).err().unwrap().to_string().contains("has format 3"));
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_background_build_gives_its_error_and_stops_counting() {
    let context = context();
    let builds = [FOLD, "kernel void broken() { oops; }"].map(|source| context.build_in_background(source));
    while context.platform().pending_builds() > 0 {
        std::thread::yield_now();
    }
    assert_folds(&context, &builds[0].poll().unwrap().unwrap());
    assert_eq!(builds[1].poll().unwrap().err().unwrap().kind(), ErrorKind::Build);
}
