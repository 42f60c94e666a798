//! The one trait that every device implements.
//!
//! Arguments are validated once, above this trait, and commands are ordered above it too. A device only compiles
//! and runs kernels, and reports what a caller could not foresee, such as exhausted memory.

mod cpu;
#[cfg(feature = "gen")]
mod intel;
#[cfg(feature = "nvidia")]
mod nvidia;
mod printf_buffer;
mod tiered;

use std::sync::Arc;

use cruller_abi::{Argument, CompileError, DeviceKind, Executable, Range};
use cruller_cache::{Cache, Key};
use cruller_tiers::{Promoter, Tier};

pub(crate) use self::tiered::encode;
use crate::compiler::Compiler;
use crate::settings::{DeviceChoice, Settings};

/// The devices that the settings ask for and this machine has, in that order.
pub(crate) fn open(services: &Arc<Services>) -> Vec<Arc<dyn Device>> {
    let mut devices: Vec<Arc<dyn Device>> = Vec::new();
    for choice in &services.settings.devices {
        #[cfg(feature = "gen")]
        let no_gen = |error: &_| tracing::warn!(%error, "no Gen device");
        match choice {
            DeviceChoice::Cpu => devices.push(Arc::new(cpu::Cpu::new(services.clone()))),
            #[cfg(feature = "nvidia")]
            DeviceChoice::Nvidia => devices.extend(nvidia::open(services).map(|gpu| Arc::new(gpu) as _)),
            #[cfg(feature = "nvidia")]
            DeviceChoice::NvidiaPtx => devices.push(Arc::new(nvidia::PtxDevice::new(services.clone()))),
            #[cfg(feature = "gen")]
            DeviceChoice::Gen => devices.extend(intel::hardware(services).inspect_err(no_gen)),
            #[cfg(feature = "gen-sim")]
            DeviceChoice::GenSimulator => devices.extend(intel::simulator(services).inspect_err(no_gen)),
            #[cfg(not(all(feature = "gen-sim", feature = "nvidia")))]
            other => tracing::info!(?other, "Cruller was built without the feature for this device"),
        }
    }
    devices
}

pub(crate) trait Device: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    /// Kernel number `kernel` of `program`. This is cheap and compiles nothing. It is called once for each built
    /// program and kernel, and every kernel object shares the result.
    fn load(&self, program: &Arc<BuiltProgram>, kernel: usize) -> Arc<dyn DeviceKernel>;

    /// Whether this device can run `code`, which [`DeviceKernel::export`] gave on some machine, in some release.
    /// Only code that passes reaches [`BuiltProgram::finished`].
    fn check_finished(&self, code: &[u8]) -> Result<(), DeviceError>;

    /// The device's own memory. Without any, its kernels take host addresses.
    fn memory(&self) -> Option<&dyn DeviceMemory> {
        None
    }
}

pub(crate) trait DeviceKernel: Send + Sync {
    fn limits(&self) -> KernelLimits;

    /// A local size that divides `global`. It never depends on the tier, as results can depend on it.
    fn choose_local_size(&self, global: [u64; 3]) -> [u32; 3];

    /// Runs one launch to its end, with the calling thread's help, and returns the `printf` records without their
    /// header. Any thread may call this, under any floating-point mode, and several may at once.
    ///
    /// # Safety
    /// `args` must match the kernel's parameters, their addresses must stay valid throughout, and the kernel must
    /// keep within them.
    unsafe fn run(&self, range: &Range, args: &[Argument<'_>]) -> Result<Vec<u8>, DeviceError>;

    /// Like [`Self::run`], but may return while the launch is under way.
    ///
    /// # Safety
    /// As for [`Self::run`], until the launch has ended.
    unsafe fn start(&self, range: &Range, args: &[Argument<'_>]) -> Result<Started, DeviceError> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.run(range, args) }.map(Started::Done)
    }

    /// The best tier that has code, if any has.
    fn tier(&self) -> Option<Tier>;

    /// Makes tier 1 code now, so that the first launch need not.
    fn prepare(&self) -> Result<(), DeviceError>;

    /// Compiles tier 2 for such a launch into the cache. Nothing runs, and no address is read.
    fn warm(&self, range: &Range, args: &[Argument<'_>]) -> Result<(), DeviceError>;

    /// Finished code that serves every launch, for a program binary.
    fn export(&self) -> Result<Vec<u8>, DeviceError>;
}

pub(crate) enum Started {
    /// The launch has ended, with these `printf` records.
    Done(Vec<u8>),
    /// The launch is on the calling thread's stream, ahead of that thread's later launches and transfers. Called on
    /// the same thread, this waits for it.
    InFlight(Box<dyn FnOnce() -> Result<(), DeviceError>>),
}

/// Memory that the host cannot address. The runtime tracks which copy of a buffer is current, and moves bytes
/// only when the other side needs them.
pub(crate) trait DeviceMemory: Send + Sync {
    /// `size` zeroed bytes, aligned to [`BASE_ALIGNMENT`].
    fn allocate(&self, size: usize) -> Result<Box<dyn DeviceAllocation>, DeviceError>;
}

/// Freed when dropped. Transfers block, and stay within the allocation.
pub(crate) trait DeviceAllocation: Send + Sync {
    fn address(&self) -> u64;
    fn upload(&self, offset: usize, bytes: &[u8]) -> Result<(), DeviceError>;
    fn download(&self, offset: usize, bytes: &mut [u8]) -> Result<(), DeviceError>;
    /// Copies from an address of the same device. The two ranges do not overlap.
    fn copy_from(&self, offset: usize, source_address: u64, size: usize) -> Result<(), DeviceError>;
    /// `size` is a multiple of the pattern's.
    fn fill(&self, offset: usize, size: usize, pattern: &[u8]) -> Result<(), DeviceError>;
}

/// The alignment of every buffer that the runtime allocates: that of a `long16`. One that wraps the host's own
/// memory has only the alignment of its elements.
pub const BASE_ALIGNMENT: usize = 128;

/// What a device is, and its limits.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// Contains `CPU`, `NVIDIA` or `Gen12`.
    pub name: String,
    /// The back end that compiles for it.
    pub kind: DeviceKind,
    /// Work-groups that can run at once.
    pub compute_units: u32,
    /// The highest clock frequency, or 0 if it is not known.
    pub clock_mhz: u32,
    /// The most work-items in a group.
    pub max_work_group_size: u32,
    /// The most work-items along each axis of a group.
    pub max_work_item_sizes: [u32; 3],
    /// Group sizes should be multiples of this.
    pub preferred_multiple: u32,
    /// Bytes in a vector that one work-item handles in one instruction; 4 on a GPU.
    pub vector_bytes: u32,
    /// Bytes of global memory.
    pub global_memory: u64,
    /// Bytes in the largest cache of global memory.
    pub cache_size: u64,
    /// Bytes of local memory in a group.
    pub local_memory: u64,
    /// Whether single-precision denormals are kept.
    pub denormals: bool,
}

impl DeviceInfo {
    /// Bytes in the largest buffer.
    pub fn max_allocation(&self) -> u64 {
        match self.kind {
            // In a small container, one buffer may take all that there is.
            DeviceKind::Cpu => self.global_memory.min(cruller_host::memory::physical() / 4),
            DeviceKind::Nvidia | DeviceKind::Gen => self.global_memory / 4,
        }
    }
}

/// The limits of one kernel on one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelLimits {
    /// The most work-items in a group.
    pub max_work_group_size: u32,
    /// Group sizes should be multiples of this.
    pub preferred_multiple: u32,
}

/// What a device could not do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeviceError {
    /// The kernel has no code, and none can be made.
    #[error("{0}")]
    Compile(#[from] CompileError),
    /// Memory or another resource ran out.
    #[error("{0}")]
    OutOfResources(String),
    /// The device or its driver failed.
    #[error("{0}")]
    Lost(String),
}

/// A whole program for one kind of device.
pub(crate) struct BuiltProgram {
    /// Covers the executable's contents and the build ids of Cruller and its compiler.
    pub key: Key,
    pub executable: Executable,
    /// Each kernel's [`DeviceKernel::export`], if the program came from a binary that suits the device; else empty.
    pub finished: Vec<Vec<u8>>,
}

/// What the devices of a platform share.
pub(crate) struct Services {
    pub settings: Settings,
    pub cache: Cache,
    pub compiler: Compiler,
    pub promoter: Promoter,
}

/// Each two-dimensional group of at most `largest` work-items that divides `global`.
fn dividing_shapes(global: [u64; 3], largest: u32) -> impl Iterator<Item = [u32; 3]> {
    let divisors =
        move |axis: usize| (1..=largest).filter(move |&size| global[axis].is_multiple_of(size.into()));
    let heights: Vec<_> = divisors(1).collect();
    divisors(0).flat_map(move |x| {
        heights.clone().into_iter().take_while(move |y| x * y <= largest).map(move |y| [x, y, 1])
    })
}
