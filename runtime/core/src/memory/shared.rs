//! Shared virtual memory: bytes that have one address for the host and for kernels, so that they may hold pointers.
//!
//! Nothing is tracked or copied here. The CPU has the host's memory anyway, and a GPU's driver moves pages on demand.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use cruller_abi::Argument;
use cruller_abi::checks::UNBOUNDED;
use parking_lot::RwLock;

use super::allocation::SLACK;
use crate::device::{DeviceAllocation, Turn};
use crate::error::ensure;
use crate::{Context, Device, Result};

/// How far a device shares virtual memory with the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    /// Not at all.
    None,
    /// Only [`SharedMemory`], which the host leaves alone while a kernel uses it.
    Coarse,
    /// Any memory of the host's, at any time, and with atomics.
    System,
}

/// Zeroed bytes whose address means the same to the host and to kernels. Clones are handles to the same memory.
///
/// A launch keeps the memory that its arguments point into. What a kernel reaches through stored pointers, the host
/// must keep.
///
/// ```
/// # fn main() -> cruller::Result<()> {
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let source = "kernel void follow(global long *words) { *(global long *)words[0] = 7; }";
/// let memory = context.shared_memory(16)?;
/// let words = memory.as_ptr().cast::<u64>();
/// // SAFETY: there are two words, and the host touches them only before and after the launch.
/// unsafe {
///     words.write(words.add(1) as u64);
///     context.queue().launch(&context.build(source)?.kernel("follow")?, 1, &[&memory])?.wait()?;
///     assert_eq!(words.add(1).read(), 7);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct SharedMemory(Arc<SharedAllocation>);

struct SharedAllocation {
    context: Context,
    memory: Box<dyn DeviceAllocation>,
    size: usize,
}

/// A context's shared allocations, by their addresses.
#[derive(Default)]
pub(crate) struct SharedAllocations(RwLock<BTreeMap<u64, Weak<SharedAllocation>>>);

/// A pointer as a launch holds it.
#[derive(Clone)]
pub(crate) struct Pointer {
    address: u64,
    allocation: Option<SharedMemory>,
}

impl Context {
    /// So many bytes of shared virtual memory, aligned to [`BASE_ALIGNMENT`](crate::BASE_ALIGNMENT).
    pub fn shared_memory(&self, size: usize) -> Result<SharedMemory> {
        self.buffer_size::<u8>(size)?;
        let sharing = || self.devices().iter().filter(|device| device.info().sharing > Sharing::None);
        ensure!(sharing().next().is_some(), Device, "no device of the context shares virtual memory");
        let memory: Box<dyn DeviceAllocation> =
            match sharing().find_map(|device| device.implementation.accelerator()) {
                Some(accelerator) => accelerator.allocate_shared(size + SLACK)?,
                None => {
                    let allocation = self.allocate(size)?;
                    allocation.ready(0..0, &Turn::unqueued(self.workers()))?;
                    Box::new(allocation)
                }
            };
        let allocation = Arc::new(SharedAllocation { context: self.clone(), memory, size });
        self.shared_allocations().0.write().insert(allocation.memory.address(), Arc::downgrade(&allocation));
        Ok(SharedMemory(allocation))
    }

    /// The shared memory that `pointer` points into, or just past.
    pub fn shared_memory_at<T>(&self, pointer: *const T) -> Option<SharedMemory> {
        let address = pointer.addr() as u64;
        let nearest = self.shared_allocations().0.read().range(..=address).next_back()?.1.clone();
        nearest
            .upgrade()
            .filter(|allocation| address - allocation.memory.address() <= allocation.size as u64)
            .map(SharedMemory)
    }
}

impl SharedMemory {
    /// The address of the first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0.memory.address() as usize)
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.0.size
    }
}

impl Drop for SharedAllocation {
    fn drop(&mut self) {
        self.context.shared_allocations().0.write().remove(&self.memory.address());
    }
}

impl Pointer {
    pub fn new(context: &Context, device: &Device, address: usize) -> Result<Self> {
        let allocation = context.shared_memory_at(std::ptr::without_provenance::<u8>(address));
        let needed = if allocation.is_some() { Sharing::Coarse } else { Sharing::System };
        let name = &device.info().name;
        ensure!(
            device.info().sharing >= needed,
            ArgValue,
            "{name} does not share the memory at {address:#x}"
        );
        Ok(Self { address: address as u64, allocation })
    }

    /// The pointer's offset in its allocation, and the allocation's size.
    pub fn bounds(&self) -> [u64; 2] {
        let within = |allocation: &SharedMemory| {
            [self.address - allocation.0.memory.address(), allocation.size() as u64]
        };
        self.allocation.as_ref().map_or(UNBOUNDED, within)
    }

    /// Tier 2's guards take a buffer to start at its argument, so only the start of an allocation has a known size.
    pub fn argument(&self) -> Argument<'static> {
        let whole =
            self.allocation.as_ref().filter(|allocation| allocation.0.memory.address() == self.address);
        Argument::Buffer {
            address: self.address,
            size: whole.map_or(Argument::UNKNOWN_SIZE, |allocation| allocation.size() as u64),
        }
    }
}
