//! What kernels print. It goes to the process's own `stdout`, so each kernel runs in a child.

use std::path::Path;

use cruller::settings::{DeviceChoice, TierPolicy};
use cruller::{Context, Program, Settings, WorkSize};

use super::stored::{PRINTS, stored};
use crate::support::{Programs, RUNNING_DEVICES, in_own_process, lines_of, open, settings};

const STRINGS: &str = r#"
    constant char ROWS[3][8] = {"rock", "water", ""};
    constant struct { int code; float weight; char name[6]; } FAULTS[2] = {{4, 1, "stuck"}, {9, 2, "lost"}};
    constant char PATH[] = "kernels/fluid.cl";
    constant char *constant NAMES[3] = {"one", PATH + 8, ROWS[1]};
    constant char *constant FORMATS[2] = {"%d even\n", "%d odd\n"};
    constant uint WORDS[2] = {0x64636261, 0x65};
    constant char SPARSE[64] = {'a', 'b'};
    static void tell(constant char *text) { printf("[%s]", text); }
    kernel void k(global uint *out) {
        if (get_global_id(0) != 5) return;
        for (uint i = out[0]; i < 3; i++) {
            printf("%s|%s|%s|%s|", ROWS[i], FAULTS[i % 2].name, PATH + 13 + i, NAMES[i]);
            printf(FORMATS[i % 2], i);
        }
        tell((constant char *)WORDS), tell(SPARSE + 1), tell(SPARSE + 9), tell(FAULTS[1].name + 1), tell(0);
        printf(&"skip%s\n"[4], "");
    }"#;

/// Launches `k` on 64 work-items, and gives its buffer.
pub fn run(context: &Context, program: &Program) -> Vec<u32> {
    let queue = context.queue();
    let out = context.buffer::<u32>(64).unwrap();
    // SAFETY: each of these kernels keeps to its work-item's word.
    unsafe { queue.launch(&program.kernel("k").unwrap(), WorkSize::from(64).local([16]), &[&out]) }.unwrap();
    queue.read(&out).unwrap()
}

#[test]
#[ignore = "the child process of `printed_by`"]
fn run_a_file() {
    let Some(path) = std::env::var_os("KERNEL_FILE") else { return };
    let context = Context::open(Settings::from_env()).unwrap();
    let bytes = std::fs::read(&path).unwrap();
    let is_source = Path::new(&path).extension().is_some_and(|extension| extension == "cl");
    let program = if is_source { context.program(bytes) } else { context.load(&bytes) }.unwrap();
    println!("<<<");
    run(&context, &program);
    println!(">>>");
}

/// What the kernel `k` of a source or a binary prints, which must be the same at both tiers.
pub fn printed_by(file: &Path, device: DeviceChoice) -> String {
    let [first, second] = ["1", "2"].map(|tier| {
        let variables = [
            ("KERNEL_FILE", file.to_str().unwrap()),
            ("OCL_DEVICES", device.name()),
            ("OCL_TIER", tier),
            ("OCL_CACHE_SIZE", "0"),
        ];
        let output = in_own_process("api::printf::run_a_file", &variables);
        assert!(output.status.success(), "{file:?}: {}", String::from_utf8_lossy(&output.stderr));
        let text = lines_of(output.stdout);
        text.split_once("<<<\n").unwrap().1.split_once(">>>").unwrap().0.to_owned()
    });
    assert_eq!(first, second, "{file:?} on {device:?}");
    first
}

fn assert_prints_any_constant_string(device: DeviceChoice) {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("strings.cl");
    let binary = folder.path().join("strings.bin");
    let context = open(settings(TierPolicy::Auto).devices([device]));
    std::fs::write(&source, STRINGS).unwrap();
    std::fs::write(&binary, context.program(STRINGS).unwrap().modules()[0].binary().unwrap()).unwrap();
    let expected = "rock|stuck|.cl|one|0 even\nwater|lost|cl|fluid.cl|1 odd\n|stuck|l|water|2 even\n\
                    [abcde][b][][ost][(null)]\n";
    for file in [source, binary] {
        assert_eq!(printed_by(&file, device), expected, "{file:?} on {device:?}");
    }
}

#[test]
fn halves_are_printed() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("halves.cl");
    let source = r#"#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        kernel void k(global uint *out) {
            half3 v = (half3)(0.25h, -HALF_MAX, INFINITY) + (half)out[0];
            if (get_global_id(0) == 5) printf("%.2v3hf %g\n", v, v.x);
        }"#;
    std::fs::write(&file, source).unwrap();
    for &device in RUNNING_DEVICES {
        assert_eq!(printed_by(&file, device), "0.25,-65504.00,inf 0.25\n", "{device:?}");
    }
}

#[test]
fn any_constant_string_is_printed() {
    RUNNING_DEVICES.iter().copied().for_each(assert_prints_any_constant_string);
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn any_constant_string_compiles_to_ptx() {
    let context = open(settings(TierPolicy::Auto).devices([DeviceChoice::NvidiaPtx]));
    assert!(context.program(STRINGS).unwrap().modules()[0].binary().is_ok());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_nvidia_strings_and_the_first_release_s_binary_are_printed() {
    assert_prints_any_constant_string(DeviceChoice::Nvidia);
    assert_eq!(printed_by(&stored("prints-nvidia-0.1.0.bin"), DeviceChoice::Nvidia), PRINTS);
}
