//! Program binaries for several targets, and the build script that makes them.

use std::path::Path;

use cruller::settings::{CpuLevel, DeviceChoice, TierPolicy};
use cruller::{Context, DeviceKind, ErrorKind, Precompile, Settings, fat_binary};

use crate::kernels::cpu_levels;
use crate::support::{Trace, open, own_process, settings};

fn at(level: CpuLevel) -> Settings {
    settings(TierPolicy::One).cpu_level(level)
}

fn without_compiler(level: CpuLevel) -> Context {
    open(at(level).compiler(Path::new("/no/such/compiler").to_owned()))
}

/// Each level's code writes its own place in the list, so a launch tells which was taken.
fn binary_for(levels: &[CpuLevel]) -> Vec<u8> {
    let build = |(place, &level)| {
        let source = format!("kernel void k(global int *out) {{ *out = {place}; }}");
        open(at(level)).devices()[0].build(&source.into()).unwrap()
    };
    fat_binary(&levels.iter().enumerate().map(build).collect::<Vec<_>>()).unwrap()
}

fn run(context: &Context, binary: &[u8]) -> cruller::Result<i32> {
    let (kernel, queue, out) =
        (context.load(binary)?.kernel("k")?, context.queue(), context.buffer::<i32>(1)?);
    // SAFETY: the one work-item has its element.
    unsafe { queue.launch(&kernel, 1, &[&out]) }?;
    Ok(queue.read(&out)?[0])
}

#[test]
fn the_best_level_that_the_setting_allows_is_taken_and_nothing_is_compiled() {
    let binary = binary_for(&[CpuLevel::V3, CpuLevel::V1, CpuLevel::V4]);
    for (level, place) in cpu_levels().into_iter().zip([1, 1, 0, 2]) {
        for context in [open(at(level)), without_compiler(level)] {
            let trace = Trace::start();
            assert_eq!(run(&context, &binary), Ok(place), "{level:?}");
            assert!(trace.named("compile").is_empty() && trace.named("isolate").is_empty(), "{level:?}");
        }
    }
}

#[test]
fn code_above_the_cpu_level_is_compiled_anew_or_refused() {
    let maker = open(at(CpuLevel::V2)).build("kernel void k(global int *out) { *out = 0; }").unwrap();
    for (binary, reason) in [
        (maker.modules()[0].binary().unwrap(), "OCL_CPU_LEVEL is x86-64-v1"),
        (
            &binary_for(&[CpuLevel::V2, CpuLevel::V4]),
            "it is for x86_64-linux/x86-64-v2, x86_64-linux/x86-64-v4",
        ),
    ] {
        let error = run(&without_compiler(CpuLevel::V1), binary).unwrap_err();
        assert!(error.kind() == ErrorKind::Binary && error.to_string().contains(reason), "{error}");
        let trace = Trace::start();
        assert_eq!(run(&open(at(CpuLevel::V1)), binary), Ok(0));
        assert_eq!(trace.values("compile", "kernel"), ["k"]);
    }
}

#[test]
fn another_system_s_code_never_runs_and_damage_is_named() {
    let mut binary = binary_for(&[CpuLevel::V1]);
    let at = binary.windows(6).position(|part| part == b"-linux").unwrap();
    binary[at..][..6].copy_from_slice(b"-other");
    let refusal = |binary: &[u8]| run(&without_compiler(CpuLevel::V1), binary).unwrap_err().to_string();
    assert!(refusal(&binary).contains("damaged") && refusal(&binary[..at]).contains("truncated"));
    let checksum = crc32fast::hash(&binary[20..]);
    binary[16..20].copy_from_slice(&checksum.to_le_bytes());
    assert!(refusal(&binary).contains("it is for x86_64-other/x86-64-v1"));

    let gpu = open(settings(TierPolicy::One).devices([DeviceChoice::GenSimulator]));
    assert!(run(&gpu, &binary).unwrap_err().to_string().contains("no code for the device"));
}

#[test]
#[ignore = "run as a build script"]
fn build_script() {
    println!();
    let devices = [DeviceKind::Cpu, DeviceKind::Nvidia, DeviceKind::Gen];
    Precompile::new("kernels/sim.cl").options("-I first -I second").devices(devices).compile();
    Precompile::new("kernels/sim.cl").compile();
    Precompile::new("kernels/sim.cl").name("bare").compile();
    Precompile::new("absent.cl").compile();
}

#[test]
fn a_build_script_tells_cargo_its_files_warnings_and_errors() {
    let package = tempfile::tempdir().unwrap();
    for (name, text) in [
        (
            "kernels/sim.cl",
            "#include \"value.h\"\n#warning soon\nkernel void k(global int *out) { *out = VALUE; }",
        ),
        ("first/other.h", ""),
        ("second/value.h", "#define VALUE 42"),
        ("target/out/keep", ""),
    ] {
        let path = package.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let mut script =
        own_process("fat_binaries::build_script", &[("OUT_DIR", "target/out"), ("OCL_CPU_LEVEL", "x86-64")]);
    let printed = String::from_utf8(script.current_dir(&package).output().unwrap().stdout).unwrap();
    let told = |what: &str| -> Vec<_> {
        printed.lines().filter_map(|line| line.strip_prefix("cargo::")?.strip_prefix(what)).collect()
    };
    assert_eq!(told("rerun-if-changed="), ["first", "kernels/sim.cl", "second/value.h"], "{printed}");
    assert!(told("warning=")[0].starts_with("kernels/sim.cl:2:2: warning: soon"), "{printed}");
    let errors = told("error=").join("\n");
    for reason in
        ["two binaries are called \"sim\"", "sim.cl:1:10: fatal error: 'value.h'", "cannot read absent.cl"]
    {
        assert!(errors.contains(reason), "{printed}");
    }

    let binary = std::fs::read(package.path().join("target/out/sim.cruller")).unwrap();
    let gpu = open(settings(TierPolicy::One).devices([DeviceChoice::GenSimulator]));
    for context in cpu_levels().into_iter().map(without_compiler).chain([gpu]) {
        assert_eq!(run(&context, &binary), Ok(42));
    }
    open(settings(TierPolicy::One).devices([DeviceChoice::NvidiaPtx])).load(&binary).unwrap();
}
