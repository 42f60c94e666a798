//! What a new user does: install, build the C example with CMake, and use the `cruller` command on it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const WAVE: &str = include_str!("../../examples/wave.cl");

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A folder to work in, with a kernel and a cache of its own.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::Builder::new().prefix("mon café ").tempdir().unwrap());
        std::fs::write(desk.path("wave.cl"), WAVE).unwrap();
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, program: impl AsRef<Path>, args: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(args)
            .current_dir(self.path("."))
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.env("OCL_CACHE_DIR", self.path("cache")).env("OCL_DEVICES", "cpu");
        command
    }

    fn cruller(&self, args: &[&str]) -> Command {
        self.command(env!("CARGO_BIN_EXE_cruller"), args)
    }

    /// Installs Cruller, moves the installation, and builds the C example against it.
    fn install_and_build_example(&self) -> PathBuf {
        let library = std::env::current_exe().unwrap().with_file_name("libcruller_opencl.so");
        let command = Path::new(env!("CARGO_BIN_EXE_cruller"));
        for built in [&library, command, &command.with_file_name("cruller-compiler")] {
            std::os::unix::fs::symlink(built, self.0.path().join(built.file_name().unwrap())).unwrap();
        }
        let setting = |name: &str, path: &str| format!("{name}={}", self.path(path).display());
        let install = ["install-built", &setting("BUILT", "."), &setting("PREFIX", "first place")];
        succeeds(self.command("make", &install).current_dir(repository()));
        let icd = std::fs::read_to_string(self.path("first place/etc/OpenCL/vendors/cruller.icd")).unwrap();
        assert_eq!(Path::new(icd.trim_end()), self.path("first place/lib/libcruller_opencl.so"));
        std::fs::rename(self.path("first place"), self.path("prefix")).unwrap();

        let configure = ["-B", "build", &setting("-DCMAKE_PREFIX_PATH", "prefix"), "-S"];
        succeeds(self.command("cmake", &configure).arg(repository().join("runtime/opencl/examples")));
        succeeds(&mut self.command("cmake", &["--build", "build"]));
        self.path("build/engine_loop")
    }

    /// The names in the trace of a run.
    fn traced(&self, command: &mut Command) -> Vec<String> {
        succeeds(command.env("OCL_TRACE", "trace.json"));
        let events: Vec<Value> =
            serde_json::from_slice(&std::fs::read(self.path("trace.json")).unwrap()).unwrap();
        let describe =
            |event: &Value| format!("{} {}", event["name"].as_str().unwrap(), event["args"]["tier"]);
        events.iter().map(describe).collect()
    }
}

/// Returns stdout and stderr.
#[track_caller]
fn succeeds(command: &mut Command) -> [String; 2] {
    let output = command.output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, texts.concat());
    texts
}

#[track_caller]
fn fails(command: &mut Command, reason: &str) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && stderr.contains(reason),
        "{command:?}: {}\n{stderr}",
        output.status
    );
}

#[test]
fn the_example_reloads_runs_binaries_and_needs_no_compile_once_warmed() {
    let desk = Desk::new();
    let example = desk.install_and_build_example();
    let run = |file| desk.command(&example, &[file, "60"]);

    succeeds(
        desk.cruller(&["record", "-o", "run", "--"])
            .arg(&example)
            .args(["wave.cl", "60"])
            .env("OCL_CACHE_SIZE", "0"),
    );
    assert_eq!(
        succeeds(&mut desk.cruller(&["warm", "run"]))[0],
        "1 of 1 kernels are in the cache at tier 2\n"
    );
    let compiles = |name: &String| name.starts_with("compile") || name.starts_with("parse");
    let warm = desk.traced(&mut run("wave.cl"));
    assert!(warm.contains(&"run 2".into()) && !warm.iter().any(compiles), "{warm:?}");
    assert!(succeeds(&mut desk.cruller(&["cache", "--clear"]))[0].contains("removed"));
    assert!(desk.traced(&mut run("wave.cl")).iter().any(compiles));

    let targets = ["--cpu-level", "x86-64,x86-64-v3", "--device", "cpu,nvidia-ptx"];
    let [report, _] = succeeds(desk.cruller(&["build", "wave.cl", "-o", "wave.bin"]).args(targets));
    let targets: Vec<_> = report.lines().filter_map(|line| Some(line.split_once(": wave: ")?.0)).collect();
    assert_eq!(targets, ["x86_64-linux/x86-64-v1", "x86_64-linux/x86-64-v3", "nvidia/ptx"]);
    let [frames, table] = succeeds(run("wave.bin").env("OCL_OUTPUT_KERNEL_PERF", "1"));
    assert!(frames.contains("frame 30: height 0.360"), "{frames}");
    assert!(table.starts_with("kernel  tier  launches") && table.contains("\nwave  "), "{table}");

    let (reader, writer) = std::io::pipe().unwrap();
    let mut endless = desk.command(&example, &["wave.cl", "3600"]);
    let mut child =
        endless.stdout(writer.try_clone().unwrap()).stderr(writer).stdin(Stdio::null()).spawn().unwrap();
    drop(endless);
    let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
    for (source, expected) in [
        (WAVE, "loaded"),
        ("kernel void wave() { oops; }", "the old kernel stays"),
        ("kernel void wave() { oops; }", "height"),
        ("kernel void wave(global float *heights, float time) { *heights = 7; }", "height 7.000"),
    ] {
        std::fs::write(desk.path("wave.cl"), source).unwrap();
        assert!(lines.any(|line| line.contains(expected)), "it never said {expected:?}");
    }
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn build_reports_and_emits() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("my \"kernels\"")).unwrap();
    std::fs::write(desk.path("my \"kernels\"/main.cl"), "#include \"body.h\"").unwrap();
    std::fs::write(desk.path("my \"kernels\"/body.h"), WAVE).unwrap();
    let build = |args: &[&str]| succeeds(desk.cruller(&["build", "my \"kernels\"/main.cl"]).args(args));
    assert!(build(&[])[0].starts_with("wave: O2 vectorised, lanes "));
    assert!(build(&["--emit", "llvm"])[0].contains("define "));
    assert!(build(&["--emit", "asm", "--cpu-level", "x86-64-v4"])[0].contains("zmm"));
    assert!(!build(&["--emit", "asm", "--cpu-level", "x86-64"])[0].contains("ymm"));
    assert!(build(&["--emit", "asm", "--target", "aarch64-linux/armv8-a"])[0].contains(".4s"));

    let targets = |args: &[&str]| -> Vec<String> {
        let [report, _] = build(args);
        report.lines().filter_map(|line| Some(line.split_once(": wave: ")?.0.into())).collect()
    };
    assert_eq!(
        targets(&["--target", "x86_64-linux/x86-64-v1,nvidia/ptx", "--target", "aarch64-linux"]),
        ["x86_64-linux/x86-64-v1", "nvidia/ptx", "aarch64-linux/armv8-a", "aarch64-linux/armv8.2-a"]
    );
    assert_eq!(
        targets(&["--target", "x86_64-windows,aarch64-linux", "--cpu-level", "x86-64-v3,armv8-a"]),
        ["x86_64-windows/x86-64-v3", "aarch64-linux/armv8-a"]
    );
}

#[test]
fn mistakes_are_named_and_cost_no_file() {
    let desk = Desk::new();
    fails(&mut desk.cruller(&["build", "absent.cl"]), "cannot read absent.cl");
    fails(&mut desk.cruller(&["build", "wave.cl", "--options", "-Dsin=oops"]), "'oops'");
    fails(&mut desk.cruller(&["build", "wave.cl", "--cpu-level", "avx"]), "accepts native, x86-64,");
    fails(&mut desk.cruller(&["build", "wave.cl", "--cpu-level", "armv8-a"]), "needs a --target");
    for target in ["aarch64-macos", "aarch64-linux/x86-64-v3", "x86_64-windows/native"] {
        fails(&mut desk.cruller(&["build", "wave.cl", "--target", target]), "its targets are x86_64-linux");
    }
    let unused_level = ["build", "wave.cl", "--target", "aarch64-linux", "--cpu-level", "x86-64"];
    fails(&mut desk.cruller(&unused_level), "for none of the targets");
    succeeds(&mut desk.cruller(&["build", "wave.cl", "--cpu-level", "x86-64-v1", "-o", "wave.bin"]));
    fails(&mut desk.cruller(&["build", "wave.bin"]), "is a program binary, and not a source");
    fails(&mut desk.cruller(&["build", "wave.cl", "-o", "./wave.cl"]), "would overwrite its source");
    fails(&mut desk.cruller(&["record", "-o", "wave.cl", "--", "true"]), "not one of Cruller's");
    fails(&mut desk.cruller(&["record", "--", "true"]), "true did not use Cruller");
    fails(&mut desk.cruller(&["warm", "wave.cl"]), "not one of Cruller's");
    assert_eq!(std::fs::read_to_string(desk.path("wave.cl")).unwrap(), WAVE);

    let [listing, complaint] =
        succeeds(desk.cruller(&["settings"]).env("OCL_TIER", "3").env("OCL_PROFILE", "game"));
    assert!(listing.contains("OCL_TIER=auto\n") && listing.contains("OCL_THREADS=50%\n"));
    assert_eq!(complaint, "cruller: OCL_TIER is \"3\", but accepts auto, 1 or 2; ignoring it\n");
    assert!(succeeds(&mut desk.cruller(&["devices"]))[0].starts_with("0: CPU"));
}

#[test]
fn warming_fails_if_the_cache_cannot_keep_the_code() {
    let (desk, recording) = (Desk::new(), repository().join("tests/stored/wave-0.1.0.recording"));
    for size in ["1KiB", "16KiB"] {
        fails(desk.cruller(&["warm"]).arg(&recording).env("OCL_CACHE_SIZE", size), "raise OCL_CACHE_SIZE");
    }
    fails(desk.cruller(&["warm"]).arg(&recording).env("OCL_OUTPUT_CFG", "1"), "bypasses the cache");
    succeeds(desk.cruller(&["warm"]).arg(&recording).env("OCL_CACHE_SIZE", "1MiB"));
}

#[test]
fn the_manual_lists_every_setting_as_the_table_has_it() {
    let code = |text: &str| if text.is_empty() { "none".into() } else { format!("`{text}`") };
    let row = |row: &cruller::settings::Setting| {
        format!("| `{}` | {} | {} | {} |\n", row.variable, code(row.default), row.accepts, row.meaning())
    };
    let rows: String = cruller::Settings::TABLE.iter().map(row).collect();
    let manual = std::fs::read_to_string(repository().join("docs/settings.md")).unwrap();
    assert!(manual.contains(&format!("|---|\n{rows}\n")), "docs/settings.md should have these rows:\n{rows}");
}
