//! What takes the place of `installed` and `session` in a build that has no compiler.

use std::path::PathBuf;

use cruller_abi::{CompileError, Request};
use cruller_tiers::Urgency;

use super::CompilerClient;
use crate::NO_COMPILER;

pub(crate) struct Installed {
    pub label: String,
}

impl Installed {
    pub fn find(_named: Option<PathBuf>) -> Result<&'static Self, String> {
        Err(NO_COMPILER.into())
    }
}

pub(crate) struct Session<'a>(&'a CompilerClient);

impl<'a> Session<'a> {
    pub(super) fn new(
        compiler: &'a CompilerClient,
        _urgency: Urgency,
        _wanted: &'a dyn Fn() -> bool,
    ) -> Self {
        Self(compiler)
    }

    pub fn ask<T>(&mut self, _request: &Request<'_>) -> Result<T, CompileError> {
        Err(CompileError::NoCompiler(NO_COMPILER.into()))
    }
}
