//! Gen's ladder, and the form that its code takes in the cache and in a program binary: a zebin.

use cruller_abi::KernelInfo;
use cruller_gen::Kernel;
use cruller_gen::dispatch::LoadedKernel;
use cruller_tiers::Tier;
use serde_bytes::ByteBuf;

use crate::device::tiered::{Backend, encode};

/// The hardware and the simulator run the same code, so they share their cache entries.
pub struct GenBackend {
    #[cfg(feature = "compiler")]
    simd: Option<u32>,
    identity: Vec<u8>,
}

impl GenBackend {
    pub fn new(simd: Option<u32>) -> Self {
        Self {
            #[cfg(feature = "compiler")]
            simd,
            identity: encode(&("gen12lp", simd)),
        }
    }
}

impl Backend for GenBackend {
    type Artifact = ByteBuf;
    type Code = LoadedKernel;
    #[cfg(feature = "compiler")]
    type Rung = cruller_jit::intel::Rung;

    fn identity(&self) -> &[u8] {
        &self.identity
    }

    fn load(&self, _: &KernelInfo, _: Tier, zebin: ByteBuf) -> Result<LoadedKernel, String> {
        let kernel = Kernel::from_zebin(&zebin).map_err(|error| error.to_string())?;
        LoadedKernel::new(kernel).map_err(|error| error.to_string())
    }

    fn read_finished(&self, finished: &[u8]) -> Result<ByteBuf, String> {
        Kernel::from_zebin(finished).map(|_| ByteBuf::from(finished)).map_err(|error| error.to_string())
    }

    #[cfg(feature = "compiler")]
    fn semantics(&self) -> cruller_jit::Semantics {
        cruller_jit::intel::SEMANTICS
    }

    #[cfg(feature = "compiler")]
    fn rungs(&self, tier: Tier) -> Vec<Self::Rung> {
        use cruller_jit::Level;
        cruller_jit::intel::ladder(if tier == Tier::One { Level::O1 } else { Level::O2 }, self.simd)
    }

    #[cfg(feature = "compiler")]
    fn compile(
        &self,
        untouched: &cruller_jit::Untouched<'_>,
        kernel: &KernelInfo,
        rung: &Self::Rung,
        facts: &cruller_abi::Specialisation,
    ) -> Result<(cruller_abi::Specialisation, ByteBuf), String> {
        let (relied_on, code) = cruller_jit::intel::compile(untouched, rung, facts)?;
        tracing::info!(kernel = kernel.name, %rung, lanes = code.simd(), bytes = code.code().len(), scratch = code.scratch(), "compiled");
        Ok((relied_on, code.to_zebin().into()))
    }
}
