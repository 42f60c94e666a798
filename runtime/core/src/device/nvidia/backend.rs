//! The GPU's ladder, and its loaded code. The cache holds machine code.

use std::ptr::null_mut;
use std::sync::Arc;

use cruller_abi::nvidia::{Code, ENTRY_SYMBOL, Grid, LaunchNeeds, Target};
use cruller_abi::{CompileError, Compiled, KernelInfo, Level, Report, Rung};
use cruller_tiers::Tier;
use cudarc::driver::sys::{self, CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES};

use super::assembler::{Assembled, AssemblerLevel, assemble, holding_off_exit};
use super::cuda;
use super::driver::{CudaHandle, Gpu, trace_failure};
use super::ptx::PtxBackend;
use crate::device::tiered::backend::Generate;
use crate::device::tiered::{Backend, encode};

pub struct NvidiaBackend {
    gpu: Arc<Gpu>,
    target: Target,
    identity: Vec<u8>,
}

pub struct LoadedModule {
    gpu: Arc<Gpu>,
    module: sys::CUmodule,
    /// Unique among all the code that this GPU has loaded.
    pub id: u64,
    pub function: sys::CUfunction,
    pub grid: Grid,
    pub needs: LaunchNeeds,
    /// In bytes, with the padding between variables.
    pub static_shared_memory: u64,
}

// SAFETY: the driver lets any thread use a module and its functions.
unsafe impl Send for LoadedModule {}
// SAFETY: as above.
unsafe impl Sync for LoadedModule {}

impl Drop for LoadedModule {
    fn drop(&mut self) {
        if !crate::has_lost_threads() {
            self.gpu.unused_modules.lock().push(CudaHandle(self.module));
        }
    }
}

impl NvidiaBackend {
    pub fn new(gpu: Arc<Gpu>, target: Target, name: &str) -> Self {
        Self { identity: encode(&("nvidia", target, name, gpu.driver_version().ok())), gpu, target }
    }
}

impl Backend for NvidiaBackend {
    type Artifact = Code;
    type Code = LoadedModule;
    type Candidate = Grid;

    fn identity(&self) -> &[u8] {
        &self.identity
    }

    fn load(
        &self,
        _: &KernelInfo,
        _: Tier,
        Code { mut image, grid, needs, .. }: Code,
    ) -> Result<LoadedModule, CompileError> {
        let _span = tracing::debug_span!("load").entered();
        image.push(0);
        let unused = std::mem::take(&mut *self.gpu.unused_modules.lock());
        // SAFETY: the image is the driver's own output, or text that ends in a NUL. The outputs are valid, and the wait
        // for an idle GPU has given the driver every launch of the unused modules.
        let loaded = self.gpu.enter_when_idle(|| unsafe {
            unused.iter().for_each(|module| trace_failure(cuda::cuModuleUnload(module.0)));
            let mut module = null_mut();
            let mut shared = 0;
            holding_off_exit(|| cuda::cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            let mut loaded = LoadedModule {
                gpu: self.gpu.clone(),
                module,
                id: self.gpu.new_number(),
                function: null_mut(),
                grid,
                needs,
                static_shared_memory: 0,
            };
            cuda::cuModuleGetFunction(&mut loaded.function, module, ENTRY_SYMBOL.as_ptr())?;
            cuda::cuFuncGetAttribute(&mut shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, loaded.function)?;
            loaded.static_shared_memory = shared as u64;
            Ok(loaded)
        });
        loaded.map_err(|error| CompileError::Transient(error.to_string()))
    }

    fn read_finished(&self, finished: &[u8]) -> Result<Code, CompileError> {
        PtxBackend.read_finished(finished)
    }

    fn ladder(&self, top: Level) -> Vec<Rung> {
        Rung::nvidia_ladder(self.target, top)
    }

    fn other_candidates(&self, code: &Code) -> (Vec<Grid>, Option<Grid>) {
        (code.others.clone(), None)
    }

    fn rung_for(&self, &grid: &Grid) -> Option<Rung> {
        Some(Rung::Nvidia(Target { grid: Some(grid), ..self.target }, Some(Level::O2)))
    }

    /// Has the driver assemble the compiler's PTX. The PTX names its group size, so the driver spills rather than take
    /// more registers than such a group has. If O2 spills and O1 does not, the O2 rung fails.
    fn finish(&self, rung: &Rung, generate: Generate<'_, Self>) -> Result<Compiled<Code>, CompileError> {
        let mut build = |rung: &Rung| {
            let Compiled { code: ptx, relied_on, .. } = generate(rung)?;
            let level = if matches!(rung, Rung::Nvidia(_, None)) {
                AssemblerLevel::Quick
            } else {
                AssemblerLevel::Full
            };
            let Assembled { code: image, registers, spills } = assemble(&self.gpu, &ptx.image, level)?;
            let report = Report {
                registers: registers.map(u64::from),
                spills: Some(spills.into()),
                items_per_thread: Some(ptx.grid.items.into()),
                bytes: image.len() as u64,
                ..Report::default()
            };
            Ok::<_, CompileError>(Compiled { code: Code { image, ..ptx }, relied_on, report })
        };
        let compiled = build(rung)?;
        let at = |level| Rung::Nvidia(self.target, Some(level));
        if let Some(spills @ 1..) = compiled.report.spills
            && *rung == at(Level::O2)
            && build(&at(Level::O1))?.report.spills == Some(0)
        {
            return Err(CompileError::OutOfRegisters(format!("{spills} bytes spill at O2, and none at O1")));
        }
        Ok(compiled)
    }
}
