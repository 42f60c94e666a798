//! The compiler's interface. Requests and answers are plain data, so that they can pass between processes.

use cruller_abi::{CompileError, Dumps, Note, Request, Rung};
use inkwell::module::Module;
use serde::Serialize;

use crate::ir::{LlvmSession, ModuleExt};
use crate::kernel::{Meaning, Untouched, untouched_module};
use crate::passes::{Caller, Observer};
use crate::{cpu, program};

/// Whoever asked for a compile.
pub trait Client {
    /// A compile gives up between two passes once this is false.
    fn is_wanted(&self) -> bool;
    fn note(&self, note: Note);
}

/// Answers requests one after another, typically the rungs of one ladder. It needs a thread with [`crate::STACK_SIZE`].
pub struct Compiler<'c> {
    session: &'c LlvmSession,
    /// The untouched module that was last made or given, as bitcode and parsed. Each rung gets a clone of it.
    untouched: Option<(Vec<u8>, Module<'c>)>,
}

impl<'c> Compiler<'c> {
    pub fn new(session: &'c LlvmSession) -> Self {
        Self { session, untouched: None }
    }

    /// Gives the answer, encoded as the type that its [`Request`] names.
    pub fn answer(
        &mut self,
        request: &Request<'_>,
        dumps: Dumps,
        client: &dyn Client,
    ) -> Result<Vec<u8>, CompileError> {
        let answer = self.answer_for(request, &Caller { dumps, client });
        answer.map_err(|error| if client.is_wanted() { error } else { CompileError::Abandoned })
    }

    pub(crate) fn answer_for(
        &mut self,
        request: &Request<'_>,
        observer: &dyn Observer,
    ) -> Result<Vec<u8>, CompileError> {
        let session = self.session;
        match request {
            Request::Compile(source) => encode(program::compile(session, source, observer)?),
            Request::CompileSpirv(input) => encode(program::compile_spirv(session, input, observer)?),
            Request::LinkLibrary(units) => encode(program::link_library(session, units, observer)?),
            Request::Build { from, mode } => encode(program::build(session, from, *mode, observer)?),
            &Request::Isolate { ref program, ref kernel, fast_math, semantics, device, is_stepped } => {
                let meaning = Meaning { fast_math, semantics, device };
                let module = untouched_module(session, program, kernel, meaning, is_stepped, observer)?;
                let (bitcode, _) = self.untouched.insert((module.bitcode(), module));
                encode(serde_bytes::Bytes::new(bitcode))
            }
            Request::Generate { untouched, kernel, rung, facts } => {
                let untouched = &Untouched { session, module: self.parsed(untouched, observer)?, observer };
                match *rung {
                    Rung::Cpu(ref target, level) => {
                        encode(cpu::compile(untouched, kernel, target, level, facts)?)
                    }
                    #[cfg(feature = "nvidia")]
                    Rung::Nvidia(target, level) => {
                        encode(crate::nvidia::compile(untouched, kernel, target, level, facts)?)
                    }
                    #[cfg(feature = "gen")]
                    Rung::Gen { level, simd, may_spill } => encode(crate::intel::compile(
                        untouched,
                        kernel,
                        level,
                        cruller_gen::Mode { simd, may_spill },
                        facts,
                    )?),
                    #[cfg(not(all(feature = "gen", feature = "nvidia")))]
                    _ => Err(CompileError::NoCompiler(
                        "the compiler was built without this device's back end".into(),
                    )),
                }
            }
        }
    }

    fn parsed(&mut self, bitcode: &[u8], observer: &dyn Observer) -> Result<&Module<'c>, String> {
        let parsed = match self.untouched.take().filter(|(known, _)| known == bitcode) {
            Some(known) => known,
            None => (bitcode.into(), observer.phase("read_bitcode", || self.session.parse(bitcode))?),
        };
        Ok(&self.untouched.insert(parsed).1)
    }
}

fn encode(answer: impl Serialize) -> Result<Vec<u8>, CompileError> {
    postcard::to_stdvec(&answer).map_err(|error| CompileError::Internal(error.to_string()))
}
