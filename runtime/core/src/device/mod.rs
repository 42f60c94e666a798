//! The one trait that every device implements.
//!
//! Arguments are validated once, above this trait, and commands are ordered above it too. A device only compiles
//! and runs kernels, and reports what a caller could not foresee, such as exhausted memory.

pub(crate) mod cpu;
#[cfg(has = "gen")]
mod intel;
#[cfg(has = "nvidia")]
mod nvidia;
mod printf_buffer;
mod reload;
mod stream;
mod tiered;

use std::any::Any;
use std::sync::Arc;

use cruller_abi::checks::Fault;
use cruller_abi::{Argument, CompileError, DeviceKind, Executable, KernelInfo, Range};
use cruller_cache::{Cache, Key};
use cruller_tiers::{Promoter, Tier};

pub(crate) use self::reload::InheritedProfiles;
pub(crate) use self::stream::{
    Accelerator, DeviceAllocation, DeviceSemaphore, Graph, Pin, SemaphoreAction, Side, Stopwatch, Stream,
    StreamPoint, Work,
};
pub(crate) use self::tiered::encode;
use crate::Sharing;
use crate::compiler::CompilerClient;
use crate::settings::{DeviceChoice, Settings};
use crate::workers::Workers;

/// The devices that the settings ask for and this machine has, in that order.
pub(crate) fn open(services: &Arc<Services>) -> Vec<Arc<dyn DeviceImpl>> {
    let mut devices: Vec<Arc<dyn DeviceImpl>> = Vec::new();
    for choice in &services.settings.devices {
        #[cfg(has = "gen")]
        let no_gen = |error: &_| tracing::warn!(%error, "no Gen device");
        match choice {
            DeviceChoice::Cpu => devices.push(Arc::new(cpu::Cpu::new(services.clone()))),
            #[cfg(has = "nvidia")]
            DeviceChoice::Nvidia => {
                devices.extend(nvidia::open(services).into_iter().map(|gpu| Arc::new(gpu) as _))
            }
            #[cfg(has = "nvidia")]
            DeviceChoice::NvidiaPtx => devices.push(Arc::new(nvidia::PtxDevice::new(services.clone()))),
            #[cfg(has = "gen")]
            DeviceChoice::Gen => devices.extend(intel::hardware(services).inspect_err(no_gen)),
            #[cfg(has = "gen-sim")]
            DeviceChoice::GenSimulator => devices.extend(intel::simulator(services).inspect_err(no_gen)),
            #[cfg(not(all(has = "gen-sim", has = "nvidia")))]
            other => tracing::info!(
                ?other,
                "this build of Cruller lacks the device, by its features or its system"
            ),
        }
    }
    devices
}

/// What is behind a [`Device`](crate::Device).
pub(crate) trait DeviceImpl: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    fn kind(&self) -> DeviceKind {
        self.info().kind
    }

    /// Kernel number `kernel` of `program`. This is cheap and compiles nothing. It is called once for each built
    /// program and kernel, and every kernel object shares the result.
    fn load(&self, program: &Arc<BuiltProgram>, kernel: usize) -> Arc<dyn DeviceKernel>;

    /// Whether this device can run `code`, which [`DeviceKernel::export`] gave on some machine, in some release.
    /// Only code that passes reaches [`BuiltProgram::finished`].
    fn check_finished(&self, code: &[u8]) -> Result<(), DeviceError>;

    /// The targets whose finished code it runs, from its own to the least. Program binaries store these names.
    fn targets(&self) -> Vec<String>;

    /// The device's own memory and streams. Without any, its kernels take host addresses, and are
    /// [run](DeviceKernel::run) one by one.
    fn accelerator(&self) -> Option<Arc<dyn Accelerator>> {
        None
    }
}

/// One kernel of one program, on one device.
pub(crate) trait DeviceKernel: Any + Send + Sync {
    fn limits(&self) -> KernelLimits;

    /// A local size that divides `global`. It never depends on the tier, as results can depend on it.
    fn choose_local_size(&self, global: [u64; 3]) -> [u32; 3];

    /// Runs one launch to its end, with the calling thread's help, and returns the `printf` records without their
    /// header. Any thread may call this, and several may at once. The kernels of an [`Accelerator`] go to its streams
    /// instead, and get here only at exit, when those are gone.
    ///
    /// # Safety
    /// `args` must match the kernel's parameters, their addresses must stay valid throughout, and the kernel must
    /// keep within them.
    unsafe fn run(
        &self,
        _range: &Range,
        _args: &[Argument<'_>],
        _turn: &Turn,
    ) -> Result<Vec<u8>, DeviceError> {
        Err(DeviceError::shut_down())
    }

    fn tiering(&self) -> &dyn Tiering;

    /// Finished code that serves every launch, for a program binary. It is empty if there is none.
    fn export(&self, which: Export) -> Result<Vec<u8>, DeviceError>;
}

/// Which finished code a program binary gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Export {
    All,
    /// Only the code that is in the binary or the cache already.
    Existing,
}

/// A kernel's code at both tiers, on any device.
pub(crate) trait Tiering {
    /// The best tier that has code, if any has.
    fn tier(&self) -> Option<Tier>;

    /// Makes tier 1 code now, so that the first launch need not.
    fn prepare(&self) -> Result<(), DeviceError>;

    /// Like [`Self::prepare`], for a thread that nobody waits for. It yields to a launch.
    fn anticipate(&self) {}

    /// Compiles tier 2 for such a launch into the cache. Nothing runs, and no address is read.
    fn warm(&self, range: &Range, args: &[Argument<'_>]) -> Result<(), DeviceError>;
}

/// What a command is given when its turn has come: where to do its work, and whether it may block.
#[derive(Clone, Copy)]
pub(crate) struct Turn<'a> {
    pub workers: &'a Workers,
    /// Where the command goes, on an [`Accelerator`].
    pub stream: Option<&'a Arc<dyn Stream>>,
    /// The thread only came to enqueue the command. A step that may take more than a moment then fails with
    /// [`DeviceError::WouldBlock`], and another thread starts the command again.
    pub is_nonblocking: bool,
    /// Called once code and memory are in place, just before the work itself.
    pub begin: &'a dyn Fn(ExpectedTime),
}

/// Whether a launch is sure to be short, whatever its data.
pub(crate) fn is_small(kernel: &KernelInfo, range: &Range) -> bool {
    const MOST_OPERATIONS: u64 = 1 << 20;
    kernel.most_operations.is_some_and(|each| each.saturating_mul(range.work_items()) <= MOST_OPERATIONS)
}

/// How long a command is expected to keep the thread that starts it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ExpectedTime {
    /// It will be over before a sleeping thread could wake.
    Short,
    Long,
}

impl Turn<'_> {
    /// Fails in a non-blocking turn. Each step that may take long calls this first.
    pub fn may_block(&self) -> Result<(), DeviceError> {
        if self.is_nonblocking { Err(DeviceError::WouldBlock) } else { Ok(()) }
    }

    /// Whether the command goes on a stream of `accelerator`.
    pub fn is_on(&self, accelerator: &Arc<dyn Accelerator>) -> bool {
        self.stream.is_some_and(|stream| Arc::ptr_eq(stream.accelerator(), accelerator))
    }

    /// Gives `work` a turn on a new stream of `accelerator`, and waits for that stream.
    pub fn on_new_stream(
        &self,
        accelerator: Arc<dyn Accelerator>,
        work: impl FnOnce(&Turn) -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        self.may_block()?;
        let stream = accelerator.open_stream()?;
        let sent = work(&Turn { stream: Some(&stream), ..*self });
        StreamPoint::end_of(&stream).wait().and(sent)
    }

    /// Blocks until the turn's stream, if it has one, has done all its work so far.
    pub fn wait_for_stream(&self) -> Result<(), DeviceError> {
        self.stream.map_or(Ok(()), |stream| StreamPoint::end_of(stream).wait())
    }

    /// Takes a lock that another command may hold for long.
    pub fn lock<G>(
        &self,
        try_lock: impl FnOnce() -> Option<G>,
        lock: impl FnOnce() -> G,
    ) -> Result<G, DeviceError> {
        if self.is_nonblocking { try_lock().ok_or(DeviceError::WouldBlock) } else { Ok(lock()) }
    }
}

impl<'a> Turn<'a> {
    /// For work outside any queue.
    pub fn unqueued(workers: &'a Workers) -> Self {
        Self { workers, stream: None, is_nonblocking: false, begin: &|_| {} }
    }
}

/// The alignment of every buffer that the runtime allocates: that of a `long16`. One that wraps the host's own
/// memory has only the alignment of its elements.
pub const BASE_ALIGNMENT: usize = 128;

/// What a device is, and its limits.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// Contains `CPU`, `NVIDIA` or `Gen12`.
    pub name: String,
    /// Names the device in every process. An NVIDIA GPU's is the one that CUDA and Vulkan give.
    pub uuid: [u8; 16],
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
    /// How far it shares virtual memory with the host.
    pub sharing: Sharing,
}

/// The UUID of a device that has none of its own. No machine has two such devices of one name.
fn uuid_of(name: &str) -> [u8; 16] {
    let mut uuid = [0; 16];
    blake3::Hasher::new().update(name.as_bytes()).finalize_xof().fill(&mut uuid);
    uuid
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
    /// The host has these bytes of the storage as a slice.
    #[error("bytes {0:?} of the buffer are mapped as a slice, which must be dropped first")]
    Mapped(std::ops::Range<usize>),
    /// A checked kernel has done something wrong.
    #[error("{0}")]
    Fault(Box<Fault>),
    /// The answer to a [non-blocking](Turn::is_nonblocking) thread. No host ever sees it.
    #[error("the command cannot start at once")]
    WouldBlock,
}

impl DeviceError {
    pub(crate) fn shut_down() -> Self {
        Self::Lost("the GPU's driver has shut down, as the process is exiting".into())
    }
}

/// A whole program for one kind of device.
pub(crate) struct BuiltProgram {
    /// Covers the executable's contents and the build ids of Cruller and its compiler.
    pub key: Key,
    /// The same for earlier and later builds of the same source file, whatever was edited.
    pub file: Key,
    pub executable: Executable,
    /// Each kernel's [`DeviceKernel::export`], if the program came from a binary that suits the device; else empty.
    pub finished: Vec<Vec<u8>>,
}

impl BuiltProgram {
    fn finished_code(&self, kernel: usize) -> Option<&[u8]> {
        self.finished.get(kernel).map(Vec::as_slice).filter(|code| !code.is_empty())
    }
}

/// What the devices of a platform share.
pub(crate) struct Services {
    pub settings: Settings,
    pub cache: Cache,
    pub compiler: CompilerClient,
    pub promoter: Promoter,
    pub inherited_profiles: InheritedProfiles,
}

/// Each two-dimensional group of at most `largest` work-items that divides `global`.
fn dividing_shapes(global: [u64; 3], largest: u32) -> impl Iterator<Item = [u32; 3]> {
    let divisors = move |axis: usize, most: u32| {
        (1..=global[axis].min(most.into()) as u32)
            .filter(move |&size| global[axis].is_multiple_of(size.into()))
    };
    divisors(0, largest).flat_map(move |x| divisors(1, largest / x).map(move |y| [x, y, 1]))
}
