//! The C library, as C programs see it. The programs are in `tests/cases`, and check their own results.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub fn library() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libcruller_opencl.so")
}

pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout
}

/// A command that finds only Cruller's CPU device, whatever the environment says.
pub fn client(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("OCL_DEVICES", "cpu");
    // The tests' own program holds a compiler, which is always as fresh as the library.
    command.env("OCL_COMPILER", std::env::current_exe().unwrap());
    command.env("OCL_ICD_VENDORS", library()).env("LD_LIBRARY_PATH", library().parent().unwrap());
    command
}

/// Builds a file of cases against `-lOpenCL`, which is the loader, or against our library itself.
pub fn build(name: &str, linked: impl AsRef<Path>) -> (TempDir, PathBuf) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join(Path::new(name).file_name().unwrap());
    let mut cc = Command::new("cc");
    cc.args(["-pthread", "-Wall", "-Wno-parentheses", "-o"])
        .arg(&program)
        .arg(root.join(format!("cases/{name}.c")));
    output_of(cc.arg("-I").arg(root.join("../runtime/opencl/include")).arg(linked.as_ref()).arg("-lm"));
    (folder, program)
}

#[test]
fn known_faults_of_other_runtimes_are_absent_at_both_tiers() {
    let (_folder, cases) = build("open_cases", "-lOpenCL");
    for tier in ["auto", "2"] {
        assert!(output_of(client(&cases).env("OCL_TIER", tier)).ends_with("12/12 cases pass\n"));
    }
}

#[test]
fn the_api_behaves_as_specified_when_linked_directly() {
    let (_folder, cases) = build("api_cases", library());
    output_of(client(&cases).env("OCL_DEVICES", "cpu,cpu"));
}

#[test]
fn command_buffers_replay_and_change_on_every_kind_of_device() {
    let (_folder, cases) = build("command_buffer_cases", "-lOpenCL");
    for devices in ["cpu,cpu", "gen-sim,cpu"] {
        output_of(client(&cases).env("OCL_DEVICES", devices));
    }
}

#[test]
fn memory_and_semaphores_are_imported_on_a_gpu_alone() {
    let ((_folder, cases), driver) =
        (build("external_cases", library()), crate::nvidia::driver::build_stand_in());
    let libraries = std::env::join_paths([driver.path(), library().parent().unwrap()]).unwrap();
    output_of(client(&cases).env("OCL_DEVICES", "nvidia,cpu").env("LD_LIBRARY_PATH", libraries));
}

#[test]
fn the_hosts_own_threads_run_launches() {
    let (_folder, cases) = build("engine_cases", library());
    output_of(client(&cases).env("OCL_DEVICES", "cpu,gen-sim"));
}

#[test]
fn a_checked_kernel_s_fault_reaches_a_c_program() {
    let (_folder, cases) = build("check_cases", library());
    output_of(&mut client(&cases));
}

#[test]
fn the_example_of_the_hosts_own_threads_plays_its_wave() {
    let (folder, example) = build("../../runtime/opencl/examples/own_threads", library());
    let printed = output_of(client(&example).env("OCL_CACHE_DIR", folder.path()));
    assert!(printed.ends_with("peaks at 0.50\n"), "{printed}");
}

/// The case counts allocations itself, and marks the calls for `strace`.
#[test]
fn direct_calls_allocate_nothing_and_make_no_system_call() {
    let (folder, cases) = build("real_time_cases", "-lOpenCL");
    let logs = tempfile::tempdir_in(&folder).unwrap();
    // Each thread gets a file of its own.
    output_of(client("strace").args(["-ff", "-o"]).arg(logs.path().join("thread")).arg(&cases));
    let logs =
        std::fs::read_dir(&logs).unwrap().map(|log| std::fs::read_to_string(log.unwrap().path()).unwrap());
    let marked: Vec<_> = logs.filter(|log| log.contains("calls begin")).collect();
    assert_eq!(marked.len(), 1);
    let next = marked[0].lines().skip_while(|line| !line.contains("calls begin")).nth(1).unwrap();
    assert!(next.contains("calls end"), "a direct call made the system call {next}");
}

#[test]
fn the_host_is_left_alone() {
    let (_folder, cases) = build("host_cases", "-lOpenCL");
    output_of(&mut client(&cases));
}

#[test]
fn installing_cruller_displaces_no_vendor_that_has_a_gpu() {
    let ((folder, through_loader), (_folder, linked)) =
        (build("list_devices", "-lOpenCL"), build("list_devices", library()));
    let (folder, mock) = (folder.path(), folder.path().join("libcuda.so.1"));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases/mock_vendor.c");
    output_of(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&mock).arg(source));
    let libraries = std::env::join_paths([folder, library().parent().unwrap()]).unwrap();
    let list = |program: &Path, variables: &[(&str, &str)]| {
        let mut command = client(program);
        command.env_remove("OCL_DEVICES").env("LD_LIBRARY_PATH", &libraries).env("OCL_ICD_VENDORS", folder);
        output_of(command.env("MOCK_GPUS", "1").envs(variables.iter().copied()))
    };
    let all = "Cruller: CPU NVIDIA\n";
    // The folder lists its files in one order, so one of these has Cruller first.
    for names in [["a.icd", "b.icd"], ["b.icd", "a.icd"]] {
        for (name, library) in names.into_iter().zip([&library(), &mock]) {
            std::fs::write(folder.join(name), format!("{}\n", library.display())).unwrap();
        }
        assert_eq!(list(&through_loader, &[]), "Vendor: GPU\nCruller: CPU\n");
        // This is the order of Khronos's loader.
        assert!(list(&through_loader, &[("OCL_ICD_PLATFORM_SORT", "none")]).starts_with("Vendor: GPU\n"));
        assert!(list(&through_loader, &[("MOCK_GPUS", "0")]).starts_with(all));
        assert!(list(&through_loader, &[("OCL_DEVICES", "cpu,nvidia")]).contains(all));
        assert_eq!(list(&through_loader, &[("OCL_ICD_VENDORS", library().to_str().unwrap())]), all);
        assert_eq!(list(&linked, &[]), all);
    }
}

#[test]
fn clinfo_meets_no_error() {
    let listing = output_of(client("clinfo").env("OCL_CACHE_SIZE", "0"));
    assert!(listing.contains("OpenCL 3.1 Cruller") && listing.contains("work group size multiple (kernel)"));
    assert_eq!(
        listing.lines().find(|line| line.contains(": error ") || line.contains("size mismatch")),
        None
    );
}

#[test]
fn the_library_exports_all_of_opencl_and_only_gdb_s_hooks_besides_and_is_never_unloaded() {
    let symbols =
        output_of(Command::new("nm").args(["-D", "--defined-only", "--just-symbols"]).arg(library()));
    let others: Vec<_> = symbols.lines().filter(|symbol| !symbol.starts_with("cl")).collect();
    assert_eq!(others, ["__jit_debug_descriptor", "__jit_debug_register_code"]);
    let header = std::fs::read_to_string("/usr/include/CL/cl.h").unwrap();
    let ours = include_str!("../../runtime/opencl/include/CL/cl_cruller.h");
    let mut declared: Vec<_> = header
        .lines()
        .filter_map(|line| Some(line.split_once('(')?.0))
        .filter(|name| name.starts_with("cl"))
        .collect();
    assert!(declared.len() > 100);
    let words = ours.split(|letter: char| !letter.is_alphanumeric());
    declared.extend(words.filter(|word| word.starts_with("cl") && word.ends_with("CRULLER")));
    declared.extend([
        "clCreateSubDevicesEXT",
        "clRetainDeviceEXT",
        "clReleaseDeviceEXT",
        "clGetKernelSubGroupInfoKHR",
    ]);
    assert_eq!(declared.iter().find(|name| !symbols.lines().any(|symbol| symbol == name.trim())), None);
    assert!(output_of(Command::new("readelf").arg("-d").arg(library())).contains("NODELETE"));
}
