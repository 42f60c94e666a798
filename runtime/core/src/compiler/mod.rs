//! The compiler, which is another process. If it crashes, runs out of memory or never answers, the host gets an error.

#[cfg(not(has = "compiler"))]
mod absent;
#[cfg(has = "compiler")]
mod installed;
#[cfg(has = "compiler")]
mod session;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cruller_abi::{CompileError, Dumps, Report};
use cruller_tiers::Urgency;

#[cfg(not(has = "compiler"))]
pub(crate) use self::absent::{Installed, Session};
#[cfg(has = "compiler")]
pub(crate) use self::{installed::Installed, session::Session};
use crate::output;
use crate::settings::Settings;

/// What a platform's compiles tell a [watcher](crate::Platform::watch_compiles).
#[derive(Debug)]
#[non_exhaustive]
pub enum CompileEvent<'a> {
    /// A kernel has new code.
    Compiled {
        /// The kernel's name.
        kernel: &'a str,
        /// The way in which it was compiled, such as `O2 vectorised`.
        rung: &'a str,
        /// The figures of its code.
        report: Report,
    },
    /// One way to compile a kernel gave no code. The next is tried, if there is one.
    RungFailed {
        /// The kernel's name.
        kernel: &'a str,
        /// The way that failed.
        rung: &'a str,
        /// Why it did.
        reason: &'a CompileError,
    },
    /// Text that one of the `output_*` settings asks for.
    Dump(&'a str),
}

pub(crate) type Watcher = Box<dyn Fn(CompileEvent<'_>) + Send + Sync>;

/// A platform's way to the compiler.
pub(crate) struct CompilerClient {
    named: Option<PathBuf>,
    dumps: Dumps,
    deadline: Duration,
    has_been_asked: AtomicBool,
    pub watcher: OnceLock<Watcher>,
}

impl CompilerClient {
    /// Starts nothing.
    pub fn new(settings: &Settings) -> Self {
        Self {
            named: settings.compiler.as_deref().map(absolute),
            dumps: settings.dumps(),
            deadline: settings.compile_deadline,
            has_been_asked: AtomicBool::new(false),
            watcher: OnceLock::new(),
        }
    }

    /// What tells its code from that of every other compiler. `None` if there is no compiler.
    pub fn label(&self) -> Option<&str> {
        self.installed().ok().map(|installed| installed.label.as_str())
    }

    /// A missing compiler is looked for again each time, as an installer may not have finished.
    fn installed(&self) -> Result<&'static Installed, CompileError> {
        Installed::find(self.named.clone()).map_err(CompileError::NoCompiler)
    }

    /// For the requests of one compile. It is abandoned as soon as `wanted` says no.
    pub fn session<'a>(&'a self, urgency: Urgency, wanted: &'a dyn Fn() -> bool) -> Session<'a> {
        self.has_been_asked.store(true, Ordering::Relaxed);
        Session::new(self, urgency, wanted)
    }

    /// Whether anything has missed the cache yet.
    pub fn has_been_asked(&self) -> bool {
        self.has_been_asked.load(Ordering::Relaxed)
    }

    /// Passes an event to the trace and to the host's watcher.
    pub fn tell(&self, event: CompileEvent<'_>) {
        if let CompileEvent::Compiled { kernel, rung, report } = event {
            let Report {
                lanes,
                layout,
                gathers,
                scatters,
                stack,
                registers,
                spills,
                items_per_thread,
                bytes,
                scratch,
            } = report;
            let layout = layout.map(tracing::field::debug);
            tracing::info!(kernel, %rung, lanes, layout, gathers, scatters, stack, registers, spills, items_per_thread, bytes, scratch, "compiled");
        }
        match (self.watcher.get(), event) {
            (Some(watcher), event) => watcher(event),
            (None, CompileEvent::Dump(text)) => output::print(format_args!("{text}")),
            (None, _) => {}
        }
    }
}

/// The host may change its folder before the compiler is started.
fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_default()
}
