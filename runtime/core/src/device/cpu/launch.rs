//! Runs one launch of a queue: alone if it is brief, and otherwise with the workers.
//!
//! Groups that may wait for each other are one tile each, and get their workers before any of them runs. So as many
//! of them as there are threads run at the same time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cruller_abi::cpu::MAX_LANES;
use cruller_abi::{Argument, Range};
use cruller_tiers::{Run, Tier};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::CpuKernel;
use super::backend::CpuBackend;
use super::scratch::ScratchGuard;
use super::tiles::Tiles;
use crate::device::printf_buffer::PrintfBuffer;
use crate::device::tiered::CodeSource;
use crate::device::{DeviceError, ExpectedTime, Turn, is_small};
use crate::workers::{BATCHES_PER_THREAD, Batches, Help, WORTH_WAKING};

/// A launch that takes no longer than this costs less than handing it to another thread.
const BRIEF: Duration = Duration::from_micros(4);

/// Picoseconds for each work-item in the kernel's last timed launch, or 0 before the first.
#[derive(Default)]
pub struct Speed(AtomicU64);

impl Speed {
    fn predict(&self, work_items: u64) -> Duration {
        match self.0.load(Ordering::Relaxed) {
            0 => Duration::MAX,
            each => Duration::from_nanos(each.saturating_mul(work_items) / 1000),
        }
    }

    fn note(&self, spent: Duration, work_items: u64) {
        self.0.store((spent.as_nanos() as u64 * 1000 / work_items).max(1), Ordering::Relaxed);
    }
}

/// # Safety
/// As for [`DeviceKernel::run`](crate::device::DeviceKernel::run).
pub(super) unsafe fn run(
    kernel: &CpuKernel,
    range: &Range,
    args: &[Argument<'_>],
    turn: &Turn,
) -> Result<Vec<u8>, DeviceError> {
    let info = kernel.code.info();
    let work_items = range.work_items();
    let expected = kernel.speed.predict(work_items);
    // Other data may make this launch slower than the last, so its speed alone is not enough.
    let is_brief = expected <= BRIEF && is_small(info, range);
    if !is_brief {
        turn.may_block()?;
    }
    let is_alone = is_brief || info.orders_groups();
    let help = if info.may_wait {
        Help::Together
    } else if expected < WORTH_WAKING {
        Help::IfItLasts
    } else {
        Help::AtOnce
    };
    let threads = if is_alone { 1 } else { turn.workers.threads(help) as u64 };

    let run = kernel.code.start(range, args, turn)?;
    let code = &run.version().code;
    // A slow launch is cut as finely as its packs allow, so that even a few work-items are spread over the threads.
    let grain = if help == Help::AtOnce { code.info.lanes } else { MAX_LANES };
    let wanted_tiles = if is_brief { 1 } else { threads * BATCHES_PER_THREAD };
    let mut tiles = Tiles::new(range, &code.info, wanted_tiles, grain)?;
    let mut printed = PrintfBuffer::for_kernel(info)?;
    tiles.geometry.printf_buffer = printed.address();
    tiles.set_args(args);
    // Without this memory nothing can run, so it is found before any worker is asked.
    let mut loan = kernel.scratch_pool.borrow(tiles.needs(code))?;

    (turn.begin)(if help == Help::IfItLasts { ExpectedTime::Short } else { ExpectedTime::Long });
    let _span = tracing::info_span!("run", kernel = info.name, tier = run.version().tier() as u8).entered();
    // Reading the clock would take a good part of a brief launch's time.
    let started = (!is_brief).then(Instant::now);
    if is_alone || tiles.count == 1 {
        // SAFETY: the tiers chose the code for this launch, and the caller vouches for the arguments.
        unsafe { tiles.run(code, loan.scratch(), 0..tiles.count) };
    } else {
        // Groups that wait for each other would hang if a worker stayed away for want of scratch, so theirs is borrowed
        // now.
        let certain = if help == Help::Together { threads.min(tiles.count) } else { 1 };
        let others = (1..certain).map(|_| kernel.scratch_pool.borrow(tiles.needs(code)));
        let loans = Mutex::new([Ok(loan)].into_iter().chain(others).collect::<Result<_, _>>()?);
        let shared = SharedLaunch { kernel, run: &run, tiles: &tiles, loans };
        // SAFETY: as above. No worker outlasts this call.
        let ran = turn.workers.share(tiles.count, help, &|batches| unsafe { shared.work(batches) });
        ran.map_err(|error| DeviceError::OutOfResources(format!("no worker threads: {error}")))?;
    }
    if let Some(started) = started {
        kernel.speed.note(started.elapsed(), work_items);
    }
    run.finish(work_items);
    Ok(printed.records())
}

/// A launch that several threads work on.
struct SharedLaunch<'a> {
    kernel: &'a CpuKernel,
    run: &'a Run<CodeSource<CpuBackend>>,
    tiles: &'a Tiles,
    /// For the first threads that come. Later ones find their own scratch, or stay away.
    loans: Mutex<SmallVec<[ScratchGuard<'a>; 1]>>,
}

impl SharedLaunch<'_> {
    /// # Safety
    /// The arguments must be valid.
    unsafe fn work(&self, batches: Batches<'_>) {
        let mut version = self.run.version().clone();
        let borrow = |code| self.kernel.scratch_pool.borrow(self.tiles.needs(code)).ok();
        let reserved = self.loans.lock().pop();
        let Some(mut loan) = reserved.or_else(|| borrow(&self.run.version().code)) else { return };
        let mut done = 0;
        let fair_share = batches.fair_share() as f64;
        for batch in batches {
            // Tier 2 takes over between batches, if it has arrived and can run tiles that were cut for tier 1.
            if version.tier() == Tier::One
                && let Some(promoted) = self.run.promoted((done as f64 / fair_share).min(1.0))
                && self.tiles.suit(&version.code.info, &promoted.code.info)
                && let Ok(fitting) = self.kernel.scratch_pool.borrow(self.tiles.needs(&promoted.code))
            {
                (version, loan) = (promoted, fitting);
                tracing::info!("changed to tier 2 in mid-launch");
            }
            done += batch.end - batch.start;
            // SAFETY: the tiers chose the code for this launch, and the scratch was borrowed for that code.
            unsafe { self.tiles.run(&version.code, loan.scratch(), batch) };
        }
    }
}
