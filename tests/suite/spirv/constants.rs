//! Specialisation constants, and what else a module goes through: the cache, links and recordings.

use cruller::settings::{ByteSize, TierPolicy};
use cruller::{ErrorKind, Recording, Source};

use super::{clang, run};
use crate::support::{BuiltCase, Case, Trace, open, settings};

const SOURCE: &str = "// global: 1\n// args: out:i32:5
    #define SPECIAL(T) __attribute__((overloadable)) T __spirv_SpecConstant(int id, T usual);
    SPECIAL(int) SPECIAL(char) SPECIAL(long) SPECIAL(float) SPECIAL(bool)
    kernel void k(global int *out) {
        out[0] = __spirv_SpecConstant(10, 7);
        out[1] = __spirv_SpecConstant(11, (char)3);
        out[2] = __spirv_SpecConstant(12, 5L << 32) >> 32;
        out[3] = __spirv_SpecConstant(13, 1.5f) * 2;
        out[4] = __spirv_SpecConstant(14, (bool)1) ? 8 : 9;
    }";

#[test]
fn constants_keep_their_defaults_until_they_are_set() -> cruller::Result<()> {
    let case = Case::parse("k", SOURCE);
    let module = clang(SOURCE);
    let context = open(settings(TierPolicy::One));
    assert_eq!(run(&case, &module, &context), [7, 3, 5, 3, 8]);
    let module = module.constant(10, 70)?.constant(11, -2_i8)?;
    assert_eq!(run(&case, &module, &context), [70, -2_i32 as u32, 5, 3, 8]);
    let module =
        module.constant(10, 71)?.constant(12, 6_i64 << 32)?.constant(13, 10.0_f32)?.constant(14, false)?;
    assert_eq!(run(&case, &module, &context), [71, -2_i32 as u32, 6, 20, 9]);
    Ok(())
}

#[test]
fn a_constant_must_exist_and_be_given_its_size() {
    for (id, reason) in [(99, "no specialisation constant 99"), (12, "has 8 bytes, not 4")] {
        let error = clang(SOURCE).constant(id, 1_i32).unwrap_err();
        assert!(error.kind() == ErrorKind::Value && error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn the_cache_keeps_a_build_for_each_value() {
    let case = Case::parse("k", SOURCE);
    let module = clang(SOURCE);
    let folder = tempfile::tempdir().unwrap();
    for (value, is_new) in [(1, true), (2, true), (1, false), (2, false)] {
        let cached =
            settings(TierPolicy::One).cache_dir(folder.path().join("cache")).cache_size(ByteSize(1 << 30));
        let trace = Trace::start();
        assert_eq!(run(&case, &module.clone().constant(10, value).unwrap(), &open(cached))[0], value);
        assert_eq!(!trace.named("compile").is_empty(), is_new, "{value}");
    }
}

#[test]
fn a_recording_holds_the_module() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("recording");
    run(&Case::parse("k", SOURCE), &clang(SOURCE), &open(settings(TierPolicy::One).record(path.clone())));
    let recording = Recording::parse(&std::fs::read(path).unwrap()).unwrap();
    let trace = Trace::start();
    let context = open(settings(TierPolicy::Auto));
    assert_eq!(recording.kernels.len(), 1);
    recording.kernels[0].warm(&context.devices()[0]).unwrap();
    assert!(!trace.named("compiled").is_empty());
}

#[test]
fn modules_link_with_each_other_and_with_source() -> cruller::Result<()> {
    let caller = "// global: 1\n// args: out:i32:1
        typedef struct { int first, second; } Pair;
        int twice(int); Pair and_next(int); extern constant int start;
        Pair and_zero(int x) { return (Pair){x, 0}; }
        kernel void k(global int *out) { *out = and_next(twice(start)).second; }";
    // The two languages return a struct in different ways.
    let source = "typedef struct { int first, second; } Pair;
        constant int start = 20; Pair and_zero(int);
        Pair and_next(int x) { Pair pair = and_zero(x); pair.second += pair.first + 1; return pair; }";
    let context = open(settings(TierPolicy::One));
    let device = &context.devices()[0];
    let objects = [
        device.compile_spirv(&clang(caller))?,
        device.compile_spirv(&clang("int twice(int x) { return 2 * x; }"))?,
        device.compile(&Source::new(source))?,
    ];
    let kernel = cruller::Program::new(&context, vec![device.link(&objects, b"")?])?.kernel("k")?;
    assert_eq!(BuiltCase { context: context.clone(), kernel }.run(&Case::parse("k", caller)), [41]);
    let error = device.link(&objects[..2], b"").err().unwrap();
    assert!(error.to_string().contains("undefined") && !error.to_string().contains("spirv.own"), "{error}");
    Ok(())
}
