//! One allocation's bytes, in the host and in each device that has memory of its own.
//!
//! Which copies are current is tracked by byte range, so bytes move only when the other side needs them, and
//! devices may work on different parts at once. Where every device shares the host's memory, nothing is tracked.
//!
//! A copy counts as current as soon as its bytes are on their way. The host orders its own commands, but knows
//! nothing of these moves. So each move leaves an *arrival*, and whoever acquires those bytes first waits for that.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard, RwLock};
use rangemap::RangeMap;
use smallvec::SmallVec;

use super::Intent;
use super::allocation::{HostAllocation, SLACK};
use super::external::ExternalCopy;
use super::mapping::MappedRanges;
use crate::device::{Accelerator, DeviceAllocation, DeviceError, Side, Stream, StreamPoint, Turn, Work};
use crate::pitched::Pitched;
use crate::{Context, Device, Sharing, exit};

type Result<T> = std::result::Result<T, DeviceError>;

/// A map pins its buffer if it covers one part in this many. Pinning costs about as much as moving that part a few
/// times.
const WORTH_PINNING: usize = 4;

/// With more fragments than this, moving each by itself takes longer than fetching the whole range.
const MOST_FRAGMENTS: usize = 256;
/// How much [`Storage::defragment`] fetches at once.
const WINDOW_BYTES: usize = 16 << 20;

/// Where bytes are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Residence {
    Host,
    /// Where the turn's kernels work: in the device of its stream, or without one in the host.
    Device,
}

/// A set of copies, as bits: [`HOST`], and above it one for each of [`Coherence::mirrors`].
type Holders = u64;
const HOST: Holders = 1;

pub(crate) struct Storage {
    pub(super) host: HostAllocation,
    pub size: usize,
    /// `None` if every device works in the host's copy.
    coherence: Option<Mutex<Coherence>>,
    /// The fast path: the holders of all the bytes, if they all have the same ones and no move is under way. Otherwise
    /// it is empty. A command that finds its bytes in place by this takes no lock, as a real-time thread requires.
    settled: AtomicU64,
    /// The accelerator and the address of the first mirror, for the fast path.
    first_mirror: OnceLock<(Arc<dyn Accelerator>, u64)>,
    is_pin_requested: AtomicBool,
    pub transfer_lock: RwLock<()>,
    pub(super) mapped_ranges: MappedRanges,
    /// Set at the start, if another API uses the bytes too.
    pub(super) external: OnceLock<ExternalCopy>,
}

/// Which copies are current.
struct Coherence {
    mirrors: Vec<Mirror>,
    current: RangeMap<usize, Holders>,
    /// When the latest move or transfer into each range will have ended.
    arrivals: RangeMap<usize, StreamPoint>,
    /// Nothing has been written yet, so a fresh mirror need only be cleared.
    all_zero: bool,
}

struct Mirror {
    accelerator: Arc<dyn Accelerator>,
    memory: Box<dyn DeviceAllocation>,
}

impl Storage {
    pub(super) fn new(context: &Context, host: HostAllocation, size: usize, all_zero: bool) -> Arc<Self> {
        // A buffer in shared memory is that memory, for every device that can reach it.
        let is_shared = context.shared_memory_at(host.start()).is_some();
        let reaches = |device: &Device| {
            device.shares_host_memory() || is_shared && device.info().sharing > Sharing::None
        };
        let is_tracked = !context.devices().iter().all(reaches);
        let coherence = is_tracked.then(|| {
            let current = [(0..size, HOST)].into();
            Mutex::new(Coherence { mirrors: Vec::new(), current, arrivals: RangeMap::new(), all_zero })
        });
        let storage = Arc::new(Self {
            host,
            size,
            coherence,
            settled: AtomicU64::new(0),
            first_mirror: OnceLock::new(),
            is_pin_requested: AtomicBool::new(false),
            transfer_lock: RwLock::new(()),
            mapped_ranges: MappedRanges::default(),
            external: OnceLock::new(),
        });
        if is_tracked {
            exit::STORAGES.add(&storage);
        }
        storage
    }

    /// Makes `memory`, which another API has written, the first mirror of a new storage, and its only current copy.
    pub(super) fn adopt(&self, accelerator: Arc<dyn Accelerator>, memory: Box<dyn DeviceAllocation>) {
        let mut coherence =
            self.coherence.as_ref().expect("a context with an accelerator tracks copies").lock();
        self.first_mirror.get_or_init(|| (accelerator.clone(), memory.address()));
        self.external.get_or_init(|| ExternalCopy::Device(accelerator.clone()));
        coherence.mirrors.push(Mirror { accelerator, memory });
        coherence.current.insert(0..self.size, bit_of(0));
    }

    /// Takes the host's copy for current, whatever it holds. No command may use the storage again.
    pub(super) fn abandon_devices(&self) {
        if let Some(coherence) = &self.coherence {
            coherence.lock().current.insert(0..self.size, HOST);
            self.settled.store(HOST, Ordering::Release);
        }
    }

    /// Makes all of the host's copy current, unless that would mean waiting for other work.
    pub fn fetch_to_host(&self, turn: &Turn) -> Result<()> {
        let nonblocking = &Turn { is_nonblocking: true, ..*turn };
        if let Some(coherence) = &self.coherence {
            lock(coherence, nonblocking)?.await_arrivals(&(0..self.size), nonblocking)?;
        }
        self.acquire(Residence::Host, 0..self.size, Intent::Read, turn).map(drop)
    }

    pub(super) fn acquire(
        &self,
        residence: Residence,
        range: Range<usize>,
        intent: Intent,
        turn: &Turn,
    ) -> Result<u64> {
        self.mapped_ranges.allow(&range, intent)?;
        let stream = turn.stream.filter(|_| residence == Residence::Device);
        let settled = self.settled.load(Ordering::Acquire);
        let is_settled_in = |here| settled == here || settled & here != 0 && intent == Intent::Read;
        if let Some((stream, (accelerator, address))) = stream.zip(self.first_mirror.get())
            && Arc::ptr_eq(accelerator, stream.accelerator())
            && is_settled_in(bit_of(0))
        {
            return Ok(address + range.start as u64);
        }
        if let Some(coherence) = self.coherence.as_ref().filter(|_| stream.is_some() || !is_settled_in(HOST))
        {
            let mut coherence = lock(coherence, turn)?;
            self.settled.store(0, Ordering::Relaxed);
            let mirror = self.make_current(&mut coherence, stream, &range, intent, turn)?;
            self.settled.store(coherence.settled(), Ordering::Release);
            if let Some(mirror) = mirror {
                return Ok(coherence.mirrors[mirror].memory.address() + range.start as u64);
            }
        }
        self.host.ready(if intent == Intent::Overwrite { range.clone() } else { 0..0 }, turn)?;
        Ok(self.host.address(range.start))
    }

    /// Makes `range` current in the device of `stream`, and returns that mirror's number; or without one, in the host.
    fn make_current(
        &self,
        coherence: &mut Coherence,
        stream: Option<&Arc<dyn Stream>>,
        range: &Range<usize>,
        intent: Intent,
        turn: &Turn,
    ) -> Result<Option<usize>> {
        let is_all_replaced = intent == Intent::Overwrite && range.len() == self.size;
        let mirror =
            stream.map(|stream| self.mirror(coherence, stream, is_all_replaced, turn)).transpose()?;
        let here = mirror.map_or(HOST, bit_of);
        coherence.await_arrivals(range, turn)?;
        if intent != Intent::Overwrite {
            self.refresh(coherence, mirror, range, turn)?;
        }
        if intent != Intent::Read {
            coherence.current.insert(range.clone(), here);
        }
        // Even a read ends this, since the fast path may write a settled copy without coming here.
        coherence.all_zero = false;
        Ok(mirror)
    }

    /// Brings the stale bytes of `range` to `mirror`, or without one to the host. Bytes pass between devices through
    /// the host.
    fn refresh(
        &self,
        coherence: &mut Coherence,
        mirror: Option<usize>,
        range: &Range<usize>,
        turn: &Turn,
    ) -> Result<()> {
        if coherence.current.overlapping(range).nth(MOST_FRAGMENTS).is_some() {
            self.defragment(coherence, range, turn)?;
        }
        let here = mirror.map_or(HOST, bit_of);
        let stale = coherence.current.overlapping(range).filter(|(_, holders)| *holders & here == 0);
        let stale: SmallVec<[_; 2]> = stale.map(|(part, &holders)| (clip(part, range), holders)).collect();
        for (part, holders) in stale {
            if let Some(source) = first_mirror_of(holders) {
                self.host.ready(part.clone(), turn)?;
                coherence.fetch(source, &part, self.host.address(part.start), turn)?;
            }
            if let Some(mirror) = mirror {
                self.host.ready(0..0, turn)?;
                let [host, device] = coherence.sides(mirror, &part, self.host.address(part.start));
                let upload = Work::Copy { from: host, to: device, extent: [part.len(), 1, 1] };
                coherence.send(upload, &part, turn)?;
            }
            coherence.current.insert(part, holders | HOST | here);
        }
        Ok(())
    }

    /// The number of the mirror in the device of `stream`, which is made if there is none.
    fn mirror(
        &self,
        coherence: &mut Coherence,
        stream: &Arc<dyn Stream>,
        is_all_replaced: bool,
        turn: &Turn,
    ) -> Result<usize> {
        let accelerator = stream.accelerator();
        if let Some(known) =
            coherence.mirrors.iter().position(|mirror| Arc::ptr_eq(&mirror.accelerator, accelerator))
        {
            return Ok(known);
        }
        let memory = accelerator.clone().allocate(self.size + SLACK)?;
        // The slack is always cleared. Clearing the rest too makes the mirror current without an upload.
        let is_cleared = coherence.all_zero && !is_all_replaced;
        let kept = if is_cleared { 0 } else { self.size };
        let extent = [self.size + SLACK - kept, 1, 1];
        let to = Side::Device(Pitched::solid(memory.address() + kept as u64, extent));
        // The fill's arrival will replace those of all earlier moves, so it must come after them.
        coherence.await_arrivals(&(0..self.size), turn)?;
        coherence.send(Work::Fill { to, extent, pattern: &[0] }, &(0..self.size), turn)?;
        self.first_mirror.get_or_init(|| (accelerator.clone(), memory.address()));
        coherence.mirrors.push(Mirror { accelerator: accelerator.clone(), memory });
        if is_cleared {
            let every_copy = bit_of(coherence.mirrors.len()) - 1;
            coherence.current.insert(0..self.size, every_copy);
        }
        Ok(coherence.mirrors.len() - 1)
    }

    /// Makes the host the only holder of `range`, with a few large moves in place of many small ones.
    fn defragment(&self, coherence: &mut Coherence, range: &Range<usize>, turn: &Turn) -> Result<()> {
        turn.may_block()?;
        self.host.ready(0..0, turn)?;
        // A move that is on its way to the host's copy must land before that is patched.
        turn.wait_for_stream()?;
        let mut window = vec![0u8; range.len().min(WINDOW_BYTES)];
        let mirrors = coherence.mirrors.len();
        let starts = range.clone().step_by(WINDOW_BYTES);
        for (start, mirror) in starts.flat_map(|start| (0..mirrors).map(move |mirror| (start, mirror))) {
            let span = start..range.end.min(start + WINDOW_BYTES);
            let its_own = coherence
                .current
                .overlapping(&span)
                .filter(|(_, holders)| first_mirror_of(**holders) == Some(mirror));
            let parts: Vec<_> = its_own.map(|(part, _)| clip(part, &span)).collect();
            if parts.is_empty() {
                continue;
            }
            let fetched =
                coherence.fetch(mirror, &span, window.as_mut_ptr().expose_provenance() as u64, turn);
            turn.wait_for_stream().and(fetched)?;
            for part in parts {
                // SAFETY: the part lies in the allocation, where it is stale, so nothing else uses it.
                unsafe {
                    self.host
                        .start()
                        .add(part.start)
                        .copy_from_nonoverlapping(window[part.start - start..].as_ptr(), part.len())
                };
            }
        }
        coherence.current.insert(range.clone(), HOST);
        Ok(())
    }

    pub(super) fn is_current_in_host(&self, range: &Range<usize>, turn: &Turn) -> Result<bool> {
        let Some(coherence) = &self.coherence else { return Ok(true) };
        Ok(lock(coherence, turn)?.current.overlapping(range).all(|(_, holders)| holders & HOST != 0))
    }

    pub(super) fn note_arrival(&self, range: Range<usize>, point: &StreamPoint) {
        let Some(mut coherence) = self.coherence.as_ref().map(Mutex::lock) else { return };
        coherence.arrivals.insert(range, point.clone());
        self.settled.store(0, Ordering::Relaxed);
    }

    pub(super) fn request_pin(&self) {
        self.is_pin_requested.store(true, Ordering::Relaxed);
    }

    pub(super) fn pin_for_map(&self, mapped_bytes: usize, turn: &Turn) -> Result<()> {
        let is_worth =
            self.is_pin_requested.load(Ordering::Relaxed) || mapped_bytes >= self.size / WORTH_PINNING;
        match turn.stream {
            Some(stream) if is_worth => self.host.pin(stream.accelerator().clone(), turn),
            _ => Ok(()),
        }
    }
}

fn lock<'a>(coherence: &'a Mutex<Coherence>, turn: &Turn) -> Result<MutexGuard<'a, Coherence>> {
    turn.lock(|| coherence.try_lock(), || coherence.lock())
}

fn bit_of(mirror: usize) -> Holders {
    HOST << (mirror + 1)
}

/// Where to fetch bytes from, unless the host has them.
fn first_mirror_of(holders: Holders) -> Option<usize> {
    (holders.trailing_zeros() as usize).checked_sub(1)
}

fn clip(part: &Range<usize>, range: &Range<usize>) -> Range<usize> {
    part.start.max(range.start)..part.end.min(range.end)
}

impl Coherence {
    fn settled(&self) -> Holders {
        let is_uniform = self.current.len() == 1 && self.arrivals.is_empty();
        self.current.iter().next().filter(|_| is_uniform).map_or(0, |(_, &holders)| holders)
    }

    /// Puts what `turn` does next after the moves into `range`, and forgets those that have ended.
    fn await_arrivals(&mut self, range: &Range<usize>, turn: &Turn) -> Result<()> {
        let mut ended = SmallVec::<[_; 2]>::new();
        for (part, point) in self.arrivals.overlapping(range) {
            point.precede(turn)?;
            if point.outcome().is_some() {
                ended.push(part.clone());
            }
        }
        ended.into_iter().for_each(|part| self.arrivals.remove(part));
        Ok(())
    }

    /// `part` as it lies at `host_address`, and in a mirror.
    fn sides(&self, mirror: usize, part: &Range<usize>, host_address: u64) -> [Side; 2] {
        let solid = |start| Pitched::solid(start, [part.len(), 1, 1]);
        [
            Side::Host(solid(host_address)),
            Side::Device(solid(self.mirrors[mirror].memory.address() + part.start as u64)),
        ]
    }

    /// Brings `part` of a mirror to `host_address`: on the turn's stream if that is the mirror's device, and otherwise
    /// at once.
    fn fetch(&mut self, mirror: usize, part: &Range<usize>, host_address: u64, turn: &Turn) -> Result<()> {
        let [host, device] = self.sides(mirror, part, host_address);
        let work = Work::Copy { from: device, to: host, extent: [part.len(), 1, 1] };
        let source = self.mirrors[mirror].accelerator.clone();
        if turn.is_on(&source) {
            return self.send(work, part, turn);
        }
        turn.on_new_stream(source, |aside| {
            self.await_arrivals(part, aside)?;
            self.send(work, part, aside)
        })
    }

    /// Puts a move into `part` on the turn's stream.
    fn send(&mut self, work: Work<'_>, part: &Range<usize>, turn: &Turn) -> Result<()> {
        let stream = turn.stream.expect("only a turn with a stream moves bytes");
        // SAFETY: the command that acquires the bytes keeps the storage alive until its stream has passed it.
        unsafe { stream.submit(work, &Turn { begin: &|_| {}, ..*turn }) }?;
        self.arrivals.insert(part.clone(), StreamPoint::end_of(stream));
        // With a mark here, another queue that reads these bytes waits only for the move, and not for the command after
        // it.
        stream.mark();
        Ok(())
    }
}
