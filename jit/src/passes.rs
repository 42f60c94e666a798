//! Runs the passes of a compile, and gives each its span, its dump and its verification.
//!
//! A pipeline is a list of [`pass!`] lines. The name on a line is the pass's span in a trace, its heading in a
//! dump, and what a filetest calls it.

use cruller_abi::{Dumps, Note};
use inkwell::module::Module;

use crate::Client;
use crate::ir::{Function, LlvmSession, ModuleExt};

/// Runs an expression as a pass. It may use `?`.
macro_rules! pass {
    ($runner:expr, $name:literal, $work:expr) => {
        $runner.run($name, || Ok($work))?
    };
}
pub(crate) use pass;

/// The name under which a back end shows its assembly.
pub const ASSEMBLY: &str = "assembly";

/// Whoever asked for a compile: the runtime, or a filetest.
pub trait Observer: Client {
    fn dumps(&self) -> Dumps;
    /// Whether to leave out a pass or a workaround, which shows what difference it makes.
    fn skips(&self, name: &str) -> bool;
    /// Offers the IR after a pass, or the [`ASSEMBLY`]. `text` is slow, so it is called only if it is needed.
    fn offer(&self, name: &str, text: &dyn Fn() -> String);
}

impl dyn Observer + '_ {
    /// Runs `work` in a span of this name.
    pub fn phase<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        self.note(Note::PhaseStarts(name.into()));
        let outcome = work();
        self.note(Note::PhaseEnds);
        outcome
    }

    pub fn dump_if(&self, is_asked_for: bool, text: impl FnOnce() -> String) {
        if is_asked_for {
            self.note(Note::Dump(text()));
        }
    }
}

/// The observer of a compile that the runtime has asked for. It skips no pass, and sends dumps to the client.
pub struct Caller<'a> {
    pub dumps: Dumps,
    pub client: &'a dyn Client,
}

impl Client for Caller<'_> {
    fn is_wanted(&self) -> bool {
        self.client.is_wanted()
    }

    fn note(&self, note: Note) {
        self.client.note(note);
    }
}

impl Observer for Caller<'_> {
    fn dumps(&self) -> Dumps {
        self.dumps
    }

    fn skips(&self, _: &str) -> bool {
        false
    }

    fn offer(&self, name: &str, text: &dyn Fn() -> String) {
        let observer: &dyn Observer = self;
        match name {
            ASSEMBLY => observer.dump_if(self.dumps.asm, || text() + "\n"),
            "link_builtins" if self.dumps.llvm_after_link => self.note(Note::Dump(text())),
            _ => observer.dump_if(self.dumps.llvm_after_passes, || format!("; After {name}\n{}", text())),
        }
    }
}

/// Runs passes on one module.
pub struct Runner<'a, 'c> {
    pub session: &'c LlvmSession,
    pub module: Module<'c>,
    pub observer: &'a dyn Observer,
}

impl<'c> Runner<'_, 'c> {
    /// Does `work` on the kernel, and on each function that stays a call.
    pub fn for_each(&self, work: impl FnMut(Function<'c>)) {
        self.module.definitions().into_iter().for_each(work);
    }

    /// Passes on any error that LLVM reports during `work`. A pass that is skipped gives the default.
    pub fn run<T: Default>(&self, name: &str, work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
        if !self.observer.is_wanted() {
            return Err("the code is no longer wanted".into());
        }
        let outcome =
            if self.observer.skips(name) { Ok(T::default()) } else { self.observer.phase(name, work) };
        let result = self.session.check().and(outcome)?;
        self.observer.offer(name, &|| self.module.to_string());
        if self.observer.dumps().verify {
            self.verify(name)?;
        }
        Ok(result)
    }

    /// Turns invalid IR into a failed rung, where LLVM's later passes might crash on it.
    pub fn verify(&self, after: &str) -> Result<(), String> {
        self.module.verify().map_err(|error| format!("invalid IR after {after}: {}", error.to_string_lossy()))
    }
}
