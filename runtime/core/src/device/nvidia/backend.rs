//! The GPU's ladder, and its loaded code. The cache holds machine code.

use std::ptr::null_mut;
use std::sync::Arc;

use cruller_abi::KernelInfo;
use cruller_abi::nvidia::{Code, ENTRY_SYMBOL, Grid, Target};
use cruller_tiers::Tier;
use cudarc::driver::sys::{self, CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES};

use super::cuda;
use super::driver::{Gpu, trace_failure};
use super::ptx::PtxBackend;
use crate::device::DeviceError;
use crate::device::tiered::{Backend, encode};

pub struct NvidiaBackend {
    gpu: Arc<Gpu>,
    #[cfg_attr(not(feature = "compiler"), expect(dead_code))]
    target: Target,
    identity: Vec<u8>,
}

pub struct Loaded {
    gpu: Arc<Gpu>,
    module: sys::CUmodule,
    pub function: sys::CUfunction,
    pub grid: Grid,
    /// In bytes, with the padding between variables.
    pub static_shared_memory: u64,
}

// SAFETY: the driver lets any thread use a module and its functions.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: each launch holds its code until it has ended.
        trace_failure(self.gpu.enter(|| unsafe { cuda::cuModuleUnload(self.module) }));
    }
}

impl NvidiaBackend {
    pub fn new(gpu: Arc<Gpu>, target: Target) -> Result<Self, DeviceError> {
        let identity = encode(&("nvidia", target, gpu.name()?, gpu.driver_version()?));
        Ok(Self { gpu, target, identity })
    }
}

impl Backend for NvidiaBackend {
    type Artifact = Code;
    type Code = Loaded;
    #[cfg(feature = "compiler")]
    type Rung = cruller_jit::nvidia::Rung;

    fn identity(&self) -> &[u8] {
        &self.identity
    }

    fn load(&self, _: &KernelInfo, _: Tier, Code { mut image, grid }: Code) -> Result<Loaded, String> {
        let _span = tracing::debug_span!("load").entered();
        image.push(0);
        // SAFETY: the image is the driver's own output, or text that ends in a NUL. The outputs are valid.
        let loaded = self.gpu.enter(|| unsafe {
            let (mut module, mut shared) = (null_mut(), 0);
            cuda::cuModuleLoadData(&mut module, image.as_ptr().cast())?;
            let mut loaded =
                Loaded { gpu: self.gpu.clone(), module, function: null_mut(), grid, static_shared_memory: 0 };
            cuda::cuModuleGetFunction(&mut loaded.function, module, ENTRY_SYMBOL.as_ptr())?;
            cuda::cuFuncGetAttribute(&mut shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, loaded.function)?;
            loaded.static_shared_memory = shared as u64;
            Ok(loaded)
        });
        loaded.map_err(|error| error.to_string())
    }

    fn read_finished(&self, finished: &[u8]) -> Result<Code, String> {
        PtxBackend.read_finished(finished)
    }

    #[cfg(feature = "compiler")]
    fn semantics(&self) -> cruller_jit::Semantics {
        PtxBackend.semantics()
    }

    #[cfg(feature = "compiler")]
    fn rungs(&self, tier: Tier) -> Vec<Self::Rung> {
        PtxBackend.rungs(tier)
    }

    /// The PTX names its group size, so the driver spills before it would outgrow the group.
    #[cfg(feature = "compiler")]
    fn compile(
        &self,
        untouched: &cruller_jit::Untouched<'_>,
        kernel: &KernelInfo,
        rung: &Self::Rung,
        facts: &cruller_abi::Specialisation,
    ) -> Result<(cruller_abi::Specialisation, Code), String> {
        use cruller_jit::Level::{O1, O2};

        use super::assembler::{Assembled, Effort, assemble};

        let build = |rung| {
            let (relied_on, ptx) = cruller_jit::nvidia::compile(untouched, kernel, self.target, rung, facts)?;
            let effort = if rung == Self::Rung::General { Effort::Quick } else { Effort::Full };
            assemble(&self.gpu, &ptx.image, effort).map(|assembled| (assembled, ptx.grid, relied_on))
        };
        let (Assembled { code, registers, spills }, grid, relied_on) = build(*rung)?;
        if spills > 0
            && *rung == Self::Rung::Specialised(O2)
            && build(Self::Rung::Specialised(O1))?.0.spills == 0
        {
            return Err(format!("out of registers: {spills} bytes spill at O2, and none at O1"));
        }
        tracing::info!(kernel = kernel.name, %rung, registers, spills, items_per_thread = grid.items, bytes = code.len(), "compiled");
        Ok((relied_on, Code { image: code, grid }))
    }
}
