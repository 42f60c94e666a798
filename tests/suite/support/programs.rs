//! Gives a test its program, also where there is no compiler.

use cruller::{Context, Program, Result, Source};

pub trait Programs {
    /// As [`Context::build`], for a test that is about the program and not about its build.
    fn program(&self, source: impl Into<Source>) -> Result<Program>;
}

#[cfg(not(windows))]
impl Programs for Context {
    fn program(&self, source: impl Into<Source>) -> Result<Program> {
        self.build(source)
    }
}

#[cfg(windows)]
impl Programs for Context {
    fn program(&self, source: impl Into<Source>) -> Result<Program> {
        self.load(&crate::windows::binaries::made_on_linux(&source.into(), self.platform().settings()))
    }
}
