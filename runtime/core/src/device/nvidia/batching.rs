//! Gives a stream's kernels to the driver in the cheapest way.
//!
//! Launching a graph whose kernels have only new arguments costs the host about half of a plain launch, and little more
//! for eight kernels than for one. So small launches that come in quick succession are gathered into *batches*, and a
//! batch whose configurations keep coming back gets a graph. The first launch of a burst never waits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::sys;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::calls::{DriverCall, KernelCall, LaunchConfig, Parameters};
use super::driver::Gpu;
use super::graph::GraphExec;
use crate::device::DeviceError;

const LONGEST_BATCH: usize = 8;
/// A longer pause ends a burst.
const LONGEST_PAUSE: Duration = Duration::from_micros(20);
/// A larger grid keeps the GPU busy for longer than its launch takes, so it should start at once.
const MOST_HELD_THREADS: u64 = 1 << 16;
/// Making a graph costs about as much as this many launches save.
const SIGHTINGS_FOR_A_GRAPH: u32 = 16;
const MOST_KNOWN_BATCHES: usize = 1024;

type Configs = SmallVec<[LaunchConfig; LONGEST_BATCH]>;

#[derive(Default)]
pub struct Batcher {
    held: Vec<KernelCall>,
    /// How long the next batch may be, less one. It grows while the burst lasts.
    room: usize,
    last_added: Option<Instant>,
    known: KnownBatches,
}

/// The batches that the driver has accepted before.
#[derive(Default)]
struct KnownBatches(FxHashMap<Configs, Sighted>);

enum Sighted {
    Times(u32),
    /// With the parameters that each of its nodes has now.
    Graph(Box<(GraphExec, Vec<Parameters>)>),
}

// SAFETY: the driver lets any thread use a function.
unsafe impl Send for Batcher {}

impl Batcher {
    /// Issues `call`, or holds it for the next [flush](Self::flush).
    ///
    /// # Safety
    /// As for [`DriverCall::issue`].
    pub unsafe fn add(
        &mut self,
        gpu: &Arc<Gpu>,
        stream: sys::CUstream,
        call: &KernelCall,
    ) -> Result<(), DeviceError> {
        let now = Instant::now();
        let is_burst = self.last_added.replace(now).is_some_and(|last| now - last < LONGEST_PAUSE);
        // A launch that the driver may refuse is not held, so that its own command gets the error.
        let may_wait = is_burst
            && call.config.threads() <= MOST_HELD_THREADS
            && self.known.0.contains_key(&[call.config][..]);
        if !may_wait || self.room == 0 {
            self.flush(gpu, stream)?;
            self.room = 1;
            // SAFETY: the caller's promise.
            return unsafe { self.known.issue(gpu, stream, std::slice::from_ref(call)) };
        }
        self.held.push(call.clone());
        if self.held.len() > self.room {
            let longer = (2 * self.held.len()).min(LONGEST_BATCH);
            self.flush(gpu, stream)?;
            self.room = longer - 1;
        }
        Ok(())
    }

    /// Issues what is held, and ends the burst. Commands that have started fail with the GPU if this does.
    pub fn flush(&mut self, gpu: &Arc<Gpu>, stream: sys::CUstream) -> Result<(), DeviceError> {
        self.room = 0;
        if self.held.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller of `add` has promised this for each call.
        let issued = unsafe { self.known.issue(gpu, stream, &self.held) };
        self.held.clear();
        if let Err(error) = &issued {
            gpu.failure.get_or_init(|| error.clone());
        }
        issued
    }
}

impl KnownBatches {
    /// # Safety
    /// As for [`DriverCall::issue`], for each call.
    unsafe fn issue(
        &mut self,
        gpu: &Arc<Gpu>,
        stream: sys::CUstream,
        batch: &[KernelCall],
    ) -> Result<(), DeviceError> {
        let mut configs = Configs::new();
        for call in batch {
            configs.push(call.config);
        }
        if let Some(Sighted::Graph(graph)) = self.0.get_mut(&configs) {
            let (built, parameters) = &mut **graph;
            for (node, (call, had)) in batch.iter().zip(parameters).enumerate() {
                if call.parameters != *had {
                    built.update(node, call)?;
                    had.clone_from(&call.parameters);
                }
            }
            // SAFETY: the caller's promise.
            return unsafe { built.launch(stream) };
        }
        // SAFETY: as above.
        unsafe {
            match batch {
                [call] => gpu.enter(|| DriverCall::Kernel(call).issue(stream)),
                _ => batch.chunks(1).try_for_each(|single| self.issue(gpu, stream, single)),
            }
        }?;
        self.note_sighting(gpu, configs, batch);
        Ok(())
    }

    fn note_sighting(&mut self, gpu: &Arc<Gpu>, configs: Configs, batch: &[KernelCall]) {
        if self.0.len() >= MOST_KNOWN_BATCHES {
            self.0.clear();
        }
        let sighted = self.0.entry(configs).or_insert(Sighted::Times(0));
        *sighted = match *sighted {
            Sighted::Times(times) if times < SIGHTINGS_FOR_A_GRAPH => Sighted::Times(times + 1),
            // Without a graph, the batch is only slower.
            _ => {
                GraphExec::new(gpu, batch.iter().map(DriverCall::Kernel)).map_or(Sighted::Times(0), |built| {
                    Sighted::Graph(Box::new((
                        built,
                        batch.iter().map(|call| call.parameters.clone()).collect(),
                    )))
                })
            }
        };
    }
}
