//! Copies and fills on a stream.
//!
//! The GPU reaches only pinned memory. The driver would stage other memory with one core, and make the caller wait for
//! the stream. So it is staged here: piece by piece, by the workers, while the GPU moves the pieces before.

use std::ops::Range;
use std::sync::Arc;

use super::calls::{self, Sink};
use super::driver::Gpu;
use super::memory::{SLAB_BYTES, Staged, is_pinned};
use super::stream::{CudaStream, Deferred};
use crate::bulk;
use crate::device::{DeviceError, ExpectedTime, Side, Stream, Turn};
use crate::pitched::{Extent, Pitched, Subdivision, merged, overlap, volume};
use crate::workers::Workers;

/// A stream that holds more staging memory than this waits before it takes more.
const MOST_STAGED_BYTES: usize = 16 << 20;
/// How much of a pattern is uploaded. Each further copy doubles it.
const SEED_BYTES: usize = 64 << 10;

/// Bytes that the GPU puts in staging memory, and that the host must then be given.
pub struct Delivery {
    staged: Staged,
    to: Pitched,
    extent: Extent,
    workers: Workers,
}

/// Where a [`Delivery`] is still to write. Nothing else may take those bytes before it has.
pub struct Undelivered {
    staged_at: u64,
    bytes: Range<u64>,
    stream: Arc<CudaStream>,
    position: u64,
}

impl Delivery {
    pub fn finish(self, gpu: &Gpu, has_arrived: bool) {
        let Self { staged, to, extent, workers } = &self;
        if has_arrived {
            // SAFETY: the command has not ended, so its box is still valid and its own.
            unsafe { bulk::copy(workers, Pitched::solid(staged.address, *extent), *to, *extent) };
        }
        let mut undelivered = gpu.undelivered.lock();
        let own = undelivered.iter().position(|other| other.staged_at == staged.address);
        undelivered.remove(own.expect("each delivery is listed"));
    }
}

pub fn is_large(bytes: usize) -> bool {
    bytes > bulk::BRIEF_BYTES
}

/// # Safety
/// As for [`Stream::submit`].
pub unsafe fn copy(
    stream: &CudaStream,
    from: Side,
    to: Side,
    extent: Extent,
    turn: &Turn,
) -> Result<(), DeviceError> {
    // SAFETY: the caller's promise, and deferred actions hold the staging memory.
    let issue: Sink = &mut |call| unsafe { stream.issue(call) };
    let host = [from, to]
        .into_iter()
        .find(|side| matches!(side, Side::Host(_)))
        .map(|side| side.pitched().span(extent));
    let is_staged = host.as_ref().is_some_and(|bytes| !is_pinned(bytes));
    let is_upload = matches!(from, Side::Host(_));
    // The host's bytes may still be waiting for a delivery. Another delivery need not wait, as they run in order.
    if let Some(bytes) = host.filter(|_| is_upload || !is_staged) {
        await_deliveries(&stream.gpu, &bytes, turn)?;
    }
    if !is_staged {
        (turn.begin)(ExpectedTime::Short);
        return calls::copy(from, to, extent, issue);
    }

    if stream.staging_backlog(MOST_STAGED_BYTES).is_some() {
        turn.may_block()?;
    }
    bulk::begin(turn, volume(extent))?;
    let ([source, target], extent) = merged([from.pitched(), to.pitched()], extent);
    let pieces = Subdivision::new(extent, SLAB_BYTES);
    for (origin, extent) in (0..pieces.count()).map(|index| pieces.get(index)) {
        while let Some(position) = stream.staging_backlog(MOST_STAGED_BYTES) {
            stream.wait(position)?;
        }
        let source = source.at(origin);
        let target = target.at(origin);
        let bytes = volume(extent);
        let staged = Staged::new(&stream.gpu, bytes)?;
        let staging = Pitched::solid(staged.address, extent);
        if is_upload {
            // SAFETY: the caller's promise, and the staging memory is this piece's alone.
            unsafe { bulk::stage(turn.workers, source, staging, extent) };
            calls::copy(Side::Host(staging), Side::Device(target), extent, issue)?;
            stream.defer(Deferred::Release(Box::new(staged)), bytes);
        } else {
            calls::copy(Side::Device(source), Side::Host(staging), extent, issue)?;
            // The list is locked first, as another thread may run the delivery at once.
            let mut undelivered = stream.gpu.undelivered.lock();
            let staged_at = staged.address;
            let delivery = Delivery { staged, to: target, extent, workers: turn.workers.clone() };
            let position = stream.defer(Deferred::Deliver(delivery), bytes);
            undelivered.push_back(Undelivered {
                staged_at,
                bytes: target.span(extent),
                stream: stream.shared(),
                position,
            });
        }
        if is_large(bytes) {
            stream.mark();
        }
    }
    Ok(())
}

fn await_deliveries(gpu: &Gpu, bytes: &Range<u64>, turn: &Turn) -> Result<(), DeviceError> {
    let in_the_way = || {
        let undelivered = gpu.undelivered.lock();
        let last = undelivered.iter().rfind(|delivery| overlap(&delivery.bytes, bytes))?;
        Some((last.stream.clone(), last.position))
    };
    while let Some((stream, position)) = in_the_way() {
        turn.may_block()?;
        stream.wait(position)?;
    }
    Ok(())
}

/// Returns staging memory that must be kept until the calls have run, if they read any.
pub fn fill(
    gpu: &Gpu,
    to: Pitched,
    extent: Extent,
    pattern: &[u8],
    sink: Sink,
) -> Result<Vec<Staged>, DeviceError> {
    let ([to], extent) = merged([to], extent);
    let pattern = bulk::shortest_period(pattern);
    if calls::can_set(to, pattern) {
        return calls::set(to, extent, pattern, sink).map(|()| Vec::new());
    }
    let seed = pattern.repeat(extent[0].min(SEED_BYTES).div_ceil(pattern.len()));
    let mut kept = Vec::new();
    for (index, part) in seed.chunks(SLAB_BYTES).enumerate() {
        let staged = Staged::new(gpu, part.len())?;
        let row = [part.len(), 1, 1];
        let staging = Pitched::solid(staged.address, row);
        // SAFETY: the staging memory has that many bytes, and is this part's alone.
        unsafe { staging.pointer().copy_from_nonoverlapping(part.as_ptr(), part.len()) };
        calls::copy(Side::Host(staging), Side::Device(to.at([index * SLAB_BYTES, 0, 0])), row, sink)?;
        kept.push(staged);
    }
    calls::spread(to, extent, seed.len(), sink).map(|()| kept)
}
