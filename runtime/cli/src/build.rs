//! `cruller build`. Its report is what the back ends trace as they compile, so it needs no API of its own.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use cruller::{DeviceKind, Platform, Settings, Source};
use tracing::field::Field;
use tracing_subscriber::layer::{Layer, SubscriberExt};

#[derive(clap::Args)]
pub struct Options {
    /// The OpenCL C source. Headers beside it are found
    file: PathBuf,
    /// Where to write the program binary
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The options of clBuildProgram, such as "-DTILE=16 -cl-std=CL3.0"
    #[arg(long, allow_hyphen_values = true, default_value = "")]
    options: OsString,
    /// cpu, nvidia, gen, or without that GPU nvidia-ptx or gen-sim [default: the first of OCL_DEVICES]
    #[arg(long)]
    device: Option<String>,
    /// x86-64, x86-64-v2, x86-64-v3 or x86-64-v4 [default: this machine's]
    #[arg(long, value_name = "LEVEL")]
    cpu_level: Option<String>,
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

pub fn run(options: &Options) -> Result<ExitCode> {
    let file = &options.file;
    let text = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let platform = Platform::new(settings(options)?);
    let device = platform
        .devices()
        .first()
        .context("this machine has no such device; --device nvidia-ptx and gen-sim need no GPU")?;
    match (options.emit, device.info().kind) {
        (Some(Emit::Gen), kind) => {
            ensure!(kind == DeviceKind::Gen, "--emit gen needs --device gen or gen-sim")
        }
        (Some(Emit::Ptx), kind) => {
            ensure!(kind == DeviceKind::Nvidia, "--emit ptx needs --device nvidia or nvidia-ptx")
        }
        _ => {}
    }

    let report = Report::default();
    let source = Source::new(text).options([options.options.as_bytes(), &include_option(file)].concat());
    let built =
        tracing::subscriber::with_default(tracing_subscriber::registry().with(report.clone()), || {
            let module = device.build(&source)?;
            eprint!("{}", module.log());
            with_stderr_on_stdout(options.emit.is_some(), || module.binary().map(<[u8]>::to_vec))
        });
    let binary = built.with_context(|| format!("{} does not build", file.display()))?;
    let report = report.0.lock().expect("nothing panics under the lock");
    if options.emit.is_some() {
        eprint!("{report}")
    } else {
        print!("{report}")
    }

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

fn settings(options: &Options) -> Result<Settings> {
    // Only a real compile reports, so the disk cache is left out.
    let mut settings = Settings::from_env().cache_size(0);
    let implied = match options.emit {
        Some(Emit::Gen) => Some("gen-sim"),
        Some(Emit::Ptx) => Some("nvidia-ptx"),
        _ => None,
    };
    if let Some(device) = options.device.as_deref().or(implied) {
        settings.set("OCL_DEVICES", device).context("--device")?;
    }
    if let Some(level) = &options.cpu_level {
        settings.set("OCL_CPU_LEVEL", level).context("--cpu-level")?;
    }
    Ok(match options.emit {
        None => settings,
        Some(Emit::Llvm) => settings.output_llvm_after_gen(true),
        Some(Emit::Gen) => settings.output_gen_ir(true),
        Some(Emit::Asm | Emit::Ptx) => settings.output_asm(true),
    })
}

/// ` -I "FOLDER/"`. The final slash keeps a backslash in the name from escaping the quote.
fn include_option(file: &Path) -> Vec<u8> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let quoted =
        folder.as_os_str().as_bytes().split(|&byte| byte == b'"').collect::<Vec<_>>().join(&b"\\\""[..]);
    [b" -I \"", &quoted[..], b"/\""].concat()
}

/// The compiler's dumps go to stderr, but what `--emit` asks for is this command's output.
fn with_stderr_on_stdout<T>(wanted: bool, work: impl FnOnce() -> T) -> T {
    let Some(stderr) = wanted.then(|| std::io::stderr().as_fd().try_clone_to_owned().ok()).flatten() else {
        return work();
    };
    // SAFETY: both descriptors are open, and stderr stays so.
    let point_stderr_at = |descriptor| unsafe { libc::dup2(descriptor, libc::STDERR_FILENO) };
    point_stderr_at(libc::STDOUT_FILENO);
    let result = work();
    point_stderr_at(stderr.as_raw_fd());
    result
}

/// By rename, so that an engine that watches the file never reads half of it.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    if path.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
        return Ok(std::fs::write(path, bytes)?);
    }
    let mut incoming = crate::recording::file_beside(path)?;
    incoming.write_all(bytes)?;
    incoming.persist(path)?;
    Ok(())
}

/// A line for each compile that succeeded, and for each that failed.
#[derive(Clone, Default)]
struct Report(Arc<Mutex<String>>);

impl<S: tracing::Subscriber> Layer<S> for Report {
    fn on_event(&self, event: &tracing::Event, _: tracing_subscriber::layer::Context<S>) {
        let (mut message, mut kernel, mut figures) = (String::new(), String::new(), Vec::new());
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| match field.name() {
            "message" => message = format!("{value:?}"),
            "kernel" => kernel = format!("{value:?}").replace('"', ""),
            "rung" => figures.push(format!("{value:?}")),
            name => figures.push(format!("{name} {value:?}")),
        });
        let subject = match message.as_str() {
            "compiled" => kernel,
            _ if *event.metadata().level() <= tracing::Level::WARN => message,
            _ => return,
        };
        writeln!(self.0.lock().expect("nothing panics under the lock"), "{subject}: {}", figures.join(", "))
            .ok();
    }
}
