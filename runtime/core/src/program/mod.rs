//! From source or a binary to kernels.
//!
//! A [`Module`] is what one device has made of some source: an object, a library or an executable. A [`Program`]
//! is an executable module for each of a context's devices. Neither changes once it exists, so a rebuild is a new
//! one, and kernels of the old keep running.

mod binary;
mod builds;
mod envelope;
mod fat_binary;
mod first_release;
mod module;
mod recording;
mod source;
mod spirv;

use std::sync::{Arc, LazyLock};

pub use fat_binary::fat_binary;
pub use module::{Module, ModuleKind};
pub(crate) use recording::Recorder;
pub use recording::{RecordedKernel, Recording};
pub use source::Source;
pub use spirv::Spirv;

use crate::error::{contain, ensure};
use crate::{Context, Kernel, KernelInfo, Result};

/// Kernels that are ready to be launched. Clones are handles to the same program.
#[derive(Clone)]
pub struct Program {
    context: Context,
    modules: Arc<[Module]>,
}

impl Context {
    /// Builds `source` for every device, or finds it in the cache. Each kernel's own code is made at its first launch.
    ///
    /// ```
    /// # let context = cruller::Context::open(cruller::Settings::from_env())?;
    /// let error = context.build("kernel void broken() { oops; }").err().unwrap();
    /// assert!(error.to_string().contains("undeclared identifier 'oops'"));
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn build(&self, source: impl Into<Source>) -> Result<Program> {
        let source = source.into();
        Program::new(self, self.devices().iter().map(|device| device.build(&source)).collect::<Result<_>>()?)
    }

    /// Builds a SPIR-V module for every device, or finds it in the cache.
    pub fn build_spirv(&self, module: &Spirv) -> Result<Program> {
        Program::new(
            self,
            self.devices().iter().map(|device| device.build_spirv(module)).collect::<Result<_>>()?,
        )
    }

    /// Starts to build `source` on another thread, up to tier 1 of every kernel, so that no frame waits for the
    /// compiler.
    ///
    /// ```
    /// # let context = cruller::Context::open(cruller::Settings::from_env())?;
    /// let pending = context.build_in_background("kernel void idle() {}");
    /// while pending.poll().is_none() {
    ///     std::thread::yield_now(); // Draw a frame with the old kernel.
    /// }
    /// assert!(pending.wait()?.kernel("idle")?.tier().is_some());
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn build_in_background(&self, source: impl Into<Source>) -> PendingProgram {
        let context = self.clone();
        let source = source.into().in_working_directory();
        let build = move || {
            let program = context.build(source)?;
            program.modules.iter().try_for_each(Module::prepare)?;
            Ok(program)
        };
        let result: Arc<Build> = Arc::new(LazyLock::new(Box::new(|| contain(build))));
        // A build that nobody wants any more, as after a second edit of a file, is skipped.
        let wanted = Arc::downgrade(&result);
        let run = move || {
            if let Some(build) = wanted.upgrade() {
                LazyLock::force(&build);
            }
        };
        self.platform().in_background(run, drop);
        PendingProgram(result)
    }

    /// Opens a program binary, which `cruller build`, [`Precompile`](crate::Precompile) or [`Module::binary`] made, on
    /// every device.
    pub fn load(&self, binary: &[u8]) -> Result<Program> {
        let load = |device: &crate::Device| device.load(binary)?.into_executable();
        Program::new(self, self.devices().iter().map(load).collect::<Result<_>>()?)
    }
}

impl Program {
    /// A program of executable modules, for some of the context's devices.
    pub fn new(context: &Context, modules: Vec<Module>) -> Result<Self> {
        ensure!(!modules.is_empty(), NotBuilt, "the program has not been built for any device");
        for module in &modules {
            ensure!(
                module.kind() == ModuleKind::Executable,
                NotBuilt,
                "the program is compiled, but not linked"
            );
            if !context.devices().contains(module.device()) {
                return Err(module.device().is_not_in("context"));
            }
        }
        Ok(Self { context: context.clone(), modules: modules.into() })
    }

    /// The module of each device.
    pub fn modules(&self) -> &[Module] {
        &self.modules
    }

    /// The kernels, as the first device has them.
    pub fn kernels(&self) -> &[KernelInfo] {
        self.modules[0].kernels()
    }

    /// The kernel of that name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Kernel::new(&self.context, &self.modules, name)
    }
}

type Build = LazyLock<Result<Program>, Box<dyn FnOnce() -> Result<Program> + Send>>;

/// A build under way on another thread.
pub struct PendingProgram(Arc<Build>);

impl PendingProgram {
    /// The result, if there is one yet. This never blocks.
    pub fn poll(&self) -> Option<Result<Program>> {
        LazyLock::get(&self.0).cloned()
    }

    /// The result. A build that has not had its turn yet runs now, on this thread.
    pub fn wait(self) -> Result<Program> {
        crate::host::require_threads()?;
        LazyLock::force(&self.0).clone()
    }
}
