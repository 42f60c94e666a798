//! The `cruller` command. It is an ordinary host of the `cruller` crate, and reads the same `OCL_*` variables.

mod build;
mod inspect;
mod recording;

use std::process::ExitCode;

use clap::Parser;

/// A tiered OpenCL runtime for game and media engines.
#[derive(Parser)]
#[command(name = "cruller", version)]
enum Command {
    /// List the devices
    Devices,
    /// Build an OpenCL C file into a program binary, and report on each kernel's code
    Build(build::BuildArgs),
    /// Run a program, and note which kernels it launches and how
    Record(recording::RecordArgs),
    /// Compile the kernels of a recording into this machine's cache
    Warm(recording::WarmArgs),
    /// Show the disk cache, or empty it
    Cache {
        /// Remove every entry
        #[arg(long)]
        clear: bool,
    },
    /// List the OCL_* variables, with the values that they have now
    Settings,
}

fn main() -> ExitCode {
    // SAFETY: no other thread exists yet. With this, `cruller settings | head` ends quietly.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let outcome = match Command::parse() {
        Command::Devices => inspect::devices(),
        Command::Build(options) => build::run(&options),
        Command::Record(options) => recording::record(&options),
        Command::Warm(options) => recording::warm(&options),
        Command::Cache { clear } => inspect::cache(clear),
        Command::Settings => inspect::settings(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("cruller: {}", format!("{error:#}").trim_end());
        ExitCode::FAILURE
    })
}
