//! Gen's ladder, and the form that its code takes in the cache and in a program binary: a zebin.

use cruller_abi::{CompileError, KernelInfo, Level, Rung};
use cruller_gen::Kernel;
use cruller_gen::dispatch::LoadedKernel;
use cruller_tiers::Tier;
use serde_bytes::ByteBuf;

use crate::device::tiered::{Backend, encode};

/// The hardware and the simulator run the same code, so they share their cache entries.
pub struct GenBackend {
    simd: Option<u32>,
    identity: Vec<u8>,
}

impl GenBackend {
    pub fn new(simd: Option<u32>) -> Self {
        Self { simd, identity: encode(&("gen12lp", simd)) }
    }
}

impl Backend for GenBackend {
    type Artifact = ByteBuf;
    type Code = LoadedKernel;
    type Candidate = ();

    fn identity(&self) -> &[u8] {
        &self.identity
    }

    fn load(&self, _: &KernelInfo, _: Tier, zebin: ByteBuf) -> Result<LoadedKernel, CompileError> {
        let kernel = Kernel::from_zebin(&zebin).map_err(|error| CompileError::Invalid(error.to_string()))?;
        LoadedKernel::new(kernel).map_err(|error| CompileError::Transient(error.to_string()))
    }

    fn read_finished(&self, finished: &[u8]) -> Result<ByteBuf, CompileError> {
        Kernel::from_zebin(finished)
            .map(|_| ByteBuf::from(finished))
            .map_err(|error| CompileError::Invalid(error.to_string()))
    }

    fn ladder(&self, top: Level) -> Vec<Rung> {
        Rung::gen_ladder(self.simd, top)
    }
}
