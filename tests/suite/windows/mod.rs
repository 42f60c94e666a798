//! What is particular to Windows. `tests/ports/windows/host_cases.c` has what is particular to a DLL.

pub mod binaries;

use cruller::settings::{CpuLevel, DeviceChoice, TierPolicy};
use cruller::{Context, ErrorKind, Settings};

use crate::api::stored::stored;
use crate::support::{Case, Programs, in_own_process, open, settings};

#[test]
fn building_from_source_names_the_way_to_a_binary() {
    let context = open(Settings::default());
    let source = "kernel void idle() {}";
    for error in [context.build(source).err(), context.build_in_background(source).wait().err()] {
        let error = error.unwrap();
        assert_eq!(error.kind(), ErrorKind::NoCompiler);
        let reason = error.to_string();
        assert!(reason.contains("no compiler on Windows yet") && reason.contains("cruller build --target"));
    }
}

#[test]
fn a_binary_for_linux_is_refused() {
    let error =
        open(Settings::default()).load(&std::fs::read(stored("fold-0.1.0.bin")).unwrap()).err().unwrap();
    assert!(error.kind() == ErrorKind::Binary && error.to_string().contains("x86_64-linux"), "{error}");
}

#[test]
fn the_cpu_is_the_only_device() {
    let gpus = [DeviceChoice::Nvidia, DeviceChoice::NvidiaPtx, DeviceChoice::Gen, DeviceChoice::GenSimulator];
    assert_eq!(Context::open(Settings::default().devices(gpus)).err().unwrap().kind(), ErrorKind::Device);
    let context = open(Settings::default());
    let [cpu] = context.platform().devices() else { panic!("there are several devices") };
    assert!(cpu.target().starts_with("x86_64-windows/") && !cpu.imports_descriptors());
    assert_eq!(cpu.info().compute_units as usize, std::thread::available_parallelism().unwrap().get());
    assert!(cpu.info().global_memory > 1 << 28 && cpu.info().cache_size > 0 && cpu.info().clock_mhz > 0);
}

#[test]
fn the_cache_lies_in_the_local_application_data() {
    let expected = std::path::Path::new(&std::env::var_os("LOCALAPPDATA").unwrap()).join("cruller");
    assert_eq!(Settings::default().cache_folder(), Some(expected));
}

/// The lowest level calls the host layer for each of these, and v3 has instructions.
#[test]
fn routines_give_what_instructions_do() {
    let body = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        // global: 16384
        // args: out:i32:327680 in:i32:65536
        #define ROUNDINGS(x) floor(x), ceil(x), trunc(x), rint(x)
        kernel void k(global uint *out, global const uint *in) {
            uint id = get_global_id(0);
            uint4 bits = vload4(id, in);
            // Every other item has moderate numbers, and the rest any.
            float4 f = id & 1 ? as_float4(bits) : convert_float4(as_int4(bits) >> id % 31) / 8;
            double d = id & 1 ? as_double(bits.xy) : f.x + f.y * 0x1p-40;
            float singles[] = {ROUNDINGS(f.x), fma(f.x, f.y, -(f.x * f.y)), as_half((ushort)bits.z), (half)f.w, (half)d};
            double doubles[] = {ROUNDINGS(d), fma(d, d, -(d * d))};
            for (int i = 0; i < 8; i++) out[20 * id + i] = as_uint(singles[i]);
            for (int i = 0; i < 5; i++) vstore2(as_uint2(doubles[i]), 10 * id + 4 + i, out);
        }"
    .replace("        // ", "// ");
    for options in ["", "-cl-denorms-are-zero"] {
        let case = Case::parse("k", &format!("{body}\n// options: {options}\n"));
        let [called, inline] = [CpuLevel::V1, CpuLevel::V3]
            .map(|level| case.run(&open(settings(TierPolicy::One).cpu_level(level))));
        let difference = called.iter().zip(&inline).enumerate().find(|(_, (a, b))| a != b);
        assert_eq!(difference, None, "{options}");
    }
}

#[test]
fn wide_divisions_and_large_copies_reach_their_routines() {
    let source = "// global: 64\n// args: out:i32:1536 in:i32:65536 i32:9
        typedef unsigned long long u128;
        typedef struct { u128 parts[128]; } Large;
        kernel void k(global u128 *out, global const Large *in, int shift) {
            uint id = get_global_id(0);
            Large copy = in[id], zeros = {0};
            zeros.parts[id] = copy.parts[id + shift] >> id | 2;
            u128 a = copy.parts[id], b = zeros.parts[id + shift - 9] + zeros.parts[id + shift];
            u128 results[] = {a, b, a / b, a % b, (long long)a / (long long)b, (long long)a % (long long)b};
            for (int i = 0; i < 6; i++) out[6 * id + i] = results[i];
        }";
    let input: Vec<u128> = bytemuck::pod_collect_to_vec(&crate::support::data(4 << 16, false, 2));
    let output: Vec<u128> =
        bytemuck::pod_collect_to_vec(&Case::parse("k", source).run(&open(settings(TierPolicy::One))));
    for (id, results) in output.chunks(6).enumerate() {
        let a = input[129 * id];
        let b = input[129 * id + 9] >> id | 2;
        let signed = [a as i128 / b as i128, a as i128 % b as i128].map(|result| result as u128);
        assert_eq!(results, [a, b, a / b, a % b, signed[0], signed[1]]);
    }
}

#[test]
#[ignore = "run by the next test, which reads the files that it leaves"]
fn launch_with_the_settings_of_the_environment() {
    let context = open(Settings::from_env());
    let kernel = context.program("kernel void idle() {}").unwrap().kernel("idle").unwrap();
    let (sender, ended) = std::sync::mpsc::channel();
    // SAFETY: the kernel does nothing. Nobody waits for it, so a thread of Cruller's runs it.
    let launch = unsafe { context.queue().launch(&kernel, 1 << 20, &[]) }.unwrap();
    launch.on(cruller::Status::Ended, move |_| sender.send(()).unwrap());
    ended.recv().unwrap();
}

#[test]
fn traces_and_recordings_go_to_folders_of_any_name() {
    let folder = tempfile::Builder::new().prefix("déjà 見た ").tempdir().unwrap();
    let [trace, recording] = ["trace.json", "recording"].map(|name| folder.path().join(name));
    let variables = [("OCL_TRACE", trace.to_str().unwrap()), ("OCL_RECORD", recording.to_str().unwrap())];
    // The second run adds to the recording.
    for _ in 0..2 {
        let output = in_own_process("windows::launch_with_the_settings_of_the_environment", &variables);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    let recorded = cruller::Recording::parse(&std::fs::read(recording).unwrap()).unwrap();
    assert_eq!(recorded.kernels.len(), 1);

    let events: Vec<serde_json::Value> = serde_json::from_slice(&std::fs::read(trace).unwrap()).unwrap();
    let run = events.iter().find(|event| event["name"] == "run").unwrap();
    let thread = events.iter().find(|event| event["name"] == "thread_name" && event["tid"] == run["tid"]);
    assert!(thread.unwrap()["args"]["name"].as_str().unwrap().starts_with("cruller-"), "{thread:?}");
}
