//! Drives the compiler within the test's own process, for tests that look at a back end's code.

use std::borrow::Cow;

use cruller_abi::{
    BuildInput, BuildMode, BuildOptions, CompileError, Compiled, DeviceKind, Dumps, Executable, Note,
    Request, Rung, Source, Specialisation, borrow,
};
use cruller_jit::{Client, Compiler, LlvmSession, STACK_SIZE};
use serde::de::DeserializeOwned;

use super::Case;

struct Silent;

impl Client for Silent {
    fn is_wanted(&self) -> bool {
        true
    }

    fn note(&self, _: Note) {}
}

fn ask<T: DeserializeOwned>(request: &Request<'_>) -> Result<T, CompileError> {
    let answer = || Compiler::new(&LlvmSession::new()).answer(request, Dumps::default(), &Silent);
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
    let answer = std::thread::scope(|scope| thread.spawn_scoped(scope, answer).unwrap().join().unwrap())?;
    Ok(postcard::from_bytes(&answer).unwrap())
}

impl Case {
    /// `Code` is what the rung's device gives.
    pub fn generate<Code: DeserializeOwned>(
        &self,
        device: DeviceKind,
        rung: &Rung,
        facts: &Specialisation,
    ) -> Result<Code, CompileError> {
        let options = Cow::Owned(BuildOptions::parse(Self::options(&self.source).as_bytes()).unwrap());
        let from = BuildInput::Source(Source { options, ..Source::plain(self.source.as_bytes(), device) });
        let program: Executable = ask(&Request::Build { from, mode: BuildMode::plain(device) })?;
        let untouched: Vec<u8> = ask(&Request::isolate(&program, 0, rung, false))?;
        let kernel = Cow::Borrowed(&program.kernels[0]);
        let facts = Cow::Borrowed(facts);
        ask(&Request::Generate { untouched: borrow(&untouched), kernel, rung: rung.clone(), facts })
            .map(|compiled: Compiled<Code>| compiled.code)
    }
}
