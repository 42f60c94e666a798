//! Runs one launch: cuts it into tiles, and shares those among threads.
//!
//! Each thread starts on its own stretch of the tiles, which keeps its data in its own cache from one launch
//! to the next, and then helps with the others'. The launch ends when its tiles are done, so it never waits
//! for a helper that is slow to wake.
//!
//! Groups that may wait for each other are one tile each, and get their helpers before any of them runs. So as many
//! of them as there are threads run at the same time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cruller_abi::cpu::{Geometry, MAX_LANES, SCRATCH_ALIGN, Tiling};
use cruller_abi::{Argument, Range};
use cruller_tiers::{Run, Tier};
use parking_lot::{Condvar, Mutex};

use super::CpuKernel;
use super::backend::{CpuBackend, Loaded};
use super::scratch::{Needs, Scratch};
use super::workers::Workers;
use crate::device::DeviceError;
use crate::device::printf_buffer::PrintfBuffer;
use crate::device::tiered::Source;

/// A launch shorter than this is over before a sleeping thread could join it.
const WORTH_WAKING: Duration = Duration::from_micros(25);
/// How long the launching thread spins for the helpers' last batches before it sleeps.
const WORTH_SPINNING: Duration = Duration::from_micros(100);
/// Enough to even out uneven work, and to change tier midway.
const BATCHES_PER_THREAD: u64 = 32;

struct Launch {
    run: Run<Source<CpuBackend>>,
    workers: Arc<Workers>,
    args: Vec<u8>,
    geometry: Geometry,
    stretches: Vec<Stretch>,
    batch: u64,
    tiles_left: AtomicU64,
    /// Wakes the launching thread. That may be running a host's thread-exit handler, where Rust can no longer park it.
    ended: (Mutex<()>, Condvar),
}

/// On a cache line of its own.
#[repr(align(128))]
struct Stretch {
    next: AtomicU64,
    end: u64,
}

/// # Safety
/// As for [`DeviceKernel::run`](crate::device::DeviceKernel::run).
pub(super) unsafe fn run(
    kernel: &CpuKernel,
    range: &Range,
    args: &[Argument<'_>],
) -> Result<Vec<u8>, DeviceError> {
    let (info, workers) = (kernel.code.info(), &kernel.workers);
    let run = kernel.code.start(range, args)?;
    let _span = tracing::info_span!("run", kernel = info.name, tier = run.version().tier() as u8).entered();
    let mut printed = PrintfBuffer::for_kernel(info)?;
    let (args, local_memory) = pack_arguments(args);
    let tile_size = tile_size(range, run.version().code.layout.tiling, workers.threads as u64);
    let geometry = Geometry {
        offset: range.offset,
        global: range.global,
        tile_size,
        tiles: std::array::from_fn(|axis| range.global[axis].div_ceil(tile_size[axis])),
        dimensions: range.dimensions.into(),
        printf_buffer: printed.address(),
        scratch_offset: local_memory,
    };
    let tiles = geometry
        .tiles
        .iter()
        .try_fold(1u64, |product, &count| product.checked_mul(count))
        .filter(|&tiles| tiles < 1 << 62);
    let tiles =
        tiles.ok_or_else(|| DeviceError::OutOfResources("the launch has over 2^62 work-groups".into()))?;
    let threads = tiles.min(workers.threads as u64);
    let boundary = |thread: u64| (u128::from(tiles) * u128::from(thread) / u128::from(threads)) as u64;
    let launch = Arc::new(Launch {
        run,
        workers: workers.clone(),
        args,
        geometry,
        stretches: (0..threads)
            .map(|thread| Stretch { next: boundary(thread).into(), end: boundary(thread + 1) })
            .collect(),
        batch: tiles.div_ceil(threads * BATCHES_PER_THREAD),
        tiles_left: tiles.into(),
        ended: Default::default(),
    });

    // Without this memory nothing can run, so it is found before any helper is asked.
    let needs = launch.needs(&launch.run.version().code);
    let new_scratch = || {
        workers.take_scratch(needs).map_err(|error| {
            let bytes = needs.memory + needs.stack;
            DeviceError::OutOfResources(format!("no {bytes} bytes for a work-group's memory: {error}"))
        })
    };
    let scratch = new_scratch()?;

    let (started, mut is_alone) = (Instant::now(), threads > 1);
    if is_alone && info.may_wait {
        // A helper that is missing would hang this launch, so that is an error.
        is_alone = false;
        launch.ask_for_help((1..threads).map(|_| new_scratch()).collect::<Result<_, _>>()?)?;
    }
    let was_brief = kernel.was_brief.load(Ordering::Relaxed);
    // SAFETY: the caller vouches for the arguments until this function returns, and by then no tile is left.
    unsafe {
        launch.work(0, scratch, || {
            if is_alone && (!was_brief || started.elapsed() > WORTH_WAKING) {
                is_alone = false;
                if let Err(error) = launch.ask_for_help(Vec::new()) {
                    tracing::warn!(%error, "the launch uses one core");
                }
            }
        });
    }
    launch.wait();
    if threads > 1 {
        kernel.was_brief.store(started.elapsed() < WORTH_WAKING, Ordering::Relaxed);
    }
    launch.run.finish(range.work_items());
    Ok(printed.records())
}

/// The argument block, and the bytes of scratch memory that the `local` arguments take.
fn pack_arguments(args: &[Argument<'_>]) -> (Vec<u8>, u64) {
    let (mut block, mut local_memory) = (Vec::with_capacity(8 * args.len()), 0u64);
    for arg in args {
        match *arg {
            Argument::Value(bytes) => block.extend(bytes),
            Argument::Buffer { address, .. } => block.extend(address.to_le_bytes()),
            Argument::Image(image) => block.extend(bytemuck::bytes_of(&image)),
            Argument::Sampler(bits) => block.extend(u64::from(bits).to_le_bytes()),
            Argument::Local(size) => {
                block.extend(local_memory.to_le_bytes());
                local_memory += size.next_multiple_of(SCRATCH_ALIGN);
            }
        }
    }
    (block, local_memory)
}

fn tile_size(range: &Range, tiling: Tiling, threads: u64) -> [u64; 3] {
    match tiling {
        Tiling::Groups => range.local.map(u64::from),
        Tiling::Rows => [
            range.work_items().div_ceil(threads * BATCHES_PER_THREAD).next_multiple_of(MAX_LANES.into()),
            1,
            1,
        ],
    }
}

impl Launch {
    fn needs(&self, code: &Loaded) -> Needs {
        let memory = self.geometry.scratch_offset + code.layout.scratch_size(self.geometry.tile_size);
        Needs { memory: memory as usize, stack: code.image.stack_size() }
    }

    /// Helpers that `scratches` has no memory for find their own, or stay away.
    fn ask_for_help(self: &Arc<Self>, mut scratches: Vec<Scratch>) -> Result<(), DeviceError> {
        let jobs = (1..self.stretches.len()).map(|thread| {
            let (launch, scratch) = (self.clone(), scratches.pop());
            move || {
                let find = || launch.workers.take_scratch(launch.needs(&launch.run.version().code)).ok();
                if let Some(scratch) = scratch.or_else(find) {
                    // SAFETY: a helper that comes after the launch has ended finds no tile, and touches nothing.
                    unsafe { launch.work(thread, scratch, || {}) }
                }
            }
        });
        self.workers
            .offer(jobs)
            .map_err(|error| DeviceError::OutOfResources(format!("no worker threads: {error}")))
    }

    /// Runs batches until none is left to start.
    ///
    /// # Safety
    /// The arguments must be valid while any tile is unfinished, and `scratch` must meet the needs of the code
    /// that the launch began with.
    unsafe fn work(&self, thread: usize, mut scratch: Scratch, mut before_batch: impl FnMut()) {
        let mut version = self.run.version().clone();
        let (mut done, own_tiles) = (0, self.stretches[0].end as f64);
        for stretch in self.stretches[thread..].iter().chain(&self.stretches[..thread]) {
            while let first = stretch.next.fetch_add(self.batch, Ordering::Relaxed)
                && first < stretch.end
            {
                before_batch();
                if version.tier() == Tier::One
                    && let Some(promoted) = self.run.promoted((done as f64 / own_tiles).min(1.0))
                    && let Ok(fitting) = self.workers.take_scratch(self.needs(&promoted.code))
                {
                    self.workers.give_back(std::mem::replace(&mut scratch, fitting));
                    version = promoted;
                    tracing::info!("changed to tier 2 in mid-launch");
                }
                let end = stretch.end.min(first + self.batch);
                let (entry, memory) = (version.code.image.entry(), scratch.memory.as_mut_ptr());
                // SAFETY: the code was compiled for this kernel, its guards hold for this launch, and the
                // scratch memory is this thread's and as large as the code asks.
                scratch
                    .stack
                    .run(|| unsafe { entry(self.args.as_ptr(), &self.geometry, memory, first, end) });
                done += end - first;
            }
        }
        self.workers.give_back(scratch);
        cruller_host::processor::fence_streamed_stores();
        if done > 0 && self.tiles_left.fetch_sub(done, Ordering::Release) == done && thread != 0 {
            let (lock, ended) = &self.ended;
            // The launching thread is now either asleep, or has yet to look at the count.
            drop(lock.lock());
            ended.notify_one();
        }
    }

    fn wait(&self) {
        let ((lock, ended), mut since) = (&self.ended, None);
        let is_under_way = || self.tiles_left.load(Ordering::Acquire) > 0;
        while is_under_way() {
            match since.get_or_insert_with(Instant::now).elapsed() < WORTH_SPINNING {
                true => std::hint::spin_loop(),
                false => ended.wait_while(&mut lock.lock(), |()| is_under_way()),
            }
        }
    }
}
