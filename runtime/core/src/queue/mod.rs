//! Queues, and the commands that only order others. Transfers and launches add theirs in their own modules.

mod scheduler;

use std::sync::Arc;

use scheduler::{Fence, Work};
pub(crate) use scheduler::{InFlight, Scheduler, Tell, Ticket};

use crate::{Context, Device, Event, Result, host};

/// How a queue behaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueOptions {
    /// A command may pass those that wait for events. Only wait lists and barriers then order commands.
    pub out_of_order: bool,
    /// Events keep their [`Times`](crate::Times).
    pub profiling: bool,
}

/// Commands for one device, which run in order. Clones are handles to the same queue.
///
/// A command starts when a thread waits for it, when the queue is flushed, or else about a millisecond after it
/// was enqueued. Dropping the queue cancels nothing.
#[derive(Clone)]
pub struct Queue {
    inner: Arc<Inner>,
    waits: Vec<Event>,
}

struct Inner {
    context: Context,
    device: Device,
    options: QueueOptions,
    scheduler: Arc<Scheduler>,
}

impl Drop for Inner {
    fn drop(&mut self) {
        if !crate::is_forked_child() {
            self.scheduler.close();
        }
    }
}

impl Context {
    /// A new in-order queue on the first device.
    pub fn queue(&self) -> Queue {
        self.queue_on(&self.devices()[0], QueueOptions::default()).expect("the device is one of ours")
    }

    /// A new queue on one of the context's devices.
    pub fn queue_on(&self, device: &Device, options: QueueOptions) -> Result<Queue> {
        if !self.devices().contains(device) {
            return Err(device.is_not_in("context"));
        }
        let scheduler = Scheduler::new(options);
        let inner = Arc::new(Inner { context: self.clone(), device: device.clone(), options, scheduler });
        Ok(Queue { inner, waits: Vec::new() })
    }
}

impl Queue {
    /// The queue's context.
    pub fn context(&self) -> &Context {
        &self.inner.context
    }

    /// The device that runs the queue's launches.
    pub fn device(&self) -> &Device {
        &self.inner.device
    }

    /// How the queue behaves.
    pub fn options(&self) -> QueueOptions {
        self.inner.options
    }

    /// A handle to this queue whose commands also wait for `events`, and fail if one of those does.
    #[must_use]
    pub fn after(&self, events: impl IntoIterator<Item = Event>) -> Self {
        Self { inner: self.inner.clone(), waits: self.waits.iter().cloned().chain(events).collect() }
    }

    /// An event that ends after those given to [`after`](Self::after), or without any, after every earlier command.
    pub fn marker(&self) -> Result<Event> {
        self.submit(
            Fence { after_all_earlier: self.waits.is_empty(), before_all_later: false },
            plain(|| Ok(())),
        )
    }

    /// A [marker](Self::marker) that no later command passes.
    pub fn barrier(&self) -> Result<Event> {
        self.submit(
            Fence { after_all_earlier: self.waits.is_empty(), before_all_later: true },
            plain(|| Ok(())),
        )
    }

    /// A command that does nothing but keep `value` alive until its turn.
    pub fn keep_alive(&self, value: impl Send + 'static) -> Result<Event> {
        self.enqueue(move || {
            drop(value);
            Ok(())
        })
    }

    /// Whether every command so far has ended.
    pub fn is_idle(&self) -> bool {
        self.inner.scheduler.is_idle()
    }

    /// Starts the commands so far on the queue's own thread, and returns at once.
    pub fn flush(&self) {
        if !crate::is_forked_child() {
            self.inner.scheduler.flush();
        }
    }

    /// Runs the commands so far to their end. If one failed on the device and no caller has been told, this says so.
    pub fn finish(&self) -> Result<()> {
        host::refuse_forked_child()?;
        self.inner.scheduler.finish()
    }

    pub(crate) fn enqueue(&self, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<Event> {
        self.submit(Fence::default(), plain(work))
    }

    pub(crate) fn enqueue_launch(
        &self,
        start: impl FnOnce() -> Result<Option<InFlight>> + Send + 'static,
    ) -> Result<Event> {
        self.submit(Fence::default(), Work { is_launch: true, start: Box::new(start) })
    }

    fn submit(&self, fence: Fence, work: Work) -> Result<Event> {
        host::refuse_forked_child()?;
        let Inner { context, scheduler, .. } = &*self.inner;
        self.waits.iter().try_for_each(|event| context.require_same(event.context(), "event"))?;
        let _scope = context.platform().shared.tracer.enter();
        scheduler.submit(context, self.waits.clone(), fence, work)
    }
}

fn plain(work: impl FnOnce() -> Result<()> + Send + 'static) -> Work {
    Work { is_launch: false, start: Box::new(|| work().map(|()| None)) }
}
