//! What stands in for `compiler.rs` in a build that links no LLVM.

use cruller_abi::printf::Table;
use cruller_abi::{BuildOptions, Executable, Unit};

use super::Source;
use crate::{Device, Error, ErrorKind, Result};

fn refuse<T>() -> Result<T> {
    let reason = "this build of Cruller has no compiler: load a program binary that `cruller build` has made";
    Err(Error::new(ErrorKind::NoCompiler, reason))
}

pub(super) fn build(_: &Device, _: &Source, _: &BuildOptions, _: bool) -> Result<Executable> {
    refuse()
}

pub(super) fn compile(_: &Device, _: &Source, _: &BuildOptions) -> Result<Unit> {
    refuse()
}

pub(super) fn link(_: &Device, _: &[&Unit], _: bool) -> Result<Executable> {
    refuse()
}

pub(super) fn rebuild(_: &Device, _: &[u8], _: &Table, _: bool) -> Result<Executable> {
    refuse()
}

pub(super) fn link_library(_: &Device, _: &[&Unit]) -> Result<Unit> {
    refuse()
}
