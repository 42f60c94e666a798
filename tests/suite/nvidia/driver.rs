//! Our side of the driver, on a stand-in that plays GPUs and failures that are not at hand.

use std::path::Path;
use std::process::Command;

use cruller::Context;
use cruller::settings::{DeviceChoice, TierPolicy};
use tempfile::TempDir;

use super::on_gpu;
use crate::support::{Case, Trace, in_own_process, open};

/// Runs an ignored test of this module, and gives the threads of each grid that it launched.
#[track_caller]
fn on_stand_in(test: &str, variables: &[(&str, &str)]) -> Vec<u64> {
    log_of_stand_in(test, variables)
        .lines()
        .filter_map(|line| line.strip_prefix("grid ")?.parse().ok())
        .collect()
}

/// A folder for `LD_LIBRARY_PATH`.
pub fn build_stand_in() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("suite/nvidia/driver.c");
    // The second is as the toolkit's stub, whose every call fails.
    for (name, options) in [("libcuda.so.1", &[][..]), ("libcuda.so", &["-DSTUB"])] {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-O1"])
            .args(options)
            .arg(&source)
            .arg("-o")
            .arg(folder.path().join(name));
        assert!(cc.status().unwrap().success());
    }
    folder
}

#[track_caller]
fn log_of_stand_in(test: &str, variables: &[(&str, &str)]) -> String {
    let folder = build_stand_in();
    let path = ("LD_LIBRARY_PATH", folder.path().to_str().unwrap());
    let output = in_own_process(&format!("nvidia::driver::{test}"), &[variables, &[path]].concat());
    let [printed, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}{log}");
    log.into_owned()
}

fn fill() -> Case {
    Case::parse("fill", "// global: 1048576\n// args: out:i32:1\nkernel void fill(global int *p) { *p = 1; }")
}

#[test]
fn a_context_that_could_not_be_made_is_tried_again() {
    // Out of memory, and a code from a later driver.
    for code in ["2", "721"] {
        assert_eq!(on_stand_in("second_try", &[("FIRST_CONTEXT", code)]), [1 << 20]);
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn second_try() {
    let context = open(on_gpu(TierPolicy::One));
    let buffer = context.buffer::<i32>(1).unwrap();
    let first = context.queue().fill(&buffer, 1).and_then(|event| event.wait());
    let expected = format!("cuCtxCreate_v2: error {}", std::env::var("FIRST_CONTEXT").unwrap());
    assert!(first.unwrap_err().to_string().contains(&expected));
    fill().run(&context);
}

#[test]
fn a_driver_that_cannot_read_our_ptx_has_no_devices() {
    on_stand_in("old_driver", &[("VERSION", "10020")]);
}

#[test]
#[ignore = "needs the stand-in"]
fn old_driver() {
    let trace = Trace::start();
    assert!(Context::open(on_gpu(TierPolicy::One)).is_err());
    assert!(trace.values("an NVIDIA device is left out", "error")[0].contains("CUDA 10.2"));
}

#[test]
fn exit_waits_for_the_assembler() {
    on_stand_in("exit_while_assembling", &[("ASSEMBLY_MS", "500")]);
}

#[test]
#[ignore = "needs the stand-in"]
fn exit_while_assembling() {
    let context = open(on_gpu(TierPolicy::Two));
    std::thread::spawn(move || fill().run(&context));
    // SAFETY: the stand-in has this function, and stays loaded.
    let is_assembling = unsafe {
        *libloading::Library::new("libcuda.so.1")
            .unwrap()
            .get::<extern "C" fn() -> i32>(b"is_assembling")
            .unwrap()
    };
    while is_assembling() == 0 {
        std::thread::yield_now();
    }
}

#[test]
fn only_under_a_watchdog_does_a_launch_start_with_a_small_grid() {
    assert_eq!(on_stand_in("large_launch", &[]), [1 << 20]);
    let grids = on_stand_in("large_launch", &[("WATCHDOG", "1")]);
    assert_eq!((grids[0], grids.iter().sum()), (2048, 1 << 20));
}

#[test]
#[ignore = "needs the stand-in"]
fn large_launch() {
    fill().run(&open(on_gpu(TierPolicy::One)));
}

#[test]
fn local_arguments_may_fill_all_that_an_older_gpu_has() {
    assert_eq!(on_stand_in("full_local_arguments", &[]), [64]);
}

#[test]
#[ignore = "needs the stand-in"]
fn full_local_arguments() {
    super::limits::full_local_arguments().run(&open(on_gpu(TierPolicy::One)));
}

#[test]
fn graphs_of_commands_on_a_lazy_gpu_and_the_cpu_act_as_if_run_in_order() {
    assert!(log_of_stand_in("model", &[("MIX", "1")]).contains("graph"), "no replay became a graph");
}

#[test]
#[ignore = "needs the stand-in"]
fn model() {
    crate::api::model::check([DeviceChoice::Cpu, DeviceChoice::Nvidia]);
}

#[test]
fn slices_and_a_renderer_s_memory_stay_in_step_with_a_lazy_gpu() {
    log_of_stand_in("sharing", &[("MIX", "1")]);
}

#[test]
#[ignore = "needs the stand-in"]
fn sharing() {
    let context = open(on_gpu(TierPolicy::One));
    crate::api::slices::check_scopes(&context);
    crate::api::slices::check_maps(&context);
    crate::api::external::check_on_the_stand_in();
}

#[test]
fn textures_are_made_once_and_go_with_their_image() {
    let log = log_of_stand_in("textures", &[]);
    let count = |event| log.lines().filter(|&line| line == event).count();
    assert_eq!([count("texture made"), count("texture destroyed")], [3, 3], "{log}");
    assert!(count("graph") > 0, "{log}");
}

#[test]
#[ignore = "needs the stand-in"]
fn textures() {
    super::filter_changing_image(&open(on_gpu(TierPolicy::One)));
}
