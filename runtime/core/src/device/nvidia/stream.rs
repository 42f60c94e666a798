//! A CUDA stream, with what is known of its progress.
//!
//! Some work leaves a *deferred* action, which runs when the stream is found to have passed it: bytes to hand to the
//! host, a time to read, memory to release. A position has an outcome only once the actions up to it have run.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use cudarc::driver::sys::{self, CUstream_flags};
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use super::batching::Batcher;
use super::calls::DriverCall;
use super::driver::{CudaHandle, Gpu};
use super::mark::Mark;
use super::transfer::{self, Delivery};
use super::{NvidiaKernel, cuda, launch};
use crate::device::{Accelerator, DeviceError, ExpectedTime, Stopwatch, Stream, StreamPoint, Turn, Work};

/// The driver makes its caller wait once a stream has about 1,024 things to do.
const MOST_CALLS_AHEAD: u64 = 900;

pub struct CudaStream {
    pub gpu: Arc<Gpu>,
    /// The same GPU, and this stream itself.
    accelerator: Arc<dyn Accelerator>,
    this: Weak<Self>,
    handle: CudaHandle<sys::CUstream>,
    /// Flushed before anything else goes on the stream.
    batcher: Mutex<Batcher>,
    state: Mutex<StreamState>,
    /// How many calls the driver has been given for the stream, and how many of those are known to be done.
    calls_made: AtomicU64,
    calls_done: AtomicU64,
    /// The last position that has an outcome, and the last whose outcome is good.
    reached: AtomicU64,
    succeeded: AtomicU64,
}

/// The lists are in the order of their positions.
#[derive(Default)]
struct StreamState {
    newest: u64,
    marks: VecDeque<(u64, Arc<Mark>)>,
    deferred: VecDeque<(u64, Deferred)>,
    /// The staging memory that the deferred actions hold, by their positions, and in all.
    staged: VecDeque<(u64, usize)>,
    staged_bytes: usize,
}

pub enum Deferred {
    /// The stream has waited for this position of another, so that has been reached too.
    Follows(Arc<CudaStream>, u64),
    Release(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Send>),
    Deliver(Delivery),
    ReadTimes {
        start: Mark,
        end: Mark,
        tell: Box<dyn FnOnce(Range<u64>) + Send>,
    },
}

impl CudaStream {
    pub fn open(gpu: Arc<Gpu>) -> Result<Arc<Self>, DeviceError> {
        let spare = gpu.spare_streams.lock().pop();
        let mut handle = spare.unwrap_or(CudaHandle(null_mut()));
        if handle.0.is_null() {
            // SAFETY: the output is valid.
            gpu.enter(|| unsafe {
                cuda::cuStreamCreate(&mut handle.0, CUstream_flags::CU_STREAM_NON_BLOCKING as u32)
            })?;
        }
        let stream = Arc::new_cyclic(|this| Self {
            accelerator: gpu.clone(),
            gpu: gpu.clone(),
            this: this.clone(),
            handle,
            batcher: Mutex::default(),
            state: Mutex::default(),
            calls_made: AtomicU64::new(0),
            calls_done: AtomicU64::new(0),
            reached: AtomicU64::new(0),
            succeeded: AtomicU64::new(0),
        });
        gpu.streams.add(&stream);
        Ok(stream)
    }

    pub fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a stream lives in an `Arc`")
    }

    /// The driver's stream, which by now has all the work so far.
    pub fn handle(&self) -> Result<sys::CUstream, DeviceError> {
        self.calls_made.fetch_add(1, Ordering::Relaxed);
        self.batcher.lock().flush(&self.gpu, self.handle.0).map(|()| self.handle.0)
    }

    /// A mark after all the work so far, unless that is known to be done.
    pub fn mark_if_busy(&self) -> Option<Arc<Mark>> {
        let newest = self.state.lock().newest;
        if self.outcome(newest).is_some() {
            return None;
        }
        self.mark_for(newest).ok().map(|(_, mark)| mark)
    }

    /// # Safety
    /// Each address must stay valid until the stream has passed the operation.
    pub unsafe fn issue(&self, call: DriverCall<'_>) -> Result<(), DeviceError> {
        // SAFETY: the caller's promise.
        unsafe {
            match call {
                DriverCall::Kernel(call) => {
                    self.calls_made.fetch_add(1, Ordering::Relaxed);
                    self.batcher.lock().add(&self.gpu, self.handle.0, call)
                }
                _ => self.handle().and_then(|stream| self.gpu.enter(|| call.issue(stream))),
            }
        }
    }

    /// Has `action` run after the work so far, and returns that position. The action holds `staged_bytes` of staging
    /// memory.
    pub fn defer(&self, action: Deferred, staged_bytes: usize) -> u64 {
        let mut state = self.state.lock();
        let position = self.gpu.new_number();
        state.newest = position;
        state.deferred.push_back((position, action));
        if staged_bytes > 0 {
            state.staged.push_back((position, staged_bytes));
            state.staged_bytes += staged_bytes;
        }
        position
    }

    /// The position to wait for, if the stream holds more staging memory than `most_bytes`.
    pub fn staging_backlog(&self, most_bytes: usize) -> Option<u64> {
        let state = self.state.lock();
        state.staged.front().filter(|_| state.staged_bytes > most_bytes).map(|(position, _)| *position)
    }

    /// Waits for all the work so far.
    pub fn drain(&self) -> Result<(), DeviceError> {
        self.wait(self.position())
    }

    /// The first mark at or after `position`, with its own position. If there is none, the stream's end gets one.
    fn mark_for(&self, position: u64) -> Result<(u64, Arc<Mark>), DeviceError> {
        let state = self.state.lock();
        let first = state.marks.partition_point(|(marked, _)| *marked < position);
        if let Some(mark) = state.marks.get(first) {
            return Ok(mark.clone());
        }
        let newest = state.newest;
        drop(state);
        let mut mark = Mark::record(&self.gpu, self.handle()?, false)?;
        mark.calls_before = self.calls_made.load(Ordering::Relaxed);
        let new = (newest, Arc::new(mark));
        let mut state = self.state.lock();
        let place = state.marks.partition_point(|(marked, _)| *marked < newest);
        state.marks.insert(place, new.clone());
        Ok(new)
    }

    /// Blocks until the GPU has reached `position`. If no mark can be recorded, it waits for the whole stream.
    fn wait_once(&self, position: u64) {
        let newest = self.state.lock().newest;
        match self.mark_for(position) {
            Ok((marked, mark)) => self.retire(marked, mark.wait(&self.gpu)),
            Err(_) => {
                self.calls_done.fetch_max(self.calls_made.load(Ordering::Relaxed), Ordering::Relaxed);
                // SAFETY: the stream is valid.
                let waited = self.gpu.enter(|| unsafe { cuda::cuStreamSynchronize(self.handle.0) });
                self.retire(newest, waited);
            }
        }
    }

    /// Notes that the GPU is done with the work up to `position`. This runs the deferred actions of that work, and of
    /// all that it followed on other streams.
    fn retire(&self, position: u64, outcome: Result<(), DeviceError>) {
        let mut clock = self.gpu.retiring.lock();
        let outcome = self.gpu.failure.get().cloned().map_or(outcome, Err);
        let mut deferred = Vec::new();
        let mut followed = SmallVec::<[(Arc<Self>, u64); 1]>::new();
        self.take_deferred(position, &mut deferred, &mut followed);
        let mut next = 0;
        while let Some((stream, position)) = followed.get(next).cloned() {
            stream.take_deferred(position, &mut deferred, &mut followed);
            next += 1;
        }

        // The actions run in order, since two deliveries may write the same bytes.
        deferred.sort_by_key(|(position, _)| *position);
        for (_, action) in deferred {
            match action {
                Deferred::Deliver(delivery) => delivery.finish(&self.gpu, outcome.is_ok()),
                Deferred::ReadTimes { start, end, tell } => {
                    if let Ok(during) = clock.read(&self.gpu, &start, end) {
                        tell(during);
                    }
                }
                Deferred::Follows(..) | Deferred::Release(_) => {}
            }
        }

        if let Err(error) = &outcome {
            self.gpu.failure.get_or_init(|| error.clone());
        }
        // Whoever sees that some work has ended must see that for all that it followed.
        let mut reached: SmallVec<[_; 2]> = smallvec![(self, position)];
        reached.extend(followed.iter().map(|(stream, position)| (&**stream, *position)));
        reached.sort_by_key(|(_, position)| *position);
        for (stream, position) in reached {
            if outcome.is_ok() {
                stream.succeeded.fetch_max(position, Ordering::Relaxed);
            }
            stream.reached.fetch_max(position, Ordering::Release);
        }
    }

    fn take_deferred(
        &self,
        until: u64,
        deferred: &mut Vec<(u64, Deferred)>,
        followed: &mut SmallVec<[(Arc<Self>, u64); 1]>,
    ) {
        let mut state = self.state.lock();
        while let Some((_, mark)) = state.marks.pop_front_if(|(position, _)| *position <= until) {
            self.calls_done.fetch_max(mark.calls_before, Ordering::Relaxed);
        }
        while let Some((_, bytes)) = state.staged.pop_front_if(|(position, _)| *position <= until) {
            state.staged_bytes -= bytes;
        }
        while let Some(action) = state.deferred.pop_front_if(|(position, _)| *position <= until) {
            match action {
                (_, Deferred::Follows(stream, position)) => followed.push((stream, position)),
                other => deferred.push(other),
            }
        }
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        if !crate::has_lost_threads() {
            self.gpu.spare_streams.lock().push(self.handle);
        }
    }
}

impl Stream for CudaStream {
    fn accelerator(&self) -> &Arc<dyn Accelerator> {
        &self.accelerator
    }

    unsafe fn submit(&self, work: Work<'_>, turn: &Turn) -> Result<Vec<u8>, DeviceError> {
        // SAFETY: the caller's promise is the same.
        unsafe {
            match work {
                Work::Launch { kernel, range, args } => {
                    return launch::submit(self, NvidiaKernel::of(kernel), range, args, turn);
                }
                Work::Copy { from, to, extent } => transfer::copy(self, from, to, extent, turn)?,
                Work::Fill { to, extent, pattern } => {
                    (turn.begin)(ExpectedTime::Short);
                    let seed = transfer::fill(&self.gpu, to.pitched(), extent, pattern, &mut |call| {
                        self.issue(call)
                    })?;
                    if !seed.is_empty() {
                        self.defer(Deferred::Release(Box::new(seed)), 0);
                    }
                }
            }
        }
        Ok(Vec::new())
    }

    fn follow(&self, point: &StreamPoint, turn: &Turn) -> Result<(), DeviceError> {
        match (point.stream.clone() as Arc<dyn Any + Send + Sync>).downcast::<Self>() {
            Ok(other) if Arc::ptr_eq(&other.gpu, &self.gpu) => {
                other.mark_for(point.position)?.1.hold_up(&self.gpu, self.handle()?)?;
                self.defer(Deferred::Follows(other, point.position), 0);
                Ok(())
            }
            _ => turn.may_block().and_then(|()| point.wait()),
        }
    }

    fn flush(&self) {
        // The commands are told of a failure when they end.
        self.batcher.lock().flush(&self.gpu, self.handle.0).ok();
    }

    fn is_full(&self) -> bool {
        self.calls_made.load(Ordering::Relaxed) > self.calls_done.load(Ordering::Relaxed) + MOST_CALLS_AHEAD
    }

    fn make_room(&self) {
        while self.is_full() {
            let first_mark = self.state.lock().marks.front().map(|(position, _)| *position);
            self.wait_once(first_mark.unwrap_or_else(|| self.position()));
            if self.gpu.failure.get().is_some() {
                break;
            }
        }
    }

    fn position(&self) -> u64 {
        let mut state = self.state.lock();
        state.newest = self.gpu.new_number();
        state.newest
    }

    fn mark(&self) {
        let newest = self.state.lock().newest;
        // A wait does without the mark if it must.
        self.mark_for(newest).ok();
    }

    fn start_stopwatch(&self) -> Result<Box<dyn Stopwatch>, DeviceError> {
        let start = Mark::record(&self.gpu, self.handle()?, true)?;
        Ok(Box::new(RunningStopwatch { stream: self.shared(), start }))
    }

    fn outcome(&self, position: u64) -> Option<Result<(), DeviceError>> {
        if position > self.reached.load(Ordering::Acquire) {
            return None;
        }
        Some(match self.gpu.failure.get() {
            Some(failure) if position > self.succeeded.load(Ordering::Relaxed) => Err(failure.clone()),
            _ => Ok(()),
        })
    }

    /// Goes on through the marks that follow, as many may have been reached.
    fn poll(&self, position: u64) {
        if self.outcome(position).is_some() {
            return;
        }
        let Ok(first) = self.mark_for(position) else { return self.wait_once(position) };
        let mut next = Some(first);
        let mut known = None;
        while let Some((marked, mark)) = next {
            match mark.is_reached(&self.gpu) {
                Ok(false) => break,
                reached => known = Some((marked, reached.map(drop))),
            }
            let marks = &self.state.lock().marks;
            next = marks.get(marks.partition_point(|(position, _)| *position <= marked)).cloned();
        }
        if let Some((marked, outcome)) = known {
            self.retire(marked, outcome);
        }
    }

    fn wait(&self, position: u64) -> Result<(), DeviceError> {
        loop {
            if let Some(outcome) = self.outcome(position) {
                return outcome;
            }
            // The pieces of a large download are delivered while the later ones are still coming.
            let piece =
                self.state.lock().staged.front().filter(|(_, bytes)| transfer::is_large(*bytes)).copied();
            self.wait_once(piece.map_or(position, |(earlier, _)| earlier.min(position)));
        }
    }
}

struct RunningStopwatch {
    stream: Arc<CudaStream>,
    start: Mark,
}

impl Stopwatch for RunningStopwatch {
    fn stop(self: Box<Self>, tell: Box<dyn FnOnce(Range<u64>) + Send>) {
        let Self { stream, start } = *self;
        // If the GPU has failed, the work's own outcome says so.
        if let Ok(end) = stream.handle().and_then(|handle| Mark::record(&stream.gpu, handle, true)) {
            stream.defer(Deferred::ReadTimes { start, end, tell }, 0);
        }
    }
}
