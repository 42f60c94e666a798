//! The tests' programs, as binaries that `cruller build` makes on Linux.
//!
//! Each has a folder under `CRULLER_TEST_BINARIES`, which is named by a hash of its source, options and settings. Wine can
//! start a Linux program, so a binary that is missing is made on the spot. Windows itself needs the folders of such a run.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use cruller::settings::CpuLevel;
use cruller::{Settings, Source};
use parking_lot::Mutex;

use crate::kernels::cpu_levels;

/// These change no binary, or name what only this system has.
const SETTINGS_OF_THE_RUN: [&str; 8] = [
    "OCL_TIER",
    "OCL_THREADS",
    "OCL_HOT_THRESHOLD",
    "OCL_CACHE_DIR",
    "OCL_CACHE_SIZE",
    "OCL_CPU_SYSTEM",
    "OCL_RECORD",
    "OCL_TRACE",
];
const PATIENCE: Duration = Duration::from_secs(300);

/// The form in which recordings store a [`Source`].
#[derive(serde::Deserialize)]
struct Parts {
    text: Vec<u8>,
    options: Vec<u8>,
    headers: Vec<(String, Vec<u8>)>,
}

pub fn made_on_linux(source: &Source, settings: &Settings) -> Vec<u8> {
    let Parts { text, options, headers } =
        postcard::from_bytes(&postcard::to_stdvec(source).unwrap()).unwrap();
    // Linux takes `native` to be the lowest level of another system.
    let own_level = || *cpu_levels().last().unwrap();
    let level = if settings.cpu_level == CpuLevel::Native { own_level() } else { settings.cpu_level };
    let settings = &settings.clone().cpu_level(level);
    let rows = Settings::TABLE.iter().filter(|row| !SETTINGS_OF_THE_RUN.contains(&row.variable));
    let changed = rows.filter(|row| row.value(settings) != row.default);
    let profile: String = changed.map(|row| format!("{}={}\n", row.variable, row.value(settings))).collect();
    let mut files = headers;
    files.extend([
        ("program.cl".into(), text),
        ("options".into(), options),
        ("profile".into(), profile.into()),
    ]);

    let mut hasher = DefaultHasher::new();
    files.hash(&mut hasher);
    let name = format!("{:016x}", hasher.finish());
    let folder = PathBuf::from(variable("CRULLER_TEST_BINARIES")).join(&name);
    static ORDERED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if !folder.join("binary").exists() && ORDERED.lock().insert(name.clone()) {
        std::fs::create_dir_all(&folder).unwrap();
        files.iter().for_each(|(name, contents)| std::fs::write(folder.join(name), contents).unwrap());
        let mut builder = Command::new(variable("CRULLER_TEST_BUILDER"));
        // Wine gives no handle of a Linux process to wait for.
        drop(
            builder
                .arg(name)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
    }
    wait_for_binary(&folder)
}

fn wait_for_binary(folder: &Path) -> Vec<u8> {
    let start = Instant::now();
    loop {
        if let Ok(binary) = std::fs::read(folder.join("binary")) {
            return binary;
        }
        if let Ok(errors) = std::fs::read_to_string(folder.join("errors")) {
            panic!("{}: {errors}", folder.display());
        }
        assert!(start.elapsed() < PATIENCE, "{} has no binary", folder.display());
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run `make test-windows`"))
}
