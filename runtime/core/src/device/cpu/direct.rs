//! A launch that the host's own threads run, with no queue, lock, allocation or system call.
//!
//! Such a thread cannot ask for a promotion, so promotions are asked for in advance: one for the launch as it is,
//! and one that leaves its integers open. Each arrives with the scratch that it needs, and is never taken away.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use cruller_abi::cpu::MAX_LANES;
use cruller_abi::{Argument, Range, Specialisation};
use cruller_tiers::{Tier, Version};

use super::CpuKernel;
use super::backend::CpuBackend;
use super::scratch::ScratchPool;
use super::tiles::Tiles;
use crate::device::printf_buffer::PrintfBuffer;
use crate::device::tiered::CodeSource;
use crate::device::{DeviceError, DeviceKernel};

/// Enough for any job system to even out its threads' work.
const TILES: u64 = 1024;

pub(crate) struct DirectLaunch {
    kernel: Arc<CpuKernel>,
    range: Range,
    tiles: Tiles,
    specialisation: Specialisation,
    /// The most general launch for which a promotion has been asked.
    asked: Specialisation,
    threads: usize,
    codes: Arc<Codes>,
}

/// Best first.
#[derive(Default)]
struct Codes {
    exact: OnceLock<ReadyCode>,
    any_integers: OnceLock<ReadyCode>,
    /// Asked for only once a changed argument has broken the guards of both.
    any_arguments: OnceLock<ReadyCode>,
    baseline: OnceLock<ReadyCode>,
}

struct ReadyCode {
    version: Arc<Version<CodeSource<CpuBackend>>>,
    scratch_pool: ScratchPool,
}

impl ReadyCode {
    fn new(
        version: Arc<Version<CodeSource<CpuBackend>>>,
        tiles: &Tiles,
        threads: usize,
    ) -> Result<Self, DeviceError> {
        Ok(Self { scratch_pool: ScratchPool::filled(threads, tiles.needs(&version.code))?, version })
    }
}

/// One run's parts may be run by different versions, which must then agree on the tiles. So none may cut them anew.
fn specialisation_of(kernel: &CpuKernel, range: &Range, args: &[Argument<'_>]) -> Specialisation {
    Specialisation { may_be_recut: false, ..kernel.code.specialisation(range, args) }
}

impl DirectLaunch {
    /// `kernel` must be the CPU's. Up to `threads` may run the launch at once and keep their promises.
    pub fn new(
        kernel: Arc<dyn DeviceKernel>,
        range: &Range,
        args: &[Argument<'_>],
        threads: usize,
    ) -> Result<Self, DeviceError> {
        let kernel =
            (kernel as Arc<dyn Any + Send + Sync>).downcast::<CpuKernel>().expect("a kernel of the CPU");
        let baseline = kernel.code.tiers().baseline()?;
        let mut tiles = Tiles::new(range, &baseline.code.info, TILES, MAX_LANES)?;
        tiles.set_args(args);
        let codes = Arc::new(Codes {
            baseline: ReadyCode::new(baseline, &tiles, threads)?.into(),
            ..Codes::default()
        });
        let specialisation = specialisation_of(&kernel, range, args);
        let asked = specialisation.clone().without_integers();
        let direct = Self { kernel, range: *range, tiles, specialisation, asked, threads, codes };
        direct.ask_for(direct.specialisation.clone(), |codes| &codes.exact);
        if direct.asked != direct.specialisation {
            direct.ask_for(direct.asked.clone(), |codes| &codes.any_integers);
        }
        Ok(direct)
    }

    fn ask_for(&self, launch: Specialisation, slot: fn(&Codes) -> &OnceLock<ReadyCode>) {
        let tiles = self.tiles.clone();
        let threads = self.threads;
        self.kernel.code.tiers().promote_for(
            launch,
            &self.codes,
            move |codes, version| match ReadyCode::new(version, &tiles, threads) {
                Ok(code) => {
                    slot(codes).set(code).ok();
                }
                Err(error) => tracing::warn!(%error, "a prepared launch stays in tier 1"),
            },
        );
    }

    pub fn set_args(&mut self, args: &[Argument<'_>]) {
        self.tiles.set_args(args);
        self.specialisation = specialisation_of(&self.kernel, &self.range, args);
        if !self.asked.covers(&self.specialisation) {
            let Specialisation { dimensions, local_size, global_size, zero_offset, small_range, .. } =
                self.asked;
            // Only what is known of the range is kept, as that never changes.
            self.asked = Specialisation {
                dimensions,
                local_size,
                global_size,
                zero_offset,
                small_range,
                ..Default::default()
            };
            self.ask_for(self.asked.clone(), |codes| &codes.any_arguments);
        }
    }

    /// How many parts may run side by side.
    pub fn parts(&self) -> u64 {
        self.tiles.count / self.tiles_in_part()
    }

    fn tiles_in_part(&self) -> u64 {
        if self.kernel.code.info().orders_groups() { self.tiles.count } else { 1 }
    }

    pub fn tier(&self) -> Tier {
        self.best_code().version.tier()
    }

    /// A launch that fails the guards of all tier 2 code deoptimises to the baseline.
    fn best_code(&self) -> &ReadyCode {
        let Codes { exact, any_integers, any_arguments, baseline } = &*self.codes;
        let mut arrived =
            [exact, any_integers, any_arguments, baseline].into_iter().filter_map(OnceLock::get);
        arrived.find(|code| code.version.covers(&self.specialisation)).expect("tier 1 covers every launch")
    }

    /// Returns the `printf` records.
    ///
    /// # Safety
    /// The parts must exist, and the rest is as for [`DeviceKernel::run`].
    pub unsafe fn run(&self, parts: std::ops::Range<u64>) -> Result<Vec<u8>, DeviceError> {
        let tiles = parts.start * self.tiles_in_part()..parts.end * self.tiles_in_part();
        let ReadyCode { version, scratch_pool } = self.best_code();
        let mut loan = scratch_pool.borrow(self.tiles.needs(&version.code))?;
        let mut printed = PrintfBuffer::for_kernel(self.kernel.code.info())?;
        // Each call prints into a buffer of its own.
        let printing = (printed.address() != 0).then(|| {
            let mut own = self.tiles.clone();
            own.geometry.printf_buffer = printed.address();
            own
        });
        // SAFETY: the code's guards hold, and the scratch was borrowed for it.
        unsafe { printing.as_ref().unwrap_or(&self.tiles).run(&version.code, loan.scratch(), tiles) };
        Ok(printed.records())
    }
}
