//! Runs a command buffer: step by step, or on an accelerator as one graph.
//!
//! A graph holds fixed code, and the tiers cannot time its launches. So steps go one by one until every launch has the
//! code that it will keep, and again whenever a change to one breaks that code's guards.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::Operation;
use crate::device::{DeviceError, ExpectedTime, Graph, Stream, StreamPoint, Turn};
use crate::kernel::Launch;
use crate::memory::{Residence, TransferLocks};

/// Clones share all that neither has changed.
#[derive(Clone, Default)]
pub(crate) struct Replay {
    pub(super) steps: Arc<Vec<Recorded>>,
    graph: Arc<Mutex<Option<KeptGraph>>>,
}

#[derive(Clone)]
pub(super) struct Recorded {
    operation: Arc<Operation>,
    /// Unique in the process, and new after each change, so that a graph can tell whether its step is up to date.
    revision: u64,
}

struct KeptGraph {
    graph: Box<dyn Graph>,
    /// What each of its steps was made from.
    revisions: Vec<u64>,
}

fn new_revision() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed)
}

impl Recorded {
    pub fn new(operation: Operation) -> Self {
        Self { operation: Arc::new(operation), revision: new_revision() }
    }
}

impl Replay {
    pub(super) fn launch_to_change(&mut self, index: usize) -> Option<&mut Launch> {
        let step = Arc::make_mut(&mut self.steps).get_mut(index)?;
        step.revision = new_revision();
        if let Operation::Launch(launch) = Arc::make_mut(&mut step.operation) { Some(launch) } else { None }
    }

    fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.steps.iter().map(|step| &*step.operation)
    }

    /// # Safety
    /// As for [`Command::start`](super::Command::start).
    pub unsafe fn start(&self, turn: &Turn) -> Result<(), DeviceError> {
        if let Some(stream) = turn.stream
            && self.operations().all(Operation::suits_a_graph)
            // SAFETY: the caller's promise is the same.
            && unsafe { self.start_as_graph(stream, turn) }?
        {
            return Ok(());
        }
        // A step that would block could not be retried, as those before it would then run twice.
        turn.may_block()?;
        // SAFETY: as above.
        self.operations().try_for_each(|operation| unsafe { operation.start(turn) })
    }

    /// Returns whether every step could be in the graph. If not, none has been started.
    ///
    /// # Safety
    /// As for [`Self::start`].
    unsafe fn start_as_graph(&self, stream: &Arc<dyn Stream>, turn: &Turn) -> Result<bool, DeviceError> {
        let mut kept = turn.lock(|| self.graph.try_lock(), || self.graph.lock())?;
        // A clone of the command buffer may have had more steps.
        kept.take_if(|kept| kept.revisions.len() > self.steps.len());
        let new = || KeptGraph { graph: stream.accelerator().clone().graph(), revisions: Vec::new() };
        let KeptGraph { graph, revisions } = kept.get_or_insert_with(new);
        let transfers = || self.operations().flat_map(Operation::transfers);
        let _locks = TransferLocks::take(transfers(), turn)?;
        for (index, Recorded { operation, revision }) in self.steps.iter().enumerate() {
            if revisions.get(index) == Some(revision) {
                operation.uses().try_for_each(|usage| usage.acquire(Residence::Device, turn).map(drop))?;
                continue;
            }
            let suits = match operation.with_work(turn, |work| graph.set(index, Some(work), turn))? {
                Some(suits) => suits,
                None => graph.set(index, None, turn)?,
            };
            if !suits {
                return Ok(false);
            }
            revisions.resize(revisions.len().max(index + 1), 0);
            revisions[index] = *revision;
        }
        let _span = tracing::info_span!("replay", steps = self.steps.len()).entered();
        // SAFETY: every step's bytes have been acquired, and the caller keeps them alive.
        unsafe { graph.submit(&**stream, &Turn { begin: &|_| (turn.begin)(ExpectedTime::Short), ..*turn }) }?;
        let end = StreamPoint::end_of(stream);
        transfers().for_each(|usage| usage.ends_at(&end));
        Ok(true)
    }
}
