//! What the tests share.

#[cfg(target_os = "linux")]
mod back_end;
mod case;
#[cfg(target_os = "linux")]
mod guarded;
mod programs;
mod trace;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use cruller::settings::{ByteSize, DeviceChoice, TierPolicy};
use cruller::{Context, Settings};

pub use self::case::{BuiltCase, Case, Parameter, data};
#[cfg(target_os = "linux")]
pub use self::guarded::{Edge, guarded_buffer};
pub use self::programs::Programs;
pub use self::trace::Trace;

/// The devices that run kernels on any machine of this system.
pub const RUNNING_DEVICES: &[DeviceChoice] =
    if cfg!(windows) { &[DeviceChoice::Cpu] } else { &[DeviceChoice::Cpu, DeviceChoice::GenSimulator] };

/// The defaults, on the CPU alone, with every pass verified and no disk cache. No `OCL_*` variable has any effect.
/// `CRULLER_TEST_COMPILER` names another compiler than the tests' own file.
pub fn settings(tier: TierPolicy) -> Settings {
    let compiler = std::env::var_os("CRULLER_TEST_COMPILER").map(PathBuf::from);
    Settings::default()
        .compiler(compiler)
        .devices([DeviceChoice::Cpu])
        .cache_size(ByteSize(0))
        .verify_passes(true)
        .tier(tier)
}

pub fn open(settings: Settings) -> Context {
    Context::open(settings).unwrap()
}

pub fn wait_for_promotions(context: &Context) {
    while context.platform().pending_promotions() > 0 {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// The first `count`, or those of `SEEDS`.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    std::env::var("SEEDS").map_or(0..count, |seeds| {
        let (first, end) = seeds.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// Runs one `#[ignore]`d test of this binary in a process of its own.
pub fn in_own_process(test: &str, variables: &[(&str, &str)]) -> Output {
    own_process(test, variables).output().unwrap()
}

/// The command of [`in_own_process`], for a test that talks to the process while it runs.
pub fn own_process(test: &str, variables: &[(&str, &str)]) -> Command {
    let mut command = match std::env::var_os("CRULLER_TEST_RUNNER") {
        Some(emulator) => command_of([emulator, std::env::current_exe().unwrap().into()]),
        None => Command::new(std::env::current_exe().unwrap()),
    };
    command
        .args(["--exact", test, "--ignored", "--nocapture", "--test-threads=1"])
        .envs(variables.iter().copied());
    command
}

/// The C compiler for the machine that the tests run on, which `CRULLER_TEST_CC` names if that is an emulated one.
pub fn c_compiler() -> Command {
    command_of(std::env::var("CRULLER_TEST_CC").unwrap_or("cc".into()).split(' '))
}

fn command_of(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    let mut words = words.into_iter();
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// Writes a file in the folder that `KEEP` names, if it names one.
pub fn keep_file(name: &str, contents: &[u8]) {
    if let Some(folder) = std::env::var_os("KEEP") {
        std::fs::write(Path::new(&folder).join(name), contents).unwrap();
    }
}

/// What a process has printed. On Windows, the C library ends each of a kernel's lines in CR LF.
pub fn lines_of(printed: Vec<u8>) -> String {
    let text = String::from_utf8(printed).unwrap();
    if cfg!(windows) { text.replace("\r\n", "\n") } else { text }
}
