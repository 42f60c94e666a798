//! Intel's own software as judges: its OpenCL driver, with its compiler inside, and its assembler.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use cruller_gen_sim::SubmissionReport;

use crate::support::Case;

/// Makes Intel's compiler use 64-bit addresses, as ours does.
pub const STATELESS: &str = "-cl-intel-greater-than-4GB-buffer-required";

const INTEL_DRIVER: &str = "/usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so";

/// Cargo builds it beside this program.
pub fn stand_in() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libcruller_i915_stand_in.so")
}

/// Gives the standard output of a command that must succeed, and say nothing else.
#[track_caller]
fn quietly(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaints.is_empty(), "{command:?}: {}\n{complaints}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

static CLRUN: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clrun-for-gen");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../benches/clrun.c");
    quietly(Command::new("cc").args(["-O2", "-o"]).args([&program, &source]).arg("-lOpenCL"));
    program
});

pub fn reports_in(path: &Path) -> Vec<SubmissionReport> {
    std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A run of Intel's driver on the stand-in.
#[derive(Default)]
pub struct IntelDriver<'a> {
    pub options: &'a str,
    /// One for each case, to run in place of what Intel's compiler makes of it.
    pub zebins: &'a [Vec<u8>],
    pub contrary_partner: bool,
}

pub struct Outcome {
    pub output: Vec<u32>,
    pub report: SubmissionReport,
    #[allow(dead_code, reason = "the benchmark reads it")]
    pub build_ms: f64,
}

impl IntelDriver<'_> {
    /// Runs the cases in one process, in order.
    pub fn run(&self, cases: &[Case]) -> Vec<Outcome> {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str, extension: &str| folder.path().join(name).with_extension(extension);
        std::fs::write(path("intel", "icd"), INTEL_DRIVER).unwrap();
        let mut command = Command::new(&*CLRUN);
        command.args(["gpu", "0"]).arg(folder.path()).env("CLRUN_OPTIONS", self.options);
        command.env("OCL_ICD_VENDORS", folder.path().join("")).env("LD_PRELOAD", stand_in());
        command.env("I915_STAND_IN_REPORT", path("report", "json"));
        command.envs(self.contrary_partner.then_some(("I915_STAND_IN_CONTRARY", "1")));
        for (index, case) in cases.iter().enumerate() {
            // The kernel's name ends at the first dot.
            let source = path(&case.name, &format!("{index}.cl"));
            std::fs::write(&source, &case.source).unwrap();
            command.arg(source);
        }
        for (case, zebin) in cases.iter().zip(self.zebins) {
            std::fs::write(path(&case.name, "bin"), zebin).unwrap();
            command.env("CLRUN_BINARIES", folder.path());
        }
        let printed = quietly(&mut command);
        let rows = printed.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        let times = rows.filter_map(|row| row["build_ms"].as_f64());
        let reports: Vec<_> = reports_in(&path("report", "json"))
            .into_iter()
            .filter(|report| !report.walks.is_empty())
            .collect();
        assert_eq!(reports.len(), cases.len(), "each case is one submission");
        let outcome = |((case, report), build_ms): ((&Case, _), _)| {
            let output = bytemuck::pod_collect_to_vec(&std::fs::read(path(&case.name, "first")).unwrap());
            Outcome { output, report, build_ms }
        };
        cases.iter().zip(reports).zip(times).map(outcome).collect()
    }
}

/// Disassembles `code` and assembles the text again, with every warning on.
pub fn through_iga(code: &[u8]) -> (String, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let [before, text_path, after] = ["before", "text", "after"].map(|name| folder.path().join(name));
    std::fs::write(&before, code).unwrap();
    let text = quietly(Command::new("iga64").args(["-d", "-p=12p1"]).arg(&before));
    std::fs::write(&text_path, &text).unwrap();
    quietly(Command::new("iga64").args(["-a", "-p=12p1", "-Wall"]).arg(&text_path).arg("-o").arg(&after));
    (text, std::fs::read(after).unwrap())
}
