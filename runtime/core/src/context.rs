//! A context is the devices that share buffers, events and programs. Each object's module adds its constructors.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, ReentrantMutex};

use crate::error::ensure;
use crate::memory::SharedAllocations;
use crate::queue::{InFlight, Node, Runners};
use crate::sweep::WeakList;
use crate::workers::Workers;
use crate::{Device, Error, Executor, Platform, Result, Settings, host};

type ErrorHandler = Box<dyn Fn(&Error) + Send + Sync>;

/// Devices that share buffers, events and programs. Clones are handles to the same context.
///
/// ```
/// use cruller::{Context, DeviceKind, Settings};
///
/// let context = Context::open(Settings::default())?;
/// assert_eq!(context.devices()[0].kind(), DeviceKind::Cpu);
/// context.on_error(|error| eprintln!("a command failed: {error}"));
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone)]
pub struct Context(Arc<Inner>);

struct Inner {
    platform: Platform,
    devices: Vec<Device>,
    on_error: OnceLock<ErrorHandler>,
    undelivered_errors: Mutex<VecDeque<Error>>,
    /// Held while the handler runs. The handler may make a call that delivers errors itself.
    delivery: ReentrantMutex<()>,
    /// Used in place of the platform's workers, once the host has given an executor.
    workers: OnceLock<Workers>,
    /// One for each device.
    in_flight: Vec<Arc<InFlight>>,
    shared_allocations: SharedAllocations,
    user_events: WeakList<Node>,
}

impl Context {
    /// A context of the first device that `settings` offers.
    pub fn open(settings: Settings) -> Result<Self> {
        host::require_threads()?;
        let platform = Platform::new(settings);
        Self::new(&platform, platform.devices().get(..1).unwrap_or_default())
    }

    /// A context of some of a platform's devices.
    pub fn new(platform: &Platform, devices: &[Device]) -> Result<Self> {
        host::require_threads()?;
        ensure!(
            !devices.is_empty(),
            Device,
            "there is no device; OCL_DEVICES=cpu offers one on every machine"
        );
        if let Some(stranger) = devices.iter().find(|device| !platform.devices().contains(device)) {
            return Err(stranger.is_not_in("platform"));
        }
        cruller_host::process::watch_for_forks();
        Ok(Self(Arc::new(Inner {
            platform: platform.clone(),
            devices: devices.into(),
            on_error: OnceLock::new(),
            undelivered_errors: Mutex::default(),
            delivery: ReentrantMutex::default(),
            workers: OnceLock::new(),
            in_flight: devices.iter().map(|_| Arc::default()).collect(),
            shared_allocations: SharedAllocations::default(),
            user_events: WeakList::new(),
        })))
    }

    pub(crate) fn shared_allocations(&self) -> &SharedAllocations {
        &self.0.shared_allocations
    }

    pub(crate) fn user_events(&self) -> &WeakList<Node> {
        &self.0.user_events
    }

    /// Tells `handler`, on a thread of Cruller's, of each command that fails on its device. The first handler stays.
    pub fn on_error(&self, handler: impl Fn(&Error) + Send + Sync + 'static) {
        self.0.on_error.get_or_init(|| Box::new(handler));
    }

    /// Returns once the [handler](Self::on_error) has heard of every failure so far. It may run on this thread for
    /// that.
    pub fn deliver_errors(&self) {
        let Some(handler) = self.0.on_error.get() else { return };
        let _delivering = self.0.delivery.lock();
        let next = || self.0.undelivered_errors.lock().pop_front();
        while let Some(error) = next() {
            handler(&error);
        }
    }

    /// Has the host's job system help with this context's launches and large copies, in place of Cruller's worker
    /// threads. A context takes one executor only.
    ///
    /// Kernels whose groups [wait for each other](crate::KernelInfo::may_wait) keep Cruller's threads, since no job
    /// system promises to run jobs side by side.
    pub fn set_executor(&self, executor: impl Executor) -> Result<()> {
        let is_first =
            self.0.workers.set(self.platform().shared.workers.with_executor(Arc::new(executor))).is_ok();
        ensure!(is_first, Value, "the context has an executor already");
        Ok(())
    }

    pub(crate) fn workers(&self) -> &Workers {
        self.0.workers.get().unwrap_or(&self.platform().shared.workers)
    }

    pub(crate) fn runners(&self) -> &Runners {
        &self.platform().shared.runners
    }

    /// The commands that are under way on one of the context's devices.
    pub(crate) fn in_flight_on(&self, device: &Device) -> Result<&Arc<InFlight>> {
        let index = self.devices().iter().position(|own| own == device);
        index.map(|index| &self.0.in_flight[index]).ok_or_else(|| device.is_not_in("context"))
    }

    /// The platform of the devices.
    pub fn platform(&self) -> &Platform {
        &self.0.platform
    }

    /// The devices; there is at least one.
    pub fn devices(&self) -> &[Device] {
        &self.0.devices
    }

    pub(crate) fn report(&self, error: &Error) {
        let shared = &self.platform().shared;
        shared.trace_error(&error.to_string());
        if self.0.on_error.get().is_some() {
            self.0.undelivered_errors.lock().push_back(error.clone());
            let context = self.clone();
            shared.callbacks.submit(move |_| context.deliver_errors());
        }
    }

    /// Checks that `what`, which belongs to `owner`, may be used here.
    pub(crate) fn require_same(&self, owner: &Self, what: &str) -> Result<()> {
        ensure!(self == owner, Context, "the {what} belongs to another context");
        Ok(())
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
