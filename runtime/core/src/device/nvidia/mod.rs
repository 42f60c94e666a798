//! NVIDIA GPUs, through the CUDA driver alone. Where there is no driver, there is no such device.

mod assembler;
mod backend;
mod batching;
mod calls;
mod census;
mod cuda;
mod driver;
mod external;
mod graph;
mod grids;
mod launch;
mod managed;
mod mark;
mod memory;
mod ptx;
mod shared;
mod stream;
mod textures;
mod transfer;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use cruller_abi::DeviceKind;
use cruller_abi::nvidia::{LOCAL_MEMORY, MAX_GROUP_SIZE, Target};
use cudarc::driver::sys::CUdevice_attribute as Attribute;

use self::backend::NvidiaBackend;
use self::driver::Gpu;
use self::grids::Pace;
pub(crate) use self::ptx::PtxDevice;
use super::tiered::{Backend, TieredKernel};
use super::{
    Accelerator, BuiltProgram, DeviceError, DeviceImpl, DeviceInfo, DeviceKernel, Export, KernelLimits,
    Services, Tiering,
};
use crate::Sharing;

/// Finished code is PTX, which every GPU's driver assembles.
const TARGET: &str = "nvidia/ptx";

const WARP: u32 = 32;
const LIMITS: KernelLimits = KernelLimits { max_work_group_size: MAX_GROUP_SIZE, preferred_multiple: WARP };
/// Enough warps to keep a multiprocessor busy, in blocks small enough to end evenly.
const CHOSEN_GROUP_SIZE: u32 = 256;

pub(crate) struct Nvidia {
    services: Arc<Services>,
    gpu: Arc<Gpu>,
    /// Found at first use, since that starts CUDA.
    properties: OnceLock<GpuProperties>,
}

struct GpuProperties {
    info: DeviceInfo,
    backend: Arc<NvidiaBackend>,
    has_watchdog: bool,
    /// The shared memory that a block can have if its kernel opts in.
    most_shared_memory: u64,
}

/// The GPUs that work. Why one does not is in the trace.
pub(crate) fn open(services: &Arc<Services>) -> Vec<Nvidia> {
    let nvidia = |ordinal| Nvidia {
        services: services.clone(),
        gpu: Arc::new(Gpu::new(ordinal)),
        properties: OnceLock::new(),
    };
    if !cuda::is_installed() {
        return Vec::new();
    }
    if let Some(count) = census::count() {
        return (0..count).map(nvidia).collect();
    }
    let leave_out = |error: &DeviceError| tracing::info!(%error, "an NVIDIA device is left out");
    let checked = |device: Nvidia| {
        let properties = GpuProperties::of(&device.gpu, services).inspect_err(leave_out).ok()?;
        Some(Nvidia { properties: properties.into(), ..device })
    };
    (0..Gpu::count().inspect_err(leave_out).unwrap_or(0)).map(nvidia).filter_map(checked).collect()
}

/// What all NVIDIA GPUs have in common, and the least value of what differs.
fn describe(name: &str) -> DeviceInfo {
    DeviceInfo {
        name: format!("NVIDIA {name}"),
        uuid: super::uuid_of(name),
        kind: DeviceKind::Nvidia,
        compute_units: 1,
        clock_mhz: 0,
        max_work_group_size: MAX_GROUP_SIZE,
        max_work_item_sizes: [MAX_GROUP_SIZE, MAX_GROUP_SIZE, 64],
        preferred_multiple: WARP,
        vector_bytes: 4,
        global_memory: 1 << 30,
        cache_size: 0,
        local_memory: LOCAL_MEMORY,
        denormals: true,
        sharing: Sharing::None,
    }
}

impl Nvidia {
    /// If CUDA fails to start after all, so does each command, with the reason.
    fn properties(&self) -> &GpuProperties {
        self.properties.get_or_init(|| {
            GpuProperties::of(&self.gpu, &self.services).unwrap_or_else(|error| GpuProperties {
                info: describe(&format!("GPU ({error})")),
                backend: Arc::new(NvidiaBackend::new(self.gpu.clone(), Target::OLDEST, "")),
                has_watchdog: true,
                most_shared_memory: LOCAL_MEMORY,
            })
        })
    }
}

impl GpuProperties {
    fn of(gpu: &Arc<Gpu>, services: &Services) -> Result<Self, DeviceError> {
        let capability = 10 * gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let name = gpu.name()?;
        if capability < Target::OLDEST.capability {
            return Err(DeviceError::Lost(format!("{name} is older than compute capability 5.0")));
        }
        let info = DeviceInfo {
            uuid: gpu.uuid()?,
            compute_units: gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            clock_mhz: gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? / 1000,
            global_memory: gpu.memory()?,
            cache_size: gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
            // Without this, the host would fault on any shared memory while any kernel runs.
            sharing: match gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? {
                0 => Sharing::None,
                _ => Sharing::Coarse,
            },
            ..describe(name.trim_start_matches("NVIDIA "))
        };
        let has_watchdog = gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0;
        let on_request = gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let most_shared_memory = LOCAL_MEMORY.max(on_request.into());
        let target =
            Target { capability, has_watchdog, grid: None, items: services.settings.simd_width.lanes() };
        let backend = Arc::new(NvidiaBackend::new(gpu.clone(), target, &name));
        Ok(Self { info, backend, has_watchdog, most_shared_memory })
    }
}

impl DeviceImpl for Nvidia {
    fn info(&self) -> &DeviceInfo {
        &self.properties().info
    }

    fn kind(&self) -> DeviceKind {
        DeviceKind::Nvidia
    }

    fn load(&self, program: &Arc<BuiltProgram>, kernel: usize) -> Arc<dyn DeviceKernel> {
        let GpuProperties { info, backend, has_watchdog, most_shared_memory } = self.properties();
        Arc::new(NvidiaKernel {
            code: TieredKernel::new(backend.clone(), &self.services, program, kernel),
            gpu: self.gpu.clone(),
            pace: has_watchdog.then(|| Pace::new(info.compute_units)),
            most_shared_memory: *most_shared_memory,
            sampler: Arc::default(),
        })
    }

    fn targets(&self) -> Vec<String> {
        vec![TARGET.into()]
    }

    fn check_finished(&self, code: &[u8]) -> Result<(), DeviceError> {
        self.properties().backend.read_finished(code).map(drop).map_err(DeviceError::Compile)
    }

    fn accelerator(&self) -> Option<Arc<dyn Accelerator>> {
        Some(self.gpu.clone())
    }
}

struct NvidiaKernel {
    code: TieredKernel<NvidiaBackend>,
    gpu: Arc<Gpu>,
    /// Only under a watchdog.
    pace: Option<Pace>,
    most_shared_memory: u64,
    sampler: Arc<launch::TimingSampler>,
}

impl NvidiaKernel {
    fn of(kernel: &dyn DeviceKernel) -> &Self {
        (kernel as &dyn Any).downcast_ref().expect("a queue launches only its own device's kernels")
    }
}

impl DeviceKernel for NvidiaKernel {
    fn limits(&self) -> KernelLimits {
        LIMITS
    }

    fn choose_local_size(&self, global: [u64; 3]) -> [u32; 3] {
        choose_local_size(global)
    }

    fn tiering(&self) -> &dyn Tiering {
        &self.code
    }

    fn export(&self, which: Export) -> Result<Vec<u8>, DeviceError> {
        ptx::export(&self.code, which)
    }
}

/// Prefers whole warps, then rows long enough to read whole cache lines, then size. A small range gets
/// small groups, so that it reaches many multiprocessors.
fn choose_local_size(global: [u64; 3]) -> [u32; 3] {
    let items = global.iter().fold(1u64, |product, &size| product.saturating_mul(size));
    let largest = (items / 512).clamp((2 * WARP).into(), CHOSEN_GROUP_SIZE.into()) as u32;
    let merit = |&[x, y, _]: &[u32; 3]| {
        let busy_eighths = 8 * x * y / (x * y).next_multiple_of(WARP);
        (busy_eighths + x.min(WARP).ilog2(), x.is_multiple_of(WARP), x * y, x)
    };
    super::dividing_shapes(global, largest).max_by_key(merit).unwrap_or([1; 3])
}

#[cfg(test)]
mod tests {
    use super::choose_local_size;

    #[test]
    fn chosen_groups_divide_the_range() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let global = [(); 3].map(|()| random.u64(1..5000) << random.u32(..8));
            let local = choose_local_size(global);
            assert!((0..3).all(|axis| global[axis].is_multiple_of(local[axis].into())), "{global:?}");
            assert!(local.iter().product::<u32>() <= 256, "{global:?}");
        }
        assert_eq!(choose_local_size([1 << 20, 1, 1]), [256, 1, 1]);
        assert_eq!(choose_local_size([1920, 1080, 1]), [128, 2, 1]);
    }
}
