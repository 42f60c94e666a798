//! Kernels and their launches. A kernel holds no arguments, so any number of threads may launch it at once.

mod arg;
mod launch;
mod layout;
mod prepared;
mod printf;
mod variables;
mod work_size;

use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use cruller_abi::Range;
use cruller_tiers::Policy;
use parking_lot::Mutex;

pub use arg::{Arg, AsArg, Local};
pub(crate) use launch::Launch;
pub use layout::Fields;
pub use prepared::PreparedLaunch;
pub use work_size::WorkSize;

use crate::device::DeviceKernel;
use crate::error::ensure;
use crate::{Buffer, Context, Device, Error, ErrorKind, KernelInfo, KernelLimits, Module, Result, Tier};

/// Whoever takes a kernel from a program of no more kernels than this is likely to launch it. Some hosts take every
/// kernel of a library, and use few.
const FEW_KERNELS: usize = 3;
/// How long a background compile of tier 1 holds back. A launch that comes within this time knows its size, and so can
/// choose a head start instead.
const GRACE: Duration = Duration::from_millis(1);

/// A function of a [`Program`](crate::Program) that a [`Queue`](crate::Queue) can launch.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let kernel = context.build("kernel void copy(global int *to, global int *from) { *to = *from; }")?.kernel("copy")?;
/// assert_eq!(kernel.info().args[1].name, "from");
/// assert_eq!(kernel.info().may_write, [true, false]);
/// assert!(kernel.limits(&context.devices()[0])?.max_work_group_size >= 256);
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel {
    context: Context,
    /// One for each device that the program was built for.
    instances: Arc<[Arc<KernelInstance>]>,
}

/// A kernel on one device.
struct KernelInstance {
    module: Module,
    index: usize,
    variables: Option<Buffer<u8>>,
    /// The last global size that came with no local size, and the one chosen for it.
    chosen: Mutex<([u64; 3], [u32; 3])>,
    is_expected: Once,
}

impl KernelInstance {
    fn new(module: &Module, index: usize, variables: Option<Buffer<u8>>) -> Arc<Self> {
        Arc::new(Self {
            module: module.clone(),
            index,
            variables,
            chosen: Mutex::default(),
            is_expected: Once::new(),
        })
    }

    /// The kernel as it is compiled, with its implicit arguments.
    fn compiled(&self) -> &KernelInfo {
        &self.module.compiled_kernels()[self.index]
    }

    /// The kernel as a host sees it, without its implicit arguments.
    fn info(&self) -> &KernelInfo {
        self.module.kernels().get(self.index).unwrap_or(self.compiled())
    }

    fn code(&self) -> &dyn DeviceKernel {
        self.module.code(self.index).as_ref()
    }

    /// The first call looks in the cache, and may ask the compiler whether an earlier build had the same kernel.
    fn tier(&self) -> Option<Tier> {
        let _scope = self.module.device().shared.enter();
        self.code().tiering().tier()
    }

    /// Starts to compile tier 1, unless the process has not needed the compiler yet. Then this kernel is likely to be
    /// in the cache too.
    fn prepare_in_background(&self) {
        let shared = &self.module.device().shared;
        let services = &shared.services;
        if services.compiler.has_been_asked() && matches!(services.settings.policy(), Policy::WhenHot(_)) {
            let _scope = shared.enter();
            let since = Instant::now();
            let code = Arc::downgrade(self.module.code(self.index));
            services.promoter.run_ahead(move || {
                std::thread::sleep(GRACE.saturating_sub(since.elapsed()));
                if let Some(code) = code.upgrade() {
                    code.tiering().anticipate();
                }
            });
        }
    }

    /// The range to run, or `None` if it has no work-item.
    fn resolve(&self, size: WorkSize) -> Result<Option<Range>> {
        size.resolve(self.module.device(), self.info(), self.code(), |global| self.local_size_for(global))
    }

    /// The last choice is remembered, since choosing takes longer than a launch on a GPU does.
    fn local_size_for(&self, global: [u64; 3]) -> [u32; 3] {
        let mut chosen = self.chosen.lock();
        if chosen.0 != global {
            *chosen = (global, self.code().choose_local_size(global));
        }
        chosen.1
    }
}

impl Kernel {
    pub(crate) fn new(context: &Context, modules: &[Module], name: &str) -> Result<Self> {
        let find = |module: &Module| {
            let index = module.kernels().iter().position(|kernel| kernel.name == name)?;
            Some(
                variables::of(context, module).map(|variables| KernelInstance::new(module, index, variables)),
            )
        };
        let instances: Arc<[_]> = modules.iter().filter_map(find).collect::<Result<_>>()?;
        let Some(first) = instances.first() else {
            let names: Vec<_> = modules[0].kernels().iter().map(|kernel| &kernel.name).collect();
            return Err(Error::new(
                ErrorKind::KernelName,
                format!("there is no kernel {name:?}; the program has {names:?}"),
            ));
        };
        let kinds =
            |instance: &KernelInstance| instance.info().args.iter().map(|arg| arg.kind).collect::<Vec<_>>();
        let same = instances.len() == modules.len()
            && instances[1..].iter().all(|other| kinds(other) == kinds(first));
        ensure!(same, KernelDefinition, "kernel {name} does not have the same parameters on every device");
        let kernel = Self { context: context.clone(), instances };
        if modules[0].kernels().len() <= FEW_KERNELS {
            kernel.expect_launch();
        }
        Ok(kernel)
    }

    /// Says that the kernel will be launched, so that its tier 1 is compiled in the background meanwhile. Nothing
    /// happens if the program was built for several devices.
    pub fn expect_launch(&self) {
        if let [only] = &*self.instances {
            only.is_expected.call_once(|| only.prepare_in_background());
        }
    }

    /// The name, parameters and attributes.
    pub fn info(&self) -> &KernelInfo {
        self.instances[0].info()
    }

    /// The best tier that has code on the program's first device, if any has yet. After a rebuild, the first call may
    /// wait for the compiler to tell whether the kernel has changed.
    pub fn tier(&self) -> Option<Tier> {
        self.instances[0].tier()
    }

    /// The best tier that has code on `device`, if any has yet.
    pub fn tier_on(&self, device: &Device) -> Result<Option<Tier>> {
        Ok(self.on(device)?.tier())
    }

    /// Like [`Self::info`], with the memory that the kernel needs on `device`.
    pub fn info_on(&self, device: &Device) -> Result<&KernelInfo> {
        Ok(self.on(device)?.info())
    }

    /// The work-group sizes that suit the kernel on `device`.
    pub fn limits(&self, device: &Device) -> Result<KernelLimits> {
        Ok(self.on(device)?.code().limits())
    }

    /// The local size that a launch of `size` has on `device`, which the device chooses unless `size` or the kernel
    /// names one.
    pub fn local_size(&self, device: &Device, size: impl Into<WorkSize>) -> Result<[usize; 3]> {
        let range = self.on(device)?.resolve(size.into())?;
        let range = range.ok_or_else(|| Error::new(ErrorKind::GlobalSize, "the launch has no work-item"))?;
        Ok(range.local.map(|size| size as usize))
    }

    /// Checks that `arg` suits parameter number `index`, as a launch will.
    pub fn check_arg(&self, index: usize, arg: &Arg) -> Result<()> {
        arg.check(&self.context, self.info(), index)
    }

    fn on(&self, device: &Device) -> Result<&Arc<KernelInstance>> {
        self.instances.iter().find(|instance| instance.module.device() == device).ok_or_else(|| {
            Error::new(
                ErrorKind::NotBuilt,
                format!("kernel {} has not been built for {device:?}", self.info().name),
            )
        })
    }
}
