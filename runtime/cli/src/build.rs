//! `cruller build`.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use cruller::settings::CpuLevel;
use cruller::{CompileEvent, Device, DeviceKind, Module, Platform, Settings};

#[derive(clap::Args)]
pub struct BuildArgs {
    /// OpenCL C, with any headers beside it, or a SPIR-V module
    file: PathBuf,
    /// Where to write the program binary
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The options of clBuildProgram, such as "-DTILE=16 -cl-std=CL3.0"
    #[arg(long, allow_hyphen_values = true, default_value = "")]
    options: OsString,
    /// cpu, nvidia, gen, or without that GPU nvidia-ptx or gen-sim; several, with commas, go in one file [default: the
    /// first of OCL_DEVICES]
    #[arg(long, value_delimiter = ',')]
    device: Vec<String>,
    /// x86_64-linux, x86_64-windows or aarch64-linux, alone or with a level as in x86_64-windows/x86-64-v3, or else
    /// nvidia/ptx or intel/gen12lp; several go in one file
    #[arg(long, value_delimiter = ',', conflicts_with = "device")]
    target: Vec<String>,
    /// x86-64, x86-64-v2, x86-64-v3, x86-64-v4, armv8-a or armv8.2-a; several, with commas, go in one file [default: this
    /// machine's, or for a --target those that serve all its processors]
    #[arg(long, value_name = "LEVEL", value_delimiter = ',')]
    cpu_level: Vec<String>,
    /// Print each kernel in this form; the report then goes to stderr
    #[arg(long, value_name = "FORM")]
    emit: Option<Emit>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// LLVM IR as it goes to code generation
    Llvm,
    /// The device's assembly
    Asm,
    /// Gen IR
    Gen,
    /// PTX
    Ptx,
}

pub fn run(options: &BuildArgs) -> Result<ExitCode> {
    let file = &options.file;
    let devices = devices(options)?;
    let mut modules: Vec<Module> = Vec::new();
    for (platform, device) in &devices {
        match (options.emit, device.kind()) {
            (Some(Emit::Gen), kind) => {
                ensure!(kind == DeviceKind::Gen, "--emit gen needs --device gen or gen-sim")
            }
            (Some(Emit::Ptx), kind) => {
                ensure!(kind == DeviceKind::Nvidia, "--emit ptx needs --device nvidia or nvidia-ptx")
            }
            _ => {}
        }
        let emits = options.emit.is_some();
        let prefix = if devices.len() > 1 { format!("{}: ", device.target()) } else { String::new() };
        platform.watch_compiles(move |event| show(&event, &prefix, emits));
        let built = device.build_file(file, options.options.as_bytes()).and_then(|module| {
            if modules.iter().all(|other| other.log() != module.log()) {
                eprint!("{}", module.log());
            }
            // This compiles every kernel, so it can fail too.
            module.binary()?;
            Ok(module)
        });
        modules.push(built.with_context(|| format!("{} does not build", file.display()))?);
    }
    let binary = match &modules[..] {
        [only] => only.binary()?.to_vec(),
        several => cruller::fat_binary(several)?,
    };

    if let Some(output) = &options.output {
        let is_source =
            output.canonicalize().is_ok_and(|output| file.canonicalize().is_ok_and(|file| file == output));
        if is_source {
            bail!("the binary would overwrite its source, {}", file.display());
        }
        replace(output, &binary).with_context(|| format!("cannot write {}", output.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// One device for each target, with a platform of its own.
fn devices(options: &BuildArgs) -> Result<Vec<(Platform, Device)>> {
    let each = if options.target.is_empty() { for_devices(options) } else { for_targets(options) };
    let mut devices: Vec<(Platform, Device)> = Vec::new();
    for settings in each? {
        let platform = Platform::new(settings);
        let device = platform.devices().first().cloned();
        let device =
            device.context("this machine has no such device; --device nvidia-ptx and gen-sim need no GPU")?;
        if devices.iter().all(|(_, other)| other.target() != device.target()) {
            devices.push((platform, device));
        }
    }
    Ok(devices)
}

fn for_targets(options: &BuildArgs) -> Result<Vec<Settings>> {
    let common = settings(options);
    let levels = cpu_levels(options)?;
    let mut each = Vec::new();
    for name in &options.target {
        each.extend(common.for_target(name, &levels).context("--target")?);
    }
    if let Some(unused) = levels.iter().find(|&&level| each.iter().all(|made| made.cpu_level != level)) {
        bail!(
            "--cpu-level {} is for none of the targets: each is another kind of machine, or names its own level",
            unused.name()
        );
    }
    Ok(each)
}

fn for_devices(options: &BuildArgs) -> Result<Vec<Settings>> {
    let implied = match options.emit {
        Some(Emit::Gen) => Some("gen-sim"),
        Some(Emit::Ptx) => Some("nvidia-ptx"),
        _ => None,
    };
    let common = settings(options);
    let levels = cpu_levels(options)?;
    for level in &levels {
        let is_own =
            common.for_target(&format!("{}/{}", common.cpu_system.name(), level.name()), &[]).is_ok();
        ensure!(is_own, "--cpu-level {} is of another architecture, so it needs a --target", level.name());
    }
    let levels = if levels.is_empty() { vec![common.cpu_level] } else { levels };
    let mut each = Vec::new();
    for device in each_or_default(&options.device) {
        let mut settings = common.clone();
        if let Some(device) = device.or(implied) {
            settings.set("OCL_DEVICES", device).context("--device")?;
        }
        each.extend(levels.iter().map(|&level| settings.clone().cpu_level(level)));
    }
    Ok(each)
}

fn cpu_levels(options: &BuildArgs) -> Result<Vec<CpuLevel>> {
    let mut settings = Settings::default();
    let parse =
        |name| settings.set("OCL_CPU_LEVEL", name).map(|()| settings.cpu_level).context("--cpu-level");
    options.cpu_level.iter().map(parse).collect()
}

fn each_or_default(given: &[String]) -> Vec<Option<&str>> {
    if given.is_empty() { vec![None] } else { given.iter().map(|each| Some(each.as_str())).collect() }
}

fn settings(options: &BuildArgs) -> Settings {
    // Code from the cache would come with no report, so the disk cache is left out.
    let mut settings = Settings::from_env().cache_size(0);
    settings.cpu_system = settings.cpu_system.named();
    match options.emit {
        None => settings,
        Some(Emit::Llvm) => settings.output_llvm_after_gen(true),
        Some(Emit::Gen) => settings.output_gen_ir(true),
        Some(Emit::Asm | Emit::Ptx) => settings.output_asm(true),
    }
}

/// With `--emit`, the dumps go to stdout and the report to stderr. Without it, they swap.
fn show(event: &CompileEvent<'_>, prefix: &str, emits: bool) {
    let (text, is_output) = match *event {
        CompileEvent::Dump(text) => (text.to_owned(), emits),
        CompileEvent::Compiled { kernel, rung, report } => {
            (format!("{prefix}{kernel}: {rung}, {report}\n"), !emits)
        }
        CompileEvent::RungFailed { rung, reason, .. } => {
            (format!("{prefix}rung failed: {rung}, reason \"{reason}\"\n"), !emits)
        }
        _ => return,
    };
    // A reader that has had enough, such as `head`, must not keep the binary from being written.
    let output: &mut dyn Write = if is_output { &mut std::io::stdout() } else { &mut std::io::stderr() };
    output.write_all(text.as_bytes()).ok();
}

/// Writes the file by a rename, so that an engine that watches the file never reads half of it.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    // A rename would replace a link or a device such as /dev/stdout, rather than write to it.
    if path.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
        return Ok(std::fs::write(path, bytes)?);
    }
    let mut incoming = crate::recording::file_beside(path)?;
    incoming.write_all(bytes)?;
    incoming.persist(path)?;
    Ok(())
}
