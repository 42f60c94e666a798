//! The CPU device.

mod backend;
mod direct;
mod launch;
mod loader;
mod relocations;
mod scratch;
mod symbols;
mod tiles;

use std::sync::Arc;

use cruller_abi::cpu::{MAX_GROUP_SIZE, MAX_LANES};
use cruller_abi::{Argument, DeviceKind, Range};
use cruller_host::processor;

use self::backend::CpuBackend;
pub(crate) use self::direct::DirectLaunch;
use self::launch::Speed;
use self::scratch::ScratchPool;
use super::tiered::{Backend, TieredKernel};
use super::{
    BuiltProgram, DeviceError, DeviceImpl, DeviceInfo, DeviceKernel, Export, KernelLimits, Services, Tiering,
    Turn,
};
use crate::Sharing;

const LOCAL_MEMORY: u64 = 1 << 20;
/// For the private memory of one work-group. A kernel with large arrays gets smaller groups.
const GROUP_PRIVATE_MEMORY: u64 = 64 << 20;

/// Hosts choose sizes and build options by these answers, so under lockstep every machine gives the same. With one
/// compute unit, no host expects groups to run at the same time.
const LOCKSTEP_COMPUTE_UNITS: u32 = 1;
const LOCKSTEP_VECTOR_BYTES: u32 = 64;

pub(crate) struct Cpu {
    info: DeviceInfo,
    services: Arc<Services>,
    backend: Arc<CpuBackend>,
    scratch_pool: Arc<ScratchPool>,
}

impl Cpu {
    pub fn new(services: Arc<Services>) -> Self {
        let backend = CpuBackend::new(&services);
        let threads = services.settings.threads.count();
        let (compute_units, vector_bytes) = if services.settings.lockstep {
            (LOCKSTEP_COMPUTE_UNITS, LOCKSTEP_VECTOR_BYTES)
        } else {
            (threads as u32, backend.target.isa.vector_bytes())
        };
        let name = format!("CPU {}", processor::brand());
        let info = DeviceInfo {
            uuid: super::uuid_of(&name),
            name,
            kind: DeviceKind::Cpu,
            compute_units,
            clock_mhz: processor::clock_mhz(),
            max_work_group_size: MAX_GROUP_SIZE,
            max_work_item_sizes: [MAX_GROUP_SIZE; 3],
            preferred_multiple: vector_bytes / 4,
            vector_bytes,
            global_memory: cruller_host::memory::usable(),
            cache_size: processor::cache_size(),
            local_memory: LOCAL_MEMORY,
            denormals: true,
            sharing: Sharing::System,
        };
        Self { info, services, backend: Arc::new(backend), scratch_pool: Arc::new(ScratchPool::new(threads)) }
    }
}

impl DeviceImpl for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn load(&self, program: &Arc<BuiltProgram>, kernel: usize) -> Arc<dyn DeviceKernel> {
        let code = TieredKernel::new(self.backend.clone(), &self.services, program, kernel);
        let fitting =
            (GROUP_PRIVATE_MEMORY / code.info().private_memory.max(1)).clamp(1, MAX_GROUP_SIZE.into());
        Arc::new(CpuKernel {
            limits: KernelLimits {
                max_work_group_size: 1 << fitting.ilog2(),
                preferred_multiple: self.info.preferred_multiple,
            },
            code,
            backend: self.backend.clone(),
            scratch_pool: self.scratch_pool.clone(),
            speed: Speed::default(),
        })
    }

    fn targets(&self) -> Vec<String> {
        self.backend.targets()
    }

    fn check_finished(&self, code: &[u8]) -> Result<(), DeviceError> {
        self.backend.read_finished(code).map(drop).map_err(DeviceError::Compile)
    }
}

struct CpuKernel {
    code: TieredKernel<CpuBackend>,
    limits: KernelLimits,
    backend: Arc<CpuBackend>,
    scratch_pool: Arc<ScratchPool>,
    speed: Speed,
}

impl DeviceKernel for CpuKernel {
    fn limits(&self) -> KernelLimits {
        self.limits
    }

    /// Depends on neither the processor nor the threads, so that results are the same on every machine.
    fn choose_local_size(&self, global: [u64; 3]) -> [u32; 3] {
        let items = global.iter().fold(1u64, |product, &size| product.saturating_mul(size));
        let largest = ((items / 16).clamp(16, 256) as u32).min(self.limits.max_work_group_size);
        let divisors = (1..=largest).filter(|&size| global[0].is_multiple_of(size.into()));
        let whole_packs = |size: u32| {
            if size.is_multiple_of(16) { size.trailing_zeros().min(MAX_LANES.ilog2()) } else { 0 }
        };
        [divisors.max_by_key(|&size| (whole_packs(size), size)).unwrap_or(1), 1, 1]
    }

    unsafe fn run(&self, range: &Range, args: &[Argument<'_>], turn: &Turn) -> Result<Vec<u8>, DeviceError> {
        // SAFETY: the caller's promise is the same.
        unsafe { launch::run(self, range, args, turn) }
    }

    fn tiering(&self) -> &dyn Tiering {
        &self.code
    }

    fn export(&self, which: Export) -> Result<Vec<u8>, DeviceError> {
        let portable = Arc::new(self.backend.portable());
        self.code.general_code(which, portable.clone(), |code| portable.write_finished(&code))
    }
}
