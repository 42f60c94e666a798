//! `cruller record` and `cruller warm`. The runtime itself writes the recording, when `OCL_RECORD` is set.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, ensure};
use cruller::settings::TierPolicy;
use cruller::{Platform, RecordedKernel, Recording, Settings};
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use tempfile::NamedTempFile;

#[derive(clap::Args)]
pub struct RecordArgs {
    /// Where to write the recording. If there is one already, this run is added to it
    #[arg(short, long, value_name = "FILE", default_value = "cruller.recording")]
    output: PathBuf,
    /// The program to run, and its arguments
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct WarmArgs {
    /// A file from `cruller record`. Headers are looked for from the working directory, as in the recorded run
    file: PathBuf,
}

/// A temporary file that can be renamed to `path`, with the permissions of an ordinary new one.
pub fn file_beside(path: &Path) -> Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("it is not a file's name")?;
    Ok(tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(0o666)).tempfile_in(folder)?)
}

fn read(path: &Path) -> Result<Recording> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Recording::parse(&bytes).with_context(|| path.display().to_string())
}

pub fn record(options: &RecordArgs) -> Result<ExitCode> {
    let output = std::path::absolute(&options.output)?;
    let shown = options.output.display();
    // The file is checked first, so that nobody plays a long session only to find that it cannot be recorded.
    if output.exists() {
        read(&options.output)?;
    } else {
        file_beside(&output).with_context(|| format!("cannot write {shown}"))?;
    }
    let (program, args) = options.command.split_first().expect("clap requires a command");
    let status = run_to_its_end(Command::new(program).args(args).env("OCL_RECORD", &output));
    let status = status.with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(output.exists(), "{} did not use Cruller, so there is no recording", program.display());
    eprintln!("cruller: kernels in {shown}: {}", read(&options.output)?.kernels.len());
    Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}

/// Ctrl-C is how many games are left. It should end the game, and not this command.
fn run_to_its_end(command: &mut Command) -> std::io::Result<ExitStatus> {
    // SAFETY: no handler is installed, and `signal` is safe between `fork` and `exec`.
    unsafe {
        let before = libc::signal(libc::SIGINT, libc::SIG_IGN);
        command.pre_exec(move || {
            libc::signal(libc::SIGINT, before);
            Ok(())
        });
    }
    command.status()
}

pub fn warm(options: &WarmArgs) -> Result<ExitCode> {
    let kernels = read(&options.file)?.kernels;
    let platform = Platform::new(Settings::from_env().tier(TierPolicy::Auto));
    platform.cache().usage().context("there is no disk cache to warm")?;
    platform.cache().start_audit();
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}").expect("the template is valid");
    let progress = ProgressBar::new(kernels.len() as u64).with_style(style);
    let warm_and_show = |kernel: &RecordedKernel| {
        progress.set_message(kernel.name.clone());
        let outcome = warm_kernel(&platform, kernel).inspect_err(|error| {
            progress.suspend(|| eprintln!("cruller: {}: {}", kernel.name, error.to_string().trim_end()));
        });
        progress.inc(1);
        outcome.ok()
    };
    let outcomes: Vec<_> = kernels.par_iter().with_max_len(1).map(warm_and_show).collect();
    progress.finish_and_clear();

    let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count();
    let total = kernels.len();
    let warmed = count(Some(true));
    let failed = count(None);
    if warmed > 0 {
        require_all_on_disk(&platform)?;
    }
    println!("{warmed} of {total} kernels are in the cache at tier 2");
    if total > warmed + failed {
        println!("{} ran on a kind of device that this machine does not offer", total - warmed - failed);
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn require_all_on_disk(platform: &Platform) -> Result<()> {
    let audit = platform.cache().audit();
    ensure!(audit.used.entries > 0, "nothing was cached, since an OCL_OUTPUT_* setting bypasses the cache");
    let needed = audit.used.bytes;
    let limit = platform.settings().cache_size.0;
    // A full cache evicts down to three quarters of its limit, so only that much is sure to stay.
    let cause = if needed > limit - limit / 4 {
        format!(
            "it is too small. They take {needed} bytes, so raise OCL_CACHE_SIZE from {limit} to {} or more",
            2 * needed
        )
    } else {
        "its disk is full or read-only, or other programs have filled it".into()
    };
    ensure!(
        audit.lost == 0,
        "the cache has not kept {} of the kernels' {} entries: {cause}",
        audit.lost,
        audit.used.entries
    );
    Ok(())
}

/// Warms the kernel on each device of its kind, and returns whether there is any.
fn warm_kernel(platform: &Platform, kernel: &RecordedKernel) -> cruller::Result<bool> {
    let mut has_device = false;
    for device in platform.devices().iter().filter(|device| device.info().kind == kernel.device) {
        kernel.warm(device)?;
        has_device = true;
    }
    Ok(has_device)
}
