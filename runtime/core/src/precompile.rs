//! Makes a program binary in a Cargo build script, for a game that ships no compiler.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::error::ensure;
use crate::settings::{CpuLevel, DeviceChoice};
use crate::{DeviceKind, Error, ErrorKind, Module, Platform, Result, Settings, fat_binary};

/// The binaries that this build script has made.
static WRITTEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// The bytes of the program binary that the build script has made under this name, with [`Precompile`].
///
/// The name is that of the source without its folder and its extension: `include_binary!("wave")` for
/// `kernels/wave.cl`.
#[macro_export]
macro_rules! include_binary {
    ($name:literal) => {
        ::core::include_bytes!(::core::concat!(::core::env!("OUT_DIR"), "/", $name, ".cruller"))
    };
}

/// Compiles a file of OpenCL C or SPIR-V to finished code, from a `build.rs`. [`include_binary!`] embeds the result.
///
/// The CPU's code is for the system that Cargo builds for. No `OCL_*` variable has a say, so every machine makes the
/// same binary.
///
/// ```
/// use cruller::settings::CpuLevel;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let (source, out_dir) = (folder.path().join("fill.cl"), folder.path());
/// # std::fs::write(&source, "kernel void fill(global int *p) { *p = VALUE; }").unwrap();
/// cruller::Precompile::new(source)
///     .options("-DVALUE=3")
///     .cpu_levels([CpuLevel::V1, CpuLevel::V3])
/// #   .out_dir(out_dir)
///     .compile();
/// # let binary = std::fs::read(out_dir.join("fill.cruller")).unwrap();
/// # cruller::Context::open(cruller::Settings::default())?.load(&binary)?.kernel("fill")?;
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is made until `compile` is called"]
pub struct Precompile {
    file: PathBuf,
    name: Option<String>,
    options: Vec<u8>,
    cpu_levels: Vec<CpuLevel>,
    devices: Vec<DeviceKind>,
    is_checked: bool,
    is_lockstep: bool,
    out_dir: Option<PathBuf>,
}

impl Precompile {
    /// A relative path starts from the folder of the package. Headers are found beside the file.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self {
            file: file.into(),
            name: None,
            options: Vec::new(),
            cpu_levels: Vec::new(),
            devices: vec![DeviceKind::Cpu],
            is_checked: false,
            is_lockstep: false,
            out_dir: None,
        }
    }

    /// Sets the options, which are those of `clBuildProgram`.
    pub fn options(self, options: impl Into<Vec<u8>>) -> Self {
        Self { options: options.into(), ..self }
    }

    /// Sets the levels that the CPU gets code for. Those of another architecture than Cargo's target are passed over.
    /// If none is left, it gets `V1`, `V3` and `V4`, or `Armv8` and `Armv8_2`, which serve every processor.
    pub fn cpu_levels(self, levels: impl IntoIterator<Item = CpuLevel>) -> Self {
        Self { cpu_levels: levels.into_iter().collect(), ..self }
    }

    /// Sets the devices that get code. The default is the CPU alone. The machine that builds needs no GPU.
    pub fn devices(self, devices: impl IntoIterator<Item = DeviceKind>) -> Self {
        Self { devices: devices.into_iter().collect(), ..self }
    }

    /// Makes checked kernels, which a host needs if it sets [`Settings::check`] and has no compiler.
    pub fn check(self, is_checked: bool) -> Self {
        Self { is_checked, ..self }
    }

    /// Makes the CPU's code for a host that sets [`Settings::lockstep`].
    pub fn lockstep(self, is_lockstep: bool) -> Self {
        Self { is_lockstep, ..self }
    }

    /// Sets what [`include_binary!`] calls the binary, as when one file is built with several options.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Writes `NAME.cruller` to this folder, and not to Cargo's `OUT_DIR`.
    pub fn out_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { out_dir: Some(folder.into()), ..self }
    }

    /// Writes the binary, and has Cargo run the script again when the file or one of its headers changes. Cargo is
    /// given the warnings and the errors, and fails the build after the script if there is an error.
    pub fn compile(self) {
        if let Err(error) = self.write() {
            tell_cargo("error", &error.to_string());
        }
    }

    fn write(&self) -> Result<()> {
        let output = self.output()?;
        let build = |settings| {
            let platform = Platform::new(settings);
            let lacking =
                || refusal("the build dependency `cruller` lacks the feature for one of the devices");
            platform.devices().first().ok_or_else(lacking)?.build_file(&self.file, &self.options)
        };
        let mut modules = self.targets()?.into_iter().map(build).collect::<Result<Vec<_>>>()?;
        let mut targets = BTreeSet::new();
        modules.retain(|module| targets.insert(module.device().target()));

        // Most targets give the same warnings, which are shown once.
        for log in BTreeSet::from_iter(modules.iter().map(Module::log)) {
            tell_cargo("warning", log);
        }
        for path in self.watched(&modules, &output) {
            // Cargo reads a line of UTF-8, so a file of any other name is watched through a folder above it.
            let text = path.ancestors().filter_map(Path::to_str).find(|text| !text.contains(['\n', '\r']));
            tell_cargo("rerun-if-changed", text.filter(|text| !text.is_empty()).unwrap_or("."));
        }
        std::fs::write(&output, fat_binary(&modules)?)
            .map_err(|error| refusal(format!("cannot write {}: {error}", output.display())))
    }

    fn output(&self) -> Result<PathBuf> {
        let folder = self.out_dir.clone().or_else(|| std::env::var_os("OUT_DIR").map(PathBuf::from));
        let folder = folder.ok_or_else(|| refusal("OUT_DIR is not set, so this is no build script"))?;
        let stem = self.file.file_stem().unwrap_or_default().to_string_lossy();
        let name = self.name.as_deref().unwrap_or(&stem);
        ensure!(
            !name.contains(std::path::is_separator),
            Value,
            "the binary's name, {name:?}, has a folder in it"
        );
        let output = folder.join(format!("{name}.cruller"));
        let is_new = WRITTEN.lock().insert(output.clone());
        ensure!(is_new, Value, "two binaries are called {name:?}; give one of them another `name`");
        Ok(output)
    }

    /// For each target, the settings of a platform that makes its code.
    fn targets(&self) -> Result<Vec<Settings>> {
        let mut targets = Vec::new();
        let common = Settings::default().cache_size(0).check(self.is_checked).lockstep(self.is_lockstep);
        let on = |device| common.clone().devices([device]);
        for device in &self.devices {
            match device {
                DeviceKind::Cpu => {
                    let each = common.for_target(&cargo_target_system(), &self.cpu_levels);
                    targets.extend(each.map_err(|error| refusal(error.to_string()))?);
                }
                DeviceKind::Nvidia => targets.push(on(DeviceChoice::NvidiaPtx)),
                DeviceKind::Gen => targets.push(on(DeviceChoice::GenSimulator)),
            }
        }
        Ok(targets)
    }

    /// The files that were read, and the folders in which a new header would take the place of one of those.
    fn watched(&self, modules: &[Module], output: &Path) -> BTreeSet<PathBuf> {
        let mut watched = BTreeSet::from([self.file.clone()]);
        // Cargo counts a folder as changed if anything in it is, so watching one that holds the package or the output
        // would run the script in every build. So would watching a missing file, whose folder is watched in its place.
        let busy = [Path::new("."), output.parent().unwrap_or(output)].map(Path::canonicalize);
        let is_busy = |folder: &Path| busy.iter().flatten().any(|busy| busy.starts_with(folder));
        for tried in modules.iter().flat_map(|module| &module.unit().dependencies) {
            let found =
                tried.path.ancestors().take(2).find_map(|path| Some((path, path.canonicalize().ok()?)));
            watched.extend(found.filter(|(_, real)| !is_busy(real)).map(|(path, _)| path.into()));
        }
        watched
    }
}

fn cargo_target_system() -> String {
    use std::env::consts::{ARCH, OS};
    let parts = [("CARGO_CFG_TARGET_ARCH", ARCH), ("CARGO_CFG_TARGET_OS", OS)];
    parts.map(|(variable, own)| std::env::var(variable).unwrap_or(own.into())).join("-")
}

fn refusal(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::Value, reason)
}

/// Each line has the instruction before it, so no text of the user's can be taken for another.
fn tell_cargo(instruction: &str, text: &str) {
    text.lines().for_each(|line| println!("cargo::{instruction}={line}"));
}
