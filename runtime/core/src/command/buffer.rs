//! Commands that are checked and recorded once, and replayed many times.

use std::sync::Arc;

use bytemuck::Pod;

use super::replay::{Recorded, Replay};
use super::{Command, Operation};
use crate::error::ensure;
use crate::kernel::Launch;
use crate::{
    AsArg, Buffer, Context, Device, Error, ErrorKind, Event, Kernel, Place, Queue, Result, WorkSize,
};

/// Launches, copies and fills that [`Queue::replay`] runs in the order recorded, as one command. It holds their
/// buffers and kernels. Kernels warm up and change tier under a replay as they do in a queue.
///
/// It may be changed at any time. A replay that has been enqueued keeps the commands that it had then, and so does a
/// clone.
///
/// ```
/// # fn main() -> cruller::Result<()> {
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let kernel = context.build("kernel void add(global int *x, int by) { x[get_global_id(0)] += by; }")?.kernel("add")?;
/// let (queue, values) = (context.queue(), context.buffer::<i32>(2)?);
///
/// let mut frame = queue.command_buffer();
/// frame.fill(&values, 100)?;
/// // SAFETY: each of the two work-items touches its own element.
/// let add = unsafe { frame.launch(&kernel, 2, &[&values, &0]) }?;
/// for time in 1..4 {
///     // SAFETY: the kernel may add any number.
///     unsafe { frame.set_arg(add, 1, &time) }?;
///     queue.replay(&frame)?;
/// }
/// assert_eq!(queue.read(&values)?, [103, 103]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct CommandBuffer {
    context: Context,
    device: Device,
    replay: Replay,
}

/// A launch's place in its [`CommandBuffer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step(usize);

impl Queue {
    /// An empty command buffer, for any queue of this one's context and device.
    pub fn command_buffer(&self) -> CommandBuffer {
        CommandBuffer {
            context: self.context().clone(),
            device: self.device().clone(),
            replay: Replay::default(),
        }
    }

    /// Enqueues all of a command buffer's commands.
    pub fn replay(&self, commands: &CommandBuffer) -> Result<Event> {
        self.context().require_same(&commands.context, "command buffer")?;
        if *self.device() != commands.device {
            let reason = format!("the command buffer is for {:?}, not {:?}", commands.device, self.device());
            return Err(Error::new(ErrorKind::Device, reason));
        }
        self.enqueue(Command::Replay(commands.replay.clone()))
    }
}

impl CommandBuffer {
    /// Records a [launch](Queue::launch).
    ///
    /// # Safety
    /// As for [`Queue::launch`], at each replay.
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        size: impl Into<WorkSize>,
        args: &[&dyn AsArg],
    ) -> Result<Step> {
        let launch = Launch::new(&self.context, &self.device, kernel, size.into(), args)?;
        self.push(Operation::Launch(launch));
        Ok(Step(self.replay.steps.len() - 1))
    }

    /// Records a [copy](Queue::copy).
    pub fn copy<T: Pod>(&mut self, from: &Buffer<T>, to: &Buffer<T>) -> Result<()> {
        self.copy_box(from.at(0), to.at(0), [from.size(), 1, 1])
    }

    /// Records a [fill](Queue::fill).
    pub fn fill<T: Pod>(&mut self, buffer: &Buffer<T>, value: T) -> Result<()> {
        self.fill_box(buffer.at(0), [buffer.size(), 1, 1], bytemuck::bytes_of(&value))
    }

    /// Records a [copy of a box](Queue::copy_box).
    pub fn copy_box(&mut self, from: Place, to: Place, extent: [usize; 3]) -> Result<()> {
        Operation::copy(&self.context, from, to, extent).map(|copy| self.push(copy))
    }

    /// Records a [fill of a box](Queue::fill_box).
    pub fn fill_box(&mut self, place: Place, extent: [usize; 3], pattern: &[u8]) -> Result<()> {
        Operation::fill(&self.context, place, extent, pattern).map(|fill| self.push(fill))
    }

    /// Replaces argument number `index` of a recorded launch. After an error, nothing has changed.
    ///
    /// # Safety
    /// The launch must still be as [`Self::launch`] asks.
    pub unsafe fn set_arg(&mut self, step: Step, index: usize, arg: &dyn AsArg) -> Result<()> {
        let context = &self.context;
        self.replay.launch_to_change(step.0).ok_or_else(no_launch)?.set_arg(context, index, &arg.as_arg())
    }

    /// Replaces the work-items of a recorded launch. After an error, nothing has changed.
    ///
    /// # Safety
    /// The launch must still be as [`Self::launch`] asks.
    pub unsafe fn set_size(&mut self, step: Step, size: impl Into<WorkSize>) -> Result<()> {
        self.replay.launch_to_change(step.0).ok_or_else(no_launch)?.set_size(size.into())
    }

    /// Records a step that does nothing until it is [replaced](Self::replace).
    pub fn reserve(&mut self) -> Step {
        self.push(Operation::Empty);
        Step(self.replay.steps.len() - 1)
    }

    /// Puts the commands of `new` in the places of `steps`, one for each. So several changes can all be checked
    /// before any is made. After an error, nothing has changed.
    pub fn replace(&mut self, steps: &[Step], new: &Self) -> Result<()> {
        self.context.require_same(&new.context, "command buffer")?;
        let (ours, theirs) = (&mut self.replay.steps, &new.replay.steps);
        ensure!(self.device == new.device, Device, "the new commands are for {:?}", new.device);
        ensure!(
            steps.len() == theirs.len(),
            Value,
            "{} commands cannot replace {}",
            theirs.len(),
            steps.len()
        );
        ensure!(steps.iter().all(|step| step.0 < ours.len()), Value, "a step is not in this command buffer");
        steps.iter().zip(&**theirs).for_each(|(step, new)| Arc::make_mut(ours)[step.0] = new.clone());
        Ok(())
    }

    fn push(&mut self, operation: Operation) {
        Arc::make_mut(&mut self.replay.steps).push(Recorded::new(operation));
    }
}

fn no_launch() -> Error {
    Error::new(ErrorKind::Value, "the step is no launch of this command buffer")
}
