//! Runs kernels: lays out the state and the payload, writes a batch buffer, and submits it.
//!
//! The GPU sees the host's memory at the host's addresses, so a pointer needs no translation and a batch no
//! relocations. Only the [`Driver`] differs between the hardware and the simulator.

mod batch;
mod i915;
mod loans;
mod payload;
mod self_test;
#[cfg(feature = "simulator")]
mod simulated;

use std::ops::Range;

use cruller_abi::{Argument, ImageDescriptor};
use memmap2::{MmapMut, MmapOptions};

pub use self::i915::I915;
#[cfg(feature = "simulator")]
pub use self::simulated::Simulated;
use crate::kernel::{Kernel, Relocation};

const PAGE: usize = 4096;

/// Scratch space is indexed by a thread's place in the largest Gen12LP, whichever parts of it are fused off.
const THREAD_SLOTS: usize = 768;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DispatchError {
    /// The launch asks for more than the device or the host has.
    #[error("{0}")]
    OutOfResources(String),
    /// The device or its driver failed, or the kernel did what it must not.
    #[error("{0}")]
    Failed(String),
}

/// The layer of ioctls.
pub trait Driver: Send {
    fn execution_units(&self) -> u32;

    /// Runs the batch at address `batch` to its end, with `memory` visible to the GPU at its host addresses.
    ///
    /// # Safety
    /// All of `memory` must stay valid until this returns, and be writable wherever the batch writes.
    unsafe fn submit(&mut self, memory: &[Range<u64>], batch: u64) -> Result<(), DispatchError>;
}

/// Sorts `ranges`, joins those that overlap or touch, and drops the empty ones.
fn merged(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    ranges
}

fn allocate(size: usize) -> Result<MmapMut, DispatchError> {
    let mapped = MmapOptions::new().len(size.next_multiple_of(PAGE)).no_reserve_swap().map_anon();
    mapped.map_err(|error| {
        DispatchError::OutOfResources(format!("cannot map {size} bytes for the GPU: {error}"))
    })
}

fn extent(bytes: &[u8]) -> Range<u64> {
    bytes.as_ptr() as u64..bytes.as_ptr() as u64 + bytes.len() as u64
}

/// A kernel in memory that the GPU can fetch from: its code, and then its constants.
pub struct LoadedKernel {
    kernel: Kernel,
    memory: MmapMut,
}

impl LoadedKernel {
    pub fn new(kernel: Kernel) -> Result<Self, DispatchError> {
        // The instruction fetcher reads ahead of the last instruction.
        let constants_at = (kernel.code.len() + 512).next_multiple_of(PAGE);
        let mut memory = allocate(constants_at + kernel.constants.len())?;
        let constants = extent(&memory).start + constants_at as u64;
        let mut put = |at: usize, bytes: &[u8]| memory[at..][..bytes.len()].copy_from_slice(bytes);
        put(0, &kernel.code);
        put(constants_at, &kernel.constants);
        for &relocation in &kernel.relocations {
            match relocation {
                Relocation::CodeLow(at) => put(at as usize, &constants.to_le_bytes()[..4]),
                Relocation::CodeHigh(at) => put(at as usize, &constants.to_le_bytes()[4..]),
                Relocation::Pointer { at, target } => {
                    put(constants_at + at as usize, &(constants + u64::from(target)).to_le_bytes())
                }
            }
        }
        Ok(Self { kernel, memory })
    }
}

/// One launch of a kernel.
pub struct LaunchParameters<'a> {
    pub range: &'a cruller_abi::Range,
    pub args: &'a [Argument<'a>],
    /// Empty for a kernel that prints nothing.
    pub printf_buffer: &'a mut [u8],
}

/// Where things lie in the state heap, which every launch rewrites. Each base address is a page.
mod heap {
    pub const BATCH: usize = 0;
    pub const COMPLETION: usize = 0x800;
    pub const INTERFACE_DESCRIPTOR: usize = 0x1000;
    pub const INDIRECT_DATA: usize = 0x2000;
    /// Behind the largest payload: 4 KiB, and the local ids of 64 threads.
    pub const IMAGES: usize = 0x5000;
    /// Room for as many images as the payload has room for pointers.
    pub const SIZE: usize = 0xa000;
}

pub struct Dispatcher<D> {
    driver: D,
    heap: MmapMut,
    /// Grows to the most that any kernel has needed.
    scratch: Option<MmapMut>,
}

impl<D: Driver> Dispatcher<D> {
    pub fn new(driver: D) -> Result<Self, DispatchError> {
        Ok(Self { driver, heap: allocate(heap::SIZE)?, scratch: None })
    }

    pub fn driver(&self) -> &D {
        &self.driver
    }

    /// Runs a launch to its end.
    ///
    /// # Safety
    /// The buffers and images among the arguments must stay valid until this returns.
    pub unsafe fn run(
        &mut self,
        loaded: &LoadedKernel,
        launch: &mut LaunchParameters,
    ) -> Result<(), DispatchError> {
        let kernel = &loaded.kernel;
        let heap_address = extent(&self.heap).start;
        let payload = payload::build(kernel, launch, heap_address + heap::IMAGES as u64)?;
        let scratch = self.scratch(kernel.scratch as usize * THREAD_SLOTS)?;
        let batch = batch::BatchInputs {
            kernel,
            payload: &payload,
            range: launch.range,
            heap: heap_address,
            instructions: extent(&loaded.memory).start,
            scratch: scratch.start,
            execution_units: self.driver.execution_units(),
        };
        let commands = batch.commands();
        let descriptor = batch.interface_descriptor();
        for (at, bytes) in [
            (heap::BATCH, bytemuck::cast_slice(&commands)),
            (heap::COMPLETION, &[0; 8][..]),
            (heap::INTERFACE_DESCRIPTOR, bytemuck::cast_slice(&descriptor)),
            (heap::INDIRECT_DATA, &payload.indirect_data),
            (heap::IMAGES, bytemuck::cast_slice::<ImageDescriptor, _>(&payload.images)),
        ] {
            self.heap[at..][..bytes.len()].copy_from_slice(bytes);
        }
        let own = [extent(&self.heap), extent(&loaded.memory), scratch, extent(launch.printf_buffer)];
        let memory = merged(own.into_iter().chain(launch.args.iter().filter_map(Argument::extent)));
        // SAFETY: the caller vouches for the arguments, and the rest is borrowed for this call.
        unsafe { self.driver.submit(&memory, heap_address + heap::BATCH as u64) }?;
        // SAFETY: the byte is in the heap. The read is volatile because the GPU wrote it.
        match unsafe { self.heap.as_ptr().add(heap::COMPLETION).read_volatile() } {
            0 => Err(DispatchError::Failed(format!("the GPU was reset before {} finished", kernel.name))),
            _ => Ok(()),
        }
    }

    fn scratch(&mut self, size: usize) -> Result<Range<u64>, DispatchError> {
        if size > self.scratch.as_ref().map_or(0, |scratch| scratch.len()) {
            self.scratch = Some(allocate(size)?);
        }
        Ok(self.scratch.as_ref().filter(|_| size != 0).map_or(0..0, |scratch| extent(&scratch[..size])))
    }
}
