//! A platform is one set of settings with the devices, cache and background threads that follow from it.
//!
//! Nothing here is global, so a process may have several, and opening one starts no thread.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cruller_cache::Cache;
use cruller_host::float::DefaultFloatMode;
use cruller_host::pool::{Pool, PoolOptions};
use cruller_host::thread::CALLBACK_STACK_SIZE;
use cruller_tiers::Promoter;
use tracing::dispatcher::DefaultGuard;

use crate::compiler::{CompileEvent, CompilerClient};
use crate::device::{self, DeviceInfo, InheritedProfiles, Services};
use crate::memory::Recycler;
use crate::program::Recorder;
use crate::queue::Runners;
use crate::settings::{Settings, Threads};
use crate::trace::Tracer;
use crate::workers::Workers;
use crate::{DeviceKind, Error, output};

/// The devices that one set of [`Settings`] offers. Clones are handles to the same platform.
///
/// ```
/// use cruller::{Context, Platform, Settings};
///
/// let platform = Platform::new(Settings::from_env());
/// let widest = platform.devices().iter().max_by_key(|device| device.info().compute_units).unwrap();
/// let context = Context::new(&platform, &[widest.clone()])?;
/// assert!(context.queue().device() == widest);
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone)]
pub struct Platform {
    pub(crate) shared: Arc<PlatformShared>,
    devices: Arc<[Device]>,
}

/// What every object of a platform can reach.
pub(crate) struct PlatformShared {
    pub services: Arc<Services>,
    pub tracer: Tracer,
    pub recorder: Option<Recorder>,
    /// One thread, so that an event's callbacks come in order. They never run on a thread that is waiting for
    /// a command, as that thread may hold a lock that they take.
    pub callbacks: Pool,
    pub runners: Runners,
    pub workers: Workers,
    pub recycler: Arc<Recycler>,
    builders: Pool,
    pending_builds: AtomicUsize,
}

impl Platform {
    /// Finds the devices that `settings` asks for. Those that this machine lacks are left out.
    pub fn new(settings: Settings) -> Self {
        let tracer = Tracer::new(&settings);
        let _scope = (tracer.enter(), DefaultFloatMode::enter());
        let cache = match settings.cache_folder() {
            Some(folder) => Cache::on_disk(folder, settings.cache_size.0),
            None => Cache::in_memory(),
        };
        let recorder = settings.record.as_deref().and_then(open_recorder);
        let pool = |name, most_threads| {
            Pool::new(PoolOptions {
                most_threads,
                stack_size: CALLBACK_STACK_SIZE,
                ..PoolOptions::named(name)
            })
        };
        let threads = settings.threads.count();
        let shared = Arc::new(PlatformShared {
            services: Arc::new(Services {
                compiler: CompilerClient::new(&settings),
                settings,
                cache,
                promoter: Promoter::new(),
                inherited_profiles: InheritedProfiles::default(),
            }),
            tracer,
            recorder,
            callbacks: pool("cruller-notify", 1),
            runners: Runners::new(threads),
            workers: Workers::new(threads),
            recycler: Arc::default(),
            builders: pool("cruller-build", Threads::Percent(50).count()),
            pending_builds: AtomicUsize::new(0),
        });
        let implementations = device::open(&shared.services).into_iter();
        let devices =
            implementations.map(|implementation| Device { implementation, shared: shared.clone() }).collect();
        Self { shared, devices }
    }

    /// The devices, in the order that the settings gave.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The settings that the platform was opened with.
    pub fn settings(&self) -> &Settings {
        &self.shared.services.settings
    }

    /// The cache of builds and finished code.
    pub fn cache(&self) -> &Cache {
        &self.shared.services.cache
    }

    /// Background builds that have not finished: what a loading screen waits for.
    pub fn pending_builds(&self) -> usize {
        self.shared.pending_builds.load(Ordering::Acquire)
    }

    /// Promotions to tier 2 that are queued or under way.
    pub fn pending_promotions(&self) -> usize {
        self.shared.services.promoter.pending()
    }

    /// Starts no promotion until the [`Hold`] is dropped, as for a busy scene. Builds are never held, since
    /// someone may be waiting for them.
    ///
    /// ```
    /// # let context = cruller::Context::open(cruller::Settings::default())?;
    /// let hold = context.platform().hold_promotions();
    /// // A busy scene plays here, with no compile beside it.
    /// drop(hold);
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn hold_promotions(&self) -> Hold {
        let promoter = self.shared.services.promoter.clone();
        promoter.hold();
        Hold(promoter)
    }

    /// Runs `build` on a background thread, then `done` with its result. It counts among the
    /// [pending builds](Self::pending_builds) until `build` returns.
    pub fn in_background<T>(
        &self,
        build: impl FnOnce() -> T + Send + 'static,
        done: impl FnOnce(T) + Send + 'static,
    ) where
        T: Send + 'static,
    {
        // The count falls even if `build` panics.
        struct Pending(Arc<PlatformShared>);
        impl Drop for Pending {
            fn drop(&mut self) {
                self.0.pending_builds.fetch_sub(1, Ordering::Release);
            }
        }
        self.shared.pending_builds.fetch_add(1, Ordering::Relaxed);
        let pending = Pending(self.shared.clone());
        self.shared.builders.submit(move |_| {
            let built = build();
            let callbacks = pending.0.callbacks.clone();
            drop(pending);
            callbacks.submit(move |_| done(built));
        });
    }

    /// Has `watcher` told of each compile from now on, on the thread that waits for it. It then gets the dumps, which
    /// otherwise go to stderr. A platform has one watcher, and keeps the first.
    ///
    /// ```
    /// # let context = cruller::Context::open(cruller::Settings::default().cache_size(0))?;
    /// let (sender, compiled) = std::sync::mpsc::channel();
    /// context.platform().watch_compiles(move |event| {
    ///     if let cruller::CompileEvent::Compiled { kernel, .. } = event {
    ///         sender.send(kernel.to_owned()).ok();
    ///     }
    /// });
    /// context.build("kernel void clear(global int *x) { *x = 0; }")?.modules()[0].prepare()?;
    /// assert_eq!(compiled.recv().unwrap(), "clear");
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn watch_compiles(&self, watcher: impl Fn(CompileEvent<'_>) + Send + Sync + 'static) {
        self.shared.services.compiler.watcher.get_or_init(|| Box::new(watcher));
    }

    /// Puts a failure in the trace.
    pub fn trace_error(&self, reason: &str) {
        self.shared.trace_error(reason);
    }
}

fn open_recorder(path: &Path) -> Option<Recorder> {
    let complain = |error: &_| {
        output::print(format_args!("cruller: OCL_RECORD: cannot add to {}: {error}\n", path.display()));
    };
    Recorder::open(path).inspect_err(complain).ok()
}

impl PlatformShared {
    /// Must be held while a thread works for Cruller. It selects our tracing subscriber, and masks any floating-point
    /// traps that the host has enabled, as even the trace's timestamps and the cache's bookkeeping could raise one.
    pub(crate) fn enter(&self) -> (Option<DefaultGuard>, DefaultFloatMode) {
        (self.tracer.enter(), DefaultFloatMode::enter())
    }

    pub(crate) fn trace_error(&self, reason: &str) {
        let _scope = self.enter();
        tracing::warn!("{reason}");
    }
}

/// Keeps promotions from starting while it lives.
#[must_use = "promotions go on as soon as this is dropped"]
pub struct Hold(Promoter);

impl Drop for Hold {
    fn drop(&mut self) {
        if !crate::has_lost_threads() {
            self.0.release();
        }
    }
}

/// Something that runs kernels.
#[derive(Clone)]
pub struct Device {
    pub(crate) implementation: Arc<dyn device::DeviceImpl>,
    pub(crate) shared: Arc<PlatformShared>,
}

impl Device {
    /// What the device is, and its limits.
    pub fn info(&self) -> &DeviceInfo {
        self.implementation.info()
    }

    /// The back end that compiles for the device. Unlike [`Self::info`], this never starts a GPU's driver.
    pub fn kind(&self) -> DeviceKind {
        self.implementation.kind()
    }

    /// What a [fat binary](crate::fat_binary) calls the device's code, such as `x86_64-linux/x86-64-v3`.
    pub fn target(&self) -> String {
        self.implementation.targets().swap_remove(0)
    }

    /// Whether kernels work on the host's memory in place.
    pub fn shares_host_memory(&self) -> bool {
        self.implementation.accelerator().is_none()
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.shared.services.settings
    }

    pub(crate) fn compiler(&self) -> &CompilerClient {
        &self.shared.services.compiler
    }

    pub(crate) fn is_not_in(&self, place: &str) -> Error {
        Error::new(crate::ErrorKind::Device, format!("{} is not a device of this {place}", self.info().name))
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.implementation, &other.implementation)
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.info().name)
    }
}
