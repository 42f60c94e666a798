//! Program binaries for several targets, and the build script that makes them.

use std::path::Path;

use cruller::settings::{CpuLevel, CpuSystem, DeviceChoice, TierPolicy};
use cruller::{Context, DeviceKind, ErrorKind, Module, Precompile, Settings, Source, fat_binary};
use cruller_abi::cpu::System;

use crate::kernels::cpu_levels;
use crate::support::{Case, Trace, open, own_process, settings};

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
        open(at(level).cpu_system(CpuSystem::Native.named())).devices()[0].build(&source.into()).unwrap()
    };
    fat_binary(&levels.iter().enumerate().map(build).collect::<Vec<_>>()).unwrap()
}

fn run(context: &Context, binary: &[u8]) -> cruller::Result<i32> {
    let kernel = context.load(binary)?.kernel("k")?;
    let queue = context.queue();
    let out = context.buffer::<i32>(1)?;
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
fn a_level_that_the_processor_lacks_is_only_a_limit() {
    let binary = binary_for(&[CpuLevel::V1, CpuLevel::V4]);
    let has_avx_512 = cpu_levels().contains(&CpuLevel::V4);
    for context in [open(at(CpuLevel::V4)), without_compiler(CpuLevel::V4)] {
        assert_eq!(run(&context, &binary), Ok(has_avx_512.into()));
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

/// The systems that this machine is not.
fn other_systems() -> Vec<CpuSystem> {
    let mut systems = vec![CpuSystem::X86_64Windows, CpuSystem::Aarch64Linux, CpuSystem::X86_64Linux];
    systems.retain(|system| system.name() != System::HOST.to_string());
    systems
}

/// For the lowest level of `system`. Its kernel writes `value`.
fn module_for(system: CpuSystem, value: i32) -> Module {
    let source = format!("kernel void k(global int *out) {{ *out = {value}; }}");
    open(at(cpu_levels()[0]).cpu_system(system)).devices()[0].build(&source.into()).unwrap()
}

#[test]
fn among_several_systems_the_host_s_own_is_taken() {
    let mut modules: Vec<_> = other_systems().into_iter().map(|system| module_for(system, 0)).collect();
    let error = run(&without_compiler(CpuLevel::Native), &fat_binary(&modules).unwrap()).unwrap_err();
    let offered = format!("it is for {}, {}", modules[0].device().target(), modules[1].device().target());
    assert!(error.kind() == ErrorKind::Binary && error.to_string().contains(&offered), "{error}");

    modules.insert(1, module_for(CpuSystem::Native, 7));
    assert_eq!(run(&without_compiler(CpuLevel::Native), &fat_binary(&modules).unwrap()), Ok(7));
}

#[test]
fn a_binary_for_one_other_system_is_compiled_anew_or_refused() {
    for system in other_systems() {
        let module = module_for(system, 5);
        let reason = format!("the code is for {}, and this", system.name());
        let binary = module.binary().unwrap();
        let makers = open(at(CpuLevel::Native).cpu_system(system));
        for context in [without_compiler(CpuLevel::Native), makers] {
            let error = run(&context, binary).unwrap_err();
            assert!(error.to_string().contains(&reason), "{error}");
        }
        let trace = Trace::start();
        assert_eq!(run(&open(at(CpuLevel::Native)), binary), Ok(5));
        assert_eq!(trace.values("compile", "kernel"), ["k"]);
    }
}

/// `make test-aarch64` runs them.
#[test]
fn the_kernel_files_compile_for_aarch64_at_o2() {
    for settings in settings(TierPolicy::One).for_target("aarch64-linux", &[]).unwrap() {
        let context = open(settings);
        for case in Case::all_in("tests/kernels") {
            let source = Source::from(case.source.as_str()).options(Case::options(&case.source));
            let trace = Trace::start();
            context.devices()[0].build(&source).unwrap().binary().unwrap();
            assert!(
                trace.values("compiled", "rung").iter().all(|rung| rung == "O2 vectorised"),
                "{}",
                case.name
            );
            assert!(!trace.named("compiled").is_empty(), "{}", case.name);
        }
    }
}

#[test]
#[ignore = "run as a build script"]
fn cross_build_script() {
    println!();
    Precompile::new("sim.cl").cpu_levels([CpuLevel::V2]).compile();
}

#[test]
fn a_build_script_makes_code_for_cargo_s_target() {
    let package = tempfile::tempdir().unwrap();
    std::fs::write(package.path().join("sim.cl"), "kernel void k(global int *out) { *out = 1; }").unwrap();
    let build_for = |architecture, system| {
        let variables =
            [("OUT_DIR", "."), ("CARGO_CFG_TARGET_ARCH", architecture), ("CARGO_CFG_TARGET_OS", system)];
        let mut script = own_process("fat_binaries::cross_build_script", &variables);
        String::from_utf8(script.current_dir(&package).output().unwrap().stdout).unwrap()
    };
    // A GPU finds nothing for itself, and says what there is.
    let gpu = open(settings(TierPolicy::One).devices([DeviceChoice::GenSimulator]));
    for (architecture, system, targets) in [
        ("x86_64", "windows", "x86_64-windows/x86-64-v2"),
        ("aarch64", "linux", "aarch64-linux/armv8-a, aarch64-linux/armv8.2-a"),
    ] {
        build_for(architecture, system);
        let error = run(&gpu, &std::fs::read(package.path().join("sim.cruller")).unwrap()).unwrap_err();
        assert!(error.to_string().contains(&format!("it is for {targets}, and")), "{error}");
    }
    assert!(
        build_for("riscv64", "linux").contains("cargo::error=Cruller makes no code for \"riscv64-linux\"")
    );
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
