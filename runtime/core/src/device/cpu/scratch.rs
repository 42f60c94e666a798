//! The memory that one thread runs kernels in.

use std::io;

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;
use cruller_host::stack::Stack;
use memmap2::MmapMut;

use crate::device::DeviceError;

const LEAST_MEMORY: usize = 64 << 10;
/// Scratch with more memory than this, or a larger stack, goes back to the system after each launch.
const MOST_KEPT: usize = 16 << 20;

/// What a launch needs on each thread, in bytes.
#[derive(Clone, Copy)]
pub struct ScratchSize {
    pub memory: usize,
    pub stack: usize,
}

pub struct Scratch {
    /// For a work-group's variables.
    pub memory: MmapMut,
    /// Kernels never run on the thread's own stack, which may be a small fiber's.
    pub stack: Stack,
}

impl Scratch {
    fn new(needs: ScratchSize) -> io::Result<Box<Self>> {
        let memory = MmapMut::map_anon(needs.memory.max(LEAST_MEMORY))?;
        Ok(Box::new(Self { memory, stack: Stack::new(needs.stack)? }))
    }

    fn size(&self) -> ScratchSize {
        ScratchSize { memory: self.memory.len(), stack: self.stack.size() }
    }
}

type Slot = CachePadded<AtomicCell<Option<Box<Scratch>>>>;

/// Scratch that is not in use. Borrowing one that is large enough takes no lock and makes no system call.
pub struct ScratchPool {
    slots: Box<[Slot]>,
    most_kept: usize,
}

/// Goes back to its slot when dropped.
pub struct ScratchGuard<'a> {
    scratch: Option<Box<Scratch>>,
    slot: usize,
    pool: &'a ScratchPool,
}

impl ScratchPool {
    /// Maps nothing yet. Threads of the host's may launch beside our `threads`, so there are more slots than that.
    pub fn new(threads: usize) -> Self {
        Self { slots: (0..2 * threads).map(|_| Slot::default()).collect(), most_kept: MOST_KEPT }
    }

    /// A pool with enough scratch for `threads` at once, which it keeps however large that is.
    pub fn filled(threads: usize, needs: ScratchSize) -> Result<Self, DeviceError> {
        let slot = |_| Ok(AtomicCell::new(Some(Scratch::new(needs)?)).into());
        let slots = (0..threads).map(slot).collect::<io::Result<_>>().map_err(|error| needs.unmet(&error))?;
        Ok(Self { slots, most_kept: usize::MAX })
    }

    pub fn borrow(&self, needs: ScratchSize) -> Result<ScratchGuard<'_>, DeviceError> {
        // The search starts from a hash of a stack address. So a thread mostly gets the scratch that it had last time,
        // which is still in its cache.
        let first = ((&raw const needs).addr() >> 16).wrapping_mul(0x9e37_79b9) >> 16;
        let mut order = (first..first + self.slots.len()).map(|index| index % self.slots.len());
        let found = order.find_map(|slot| Some((slot, self.slots[slot].take()?)));
        let (slot, spare) = found.unzip();
        let wanted = spare.as_ref().map_or(needs, |spare| spare.size().max(needs));
        let scratch = match spare.filter(|spare| spare.size().holds(needs)) {
            Some(fitting) => fitting,
            None => Scratch::new(wanted).map_err(|error| needs.unmet(&error))?,
        };
        Ok(ScratchGuard { scratch: Some(scratch), slot: slot.unwrap_or(first), pool: self })
    }
}

impl ScratchSize {
    fn holds(self, other: Self) -> bool {
        self.memory >= other.memory && self.stack >= other.stack
    }

    fn max(self, other: Self) -> Self {
        Self { memory: self.memory.max(other.memory), stack: self.stack.max(other.stack) }
    }

    fn unmet(self, error: &io::Error) -> DeviceError {
        let bytes = self.memory + self.stack;
        DeviceError::OutOfResources(format!("no {bytes} bytes for a work-group's memory: {error}"))
    }
}

impl ScratchGuard<'_> {
    pub fn scratch(&mut self) -> &mut Scratch {
        self.scratch.as_mut().expect("it is taken only on drop")
    }
}

impl Drop for ScratchGuard<'_> {
    fn drop(&mut self) {
        let ScratchPool { slots, most_kept } = self.pool;
        let limit = ScratchSize { memory: *most_kept, stack: *most_kept };
        let mut unplaced = self.scratch.take().filter(|scratch| limit.holds(scratch.size()));
        // What another thread has left in the slot meanwhile moves on to the next.
        for index in self.slot..self.slot + slots.len() {
            let Some(scratch) = unplaced else { break };
            unplaced = slots[index % slots.len()].swap(Some(scratch));
        }
    }
}
