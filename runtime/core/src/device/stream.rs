//! The traits of an *accelerator*: a device that has memory of its own, and takes work on asynchronous streams.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use cruller_abi::Argument;
use cruller_host::descriptor;

use super::{DeviceError, DeviceKernel, Turn};
use crate::ExternalMemory;
use crate::pitched::{Extent, Pitched};

pub(crate) trait Accelerator: Send + Sync {
    /// `size` bytes with any contents, aligned to [`BASE_ALIGNMENT`](crate::BASE_ALIGNMENT).
    fn allocate(self: Arc<Self>, size: usize) -> Result<Box<dyn DeviceAllocation>, DeviceError>;

    /// Lets every accelerator reach these pages of the host's without a copy, for as long as the result lives.
    ///
    /// # Safety
    /// They must stay mapped for that long, and no other allocation may share them.
    unsafe fn pin(self: Arc<Self>, pages: Range<u64>) -> Result<Pin, DeviceError>;

    /// Zeroed memory that the host and every such device reach at one address.
    fn allocate_shared(self: Arc<Self>, size: usize) -> Result<Box<dyn DeviceAllocation>, DeviceError>;

    /// `size` bytes of another API's `memory`, of whose descriptor this is a duplicate.
    fn import_memory(
        self: Arc<Self>,
        descriptor: descriptor::Owned,
        memory: &ExternalMemory,
        size: usize,
    ) -> Result<Box<dyn DeviceAllocation>, DeviceError>;

    fn import_semaphore(
        self: Arc<Self>,
        descriptor: descriptor::Owned,
    ) -> Result<Arc<dyn DeviceSemaphore>, DeviceError>;

    fn open_stream(self: Arc<Self>) -> Result<Arc<dyn Stream>, DeviceError>;

    /// An empty graph, for this device's streams.
    fn graph(self: Arc<Self>) -> Box<dyn Graph>;
}

/// Freed when dropped, which must be after all work on it has ended.
pub(crate) trait DeviceAllocation: Send + Sync {
    fn address(&self) -> u64;
}

/// A binary semaphore that another API has too.
pub(crate) trait DeviceSemaphore: Send + Sync {
    /// # Safety
    /// The semaphore must live until `stream`, which is its own device's, has passed it.
    unsafe fn pass(&self, action: SemaphoreAction, stream: &dyn Stream) -> Result<(), DeviceError>;
}

/// What a stream does at a semaphore.
#[derive(Clone, Copy)]
pub(crate) enum SemaphoreAction {
    Signal,
    Wait,
}

pub(crate) type Pin = Box<dyn Send + Sync>;

/// A command with every address resolved.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    Launch { kernel: &'a dyn DeviceKernel, range: &'a cruller_abi::Range, args: &'a [Argument<'a>] },
    Copy { from: Side, to: Side, extent: Extent },
    Fill { to: Side, extent: Extent, pattern: &'a [u8] },
}

/// A box that is copied or filled.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Host(Pitched),
    Device(Pitched),
}

impl Side {
    pub fn pitched(self) -> Pitched {
        let (Self::Host(pitched) | Self::Device(pitched)) = self;
        pitched
    }

    /// Another box in the same kind of memory.
    #[must_use]
    pub fn moved_to(self, pitched: Pitched) -> Self {
        match self {
            Self::Host(_) => Self::Host(pitched),
            Self::Device(_) => Self::Device(pitched),
        }
    }
}

/// Work that a device does in order. Any number of threads may add to it.
///
/// A *position* names all the work that a stream had when it was taken. The positions of one device's streams are
/// all different, and rise with time.
pub(crate) trait Stream: Any + Send + Sync {
    fn accelerator(&self) -> &Arc<dyn Accelerator>;

    /// Adds `work`, of which at least one side is the device's. A launch that prints or is checked is waited for,
    /// and its `printf` records are returned.
    ///
    /// # Safety
    /// Each address must stay valid until the stream has passed the work. A launch must be as for
    /// [`DeviceKernel::run`].
    unsafe fn submit(&self, work: Work<'_>, turn: &Turn) -> Result<Vec<u8>, DeviceError>;

    /// Makes later work wait for `point`, which is another stream's.
    fn follow(&self, point: &StreamPoint, turn: &Turn) -> Result<(), DeviceError>;

    /// Whether the stream has so much work that adding more may block.
    fn is_full(&self) -> bool;

    /// Waits until it is no longer [full](Self::is_full).
    fn make_room(&self);

    /// Has the device start all the work so far. Otherwise some may be held back until anything waits or polls.
    fn flush(&self);

    /// The position after all the work so far.
    fn position(&self) -> u64;

    /// Records an event, so that a wait for the work so far does not include later work.
    fn mark(&self);

    /// Times the work that is added until the result is stopped.
    fn start_stopwatch(&self) -> Result<Box<dyn Stopwatch>, DeviceError>;

    /// How the work up to `position` has ended, if it is known to have. This asks nothing of the device.
    ///
    /// Work has ended only once the host's memory has its results, and all that it followed has ended too.
    fn outcome(&self, position: u64) -> Option<Result<(), DeviceError>>;

    /// Asks the device whether the work up to `position` has ended, and brings [`Self::outcome`] up to date.
    fn poll(&self, position: u64);

    /// Blocks until `position` has an [outcome](Self::outcome), and gives that.
    fn wait(&self, position: u64) -> Result<(), DeviceError>;
}

/// A position, with its stream.
#[derive(Clone)]
pub(crate) struct StreamPoint {
    pub stream: Arc<dyn Stream>,
    pub position: u64,
}

impl StreamPoint {
    pub fn end_of(stream: &Arc<dyn Stream>) -> Self {
        Self { stream: stream.clone(), position: stream.position() }
    }

    pub fn is_on(&self, stream: &Arc<dyn Stream>) -> bool {
        Arc::ptr_eq(&self.stream, stream)
    }

    pub fn outcome(&self) -> Option<Result<(), DeviceError>> {
        self.stream.outcome(self.position)
    }

    pub fn wait(&self) -> Result<(), DeviceError> {
        self.stream.wait(self.position)
    }

    /// Orders what `turn` does next after this point: on the device if the turn has a stream, and otherwise by
    /// blocking.
    pub fn precede(&self, turn: &Turn) -> Result<(), DeviceError> {
        match (self.outcome(), turn.stream) {
            (Some(outcome), _) => outcome,
            (None, Some(stream)) if self.is_on(stream) => Ok(()),
            (None, Some(stream)) => stream.follow(self, turn),
            (None, None) => turn.may_block().and_then(|()| self.wait()),
        }
    }
}

impl PartialEq for StreamPoint {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position && self.is_on(&other.stream)
    }
}

impl Eq for StreamPoint {}

pub(crate) trait Stopwatch {
    /// `tell` is given the device's own times, on the [clock](crate::clock), before the work counts as ended. It
    /// must not use a stream.
    fn stop(self: Box<Self>, tell: Box<dyn FnOnce(Range<u64>) + Send>);
}

/// A list of steps that a stream takes as one piece of work.
pub(crate) trait Graph: Send {
    /// Sets step number `index`, which is at most one past the last, to some work or none. Returns whether such work
    /// can be in a graph yet. A launch cannot while the tiers still time it.
    fn set(&mut self, index: usize, work: Option<Work<'_>>, turn: &Turn) -> Result<bool, DeviceError>;

    /// # Safety
    /// As for [`Stream::submit`], for each step.
    unsafe fn submit(&mut self, stream: &dyn Stream, turn: &Turn) -> Result<(), DeviceError>;
}
