//! Runs the passes of a compile, and gives each its span, its dump and its verification.
//!
//! A pipeline is a list of [`pass!`] lines. The name on a line is the pass's span in a trace, its heading in a
//! dump, and what a filetest calls it.

use cruller_abi::Dumps;
use cruller_host::output;
use inkwell::module::Module;

use crate::ir::Session;
use crate::threads;

/// Runs an expression as a pass. It may use `?`.
macro_rules! pass {
    ($runner:expr, $name:literal, $work:expr) => {
        $runner.run($name, tracing::debug_span!($name), || Ok($work))?
    };
}
pub(crate) use pass;

/// The name under which a back end shows its assembly.
pub const ASSEMBLY: &str = "assembly";

/// Whoever asked for a compile: the runtime, or a filetest.
pub trait Observer {
    /// A compile gives up between two passes once this is false.
    fn is_wanted(&self) -> bool;
    fn verifies(&self) -> bool;
    /// Whether to leave out a pass or a workaround, which shows what difference it makes.
    fn skips(&self, name: &str) -> bool;
    /// Offers the IR after a pass, or the [`ASSEMBLY`]. `text` is slow, so it is called only if it is needed.
    fn offer(&self, name: &str, text: &dyn Fn() -> String);
}

/// The runtime's part in a compile.
pub struct Caller<'a> {
    pub dumps: Dumps,
    pub wanted: &'a (dyn Fn() -> bool + Sync),
}

impl Observer for Caller<'_> {
    fn is_wanted(&self) -> bool {
        !threads::is_exiting() && (self.wanted)()
    }

    fn verifies(&self) -> bool {
        self.dumps.verify
    }

    fn skips(&self, _: &str) -> bool {
        false
    }

    fn offer(&self, name: &str, text: &dyn Fn() -> String) {
        match name {
            ASSEMBLY if self.dumps.asm => output::print(format_args!("{}\n", text())),
            ASSEMBLY => {}
            _ if self.dumps.llvm_after_passes => output::print(format_args!("; After {name}\n{}", text())),
            "link_builtins" if self.dumps.llvm_after_link => output::print(format_args!("{}", text())),
            _ => {}
        }
    }
}

/// Runs passes on one module.
pub struct Runner<'a, 'c> {
    pub session: &'c Session,
    pub module: Module<'c>,
    pub observer: &'a dyn Observer,
}

impl Runner<'_, '_> {
    /// Passes on any error that LLVM reports during `work`. A pass that is skipped gives the default.
    pub fn run<T: Default>(
        &self,
        name: &str,
        span: tracing::Span,
        work: impl FnOnce() -> Result<T, String>,
    ) -> Result<T, String> {
        if !self.observer.is_wanted() {
            return Err("the code is no longer wanted".into());
        }
        let outcome = if self.observer.skips(name) { Ok(T::default()) } else { span.in_scope(work) };
        let result = self.session.check().and(outcome)?;
        self.observer.offer(name, &|| self.module.to_string());
        if self.observer.verifies() {
            self.verify(name)?;
        }
        Ok(result)
    }

    /// A fault of ours must be a step down the ladder, and not a crash in LLVM.
    pub fn verify(&self, after: &str) -> Result<(), String> {
        self.module
            .verify()
            .map_err(|error| format!("internal error after {after}: {}", error.to_string_lossy()))
    }
}
