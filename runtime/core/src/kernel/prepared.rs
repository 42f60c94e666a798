//! Launches that the host runs on its own threads, outside any queue.

use std::ops::Range;

use cruller_host::float::DefaultFloatMode;

use super::launch::{Arguments, Launch};
use crate::device::Turn;
use crate::device::cpu::DirectLaunch;
use crate::error::ensure;
use crate::memory::Residence;
use crate::{AsArg, Context, DeviceKind, Error, ErrorKind, Kernel, Result, Tier, WorkSize, host};

/// A launch on the CPU that is checked and compiled already, and cut into [parts](Self::parts). Any thread may run
/// any of them, as an engine's jobs or its audio thread do. It holds its buffers.
///
/// Running it allocates nothing, takes no lock and makes no system call, unless the kernel prints or is checked, a GPU
/// has used one of its buffers since the last run, or more threads run it at once than the CPU device has compute
/// units. Tier 2 is compiled in the background from the start, and runs as soon as it is there.
///
/// ```
/// # fn main() -> cruller::Result<()> {
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let program = context.build("kernel void gain(global float *x, float by) { x[get_global_id(0)] *= by; }")?;
/// let block = context.buffer_from(&[1.0f32; 256])?;
/// let mut gain = context.prepare_launch(&program.kernel("gain")?, 256, &[&block, &1.0f32])?;
///
/// // On the audio thread:
/// gain.set_arg(1, &0.5f32)?;
/// // SAFETY: each work-item touches its own element, and no command uses the block meanwhile.
/// unsafe { gain.run() }?;
/// assert_eq!(context.queue().read(&block)?, [0.5; 256]);
/// # Ok(())
/// # }
/// ```
pub struct PreparedLaunch {
    context: Context,
    launch: Launch,
    direct: DirectLaunch,
}

impl Context {
    /// Checks a launch on the context's CPU as [`Queue::launch`](crate::Queue::launch) does, and waits for the
    /// kernel's first code. No command may be writing its buffers meanwhile.
    pub fn prepare_launch(
        &self,
        kernel: &Kernel,
        size: impl Into<WorkSize>,
        args: &[&dyn AsArg],
    ) -> Result<PreparedLaunch> {
        host::require_threads()?;
        let cpu = self.devices().iter().find(|device| device.kind() == DeviceKind::Cpu);
        let cpu = cpu.ok_or_else(|| {
            Error::new(ErrorKind::Device, "only a context with the CPU can prepare a launch")
        })?;
        let launch = Launch::new(self, cpu, kernel, size.into(), args)?;
        let range =
            launch.range.ok_or_else(|| Error::new(ErrorKind::GlobalSize, "the launch has no work-item"))?;
        ensure!(range.is_uniform(), GroupSize, "a prepared launch's local size must divide its global size");
        let _scope = cpu.shared.enter();
        let mut args = Arguments::new();
        launch.resolve(&Turn::unqueued(self.workers()), &mut args)?;
        launch.record(&range, &args);
        let code = launch.kernel.module.code(launch.kernel.index).clone();
        let direct = DirectLaunch::new(code, &range, &args, self.workers().most_threads())?;
        drop(args);
        Ok(PreparedLaunch { context: self.clone(), launch, direct })
    }
}

impl PreparedLaunch {
    /// How many parts there are. Each is a work-group, or a run of work-items if the kernel cannot tell. A launch
    /// whose groups [keep their order](crate::ItemOrder::Total) is one part.
    pub fn parts(&self) -> u64 {
        self.direct.parts()
    }

    /// The tier of the code that would run now.
    pub fn tier(&self) -> Tier {
        self.direct.tier()
    }

    /// Replaces argument number `index`. With a plain value or a buffer, and for a kernel of up to 16 arguments, this
    /// keeps the promises of a run. The exception is the first change that makes two buffers overlap.
    pub fn set_arg(&mut self, index: usize, arg: &dyn AsArg) -> Result<()> {
        host::require_threads()?;
        self.launch.set_arg(&self.context, index, &arg.as_arg())?;
        let _mode = DefaultFloatMode::enter();
        let mut args = Arguments::new();
        self.launch.resolve(&Turn::unqueued(self.context.workers()), &mut args)?;
        self.direct.set_args(&args);
        Ok(())
    }

    /// Runs all the parts on the calling thread.
    ///
    /// # Safety
    /// As for [`Self::run_parts`].
    pub unsafe fn run(&self) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.run_parts(0..self.parts()) }
    }

    /// Runs some of the parts on the calling thread. Groups that [wait for each other](crate::KernelInfo::may_wait)
    /// must each get a thread of their own.
    ///
    /// # Safety
    /// As for [`Queue::launch`](crate::Queue::launch). No queue orders this call, so each command that writes one of
    /// the buffers, or uses one that the kernel writes, must have ended or not be enqueued yet.
    pub unsafe fn run_parts(&self, parts: Range<u64>) -> Result<()> {
        host::require_threads()?;
        let count = self.parts();
        ensure!(
            parts.start <= parts.end && parts.end <= count,
            Value,
            "parts {parts:?} are not within 0..{count}"
        );
        if parts.is_empty() {
            return Ok(());
        }
        let _mode = DefaultFloatMode::enter();
        let turn = Turn::unqueued(self.context.workers());
        self.launch.uses().try_for_each(|usage| usage.acquire(Residence::Host, &turn).map(drop))?;
        // SAFETY: the parts exist, `self` holds the buffers, and the caller answers for the kernel.
        let records = unsafe { self.direct.run(parts) }?;
        Ok(self.launch.finish(&records, &turn)?)
    }
}
