//! PTX as a product in itself. A program binary holds it, since the driver of any later GPU can assemble it.
//! So a machine with no GPU can make those binaries, on a device that only compiles.

use std::sync::Arc;

use cruller_abi::nvidia::{Code, Grid, LaunchNeeds, Target};
use cruller_abi::{Argument, CompileError, KernelInfo, Level, Range, Rung};
use cruller_tiers::Tier;

use super::{LIMITS, describe};
use crate::device::tiered::{Backend, TieredKernel, decode, encode};
use crate::device::{
    BuiltProgram, DeviceError, DeviceImpl, DeviceInfo, DeviceKernel, Export, KernelLimits, Services, Tiering,
    Turn,
};

/// Changes with how an entry point is called.
const FINISHED_FORMAT: u8 = 2;
/// An earlier one, which is the PTX alone.
const BARE_FORMAT: u8 = 1;

pub struct PtxBackend;

pub fn export(code: &TieredKernel<impl Backend>, which: Export) -> Result<Vec<u8>, DeviceError> {
    code.general_code(which, Arc::new(PtxBackend), |general| encode(&(FINISHED_FORMAT, general)))
}

impl Backend for PtxBackend {
    type Artifact = Code;
    type Code = ();
    type Candidate = ();

    fn identity(&self) -> &[u8] {
        b"ptx"
    }

    fn load(&self, _: &KernelInfo, _: Tier, _: Code) -> Result<(), CompileError> {
        Ok(())
    }

    fn read_finished(&self, finished: &[u8]) -> Result<Code, CompileError> {
        match finished {
            [FINISHED_FORMAT, code @ ..] => decode(code),
            [BARE_FORMAT, ptx @ ..] => Ok(Code {
                image: ptx.to_vec(),
                grid: Grid::PLAIN,
                others: Vec::new(),
                needs: LaunchNeeds::default(),
            }),
            _ => Err(CompileError::Invalid("the binary's NVIDIA code is from a later release".into())),
        }
    }

    fn ladder(&self, top: Level) -> Vec<Rung> {
        Rung::nvidia_ladder(Target::OLDEST, top)
    }
}

pub(crate) struct PtxDevice {
    info: DeviceInfo,
    services: Arc<Services>,
}

impl PtxDevice {
    pub fn new(services: Arc<Services>) -> Self {
        Self { info: describe("PTX compiler"), services }
    }
}

impl DeviceImpl for PtxDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn load(&self, program: &Arc<BuiltProgram>, kernel: usize) -> Arc<dyn DeviceKernel> {
        Arc::new(PtxKernel(TieredKernel::new(Arc::new(PtxBackend), &self.services, program, kernel)))
    }

    fn targets(&self) -> Vec<String> {
        vec![super::TARGET.into()]
    }

    fn check_finished(&self, code: &[u8]) -> Result<(), DeviceError> {
        PtxBackend.read_finished(code).map(drop).map_err(DeviceError::Compile)
    }
}

fn runs_nothing() -> DeviceError {
    DeviceError::Lost("the device nvidia-ptx only makes program binaries: use nvidia to run kernels".into())
}

struct PtxKernel(TieredKernel<PtxBackend>);

impl DeviceKernel for PtxKernel {
    fn limits(&self) -> KernelLimits {
        LIMITS
    }

    fn choose_local_size(&self, global: [u64; 3]) -> [u32; 3] {
        super::choose_local_size(global)
    }

    unsafe fn run(&self, _: &Range, _: &[Argument<'_>], _: &Turn) -> Result<Vec<u8>, DeviceError> {
        Err(runs_nothing())
    }

    fn tiering(&self) -> &dyn Tiering {
        self
    }

    fn export(&self, which: Export) -> Result<Vec<u8>, DeviceError> {
        export(&self.0, which)
    }
}

impl Tiering for PtxKernel {
    fn tier(&self) -> Option<Tier> {
        None
    }

    fn prepare(&self) -> Result<(), DeviceError> {
        Ok(())
    }

    fn warm(&self, _: &Range, _: &[Argument<'_>]) -> Result<(), DeviceError> {
        Err(runs_nothing())
    }
}
