//! The threads that help with launches, and the scratch memory that they work in.

use memmap2::MmapMut;
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// Kernels keep anything large in scratch memory.
const STACK_SIZE: usize = 8 << 20;
const LEAST_SCRATCH: usize = 64 << 10;
/// More than this goes back to the system after each launch.
const MOST_KEPT_SCRATCH: usize = 16 << 20;

pub struct Workers {
    /// Counts the thread that launches, which always takes part.
    pub threads: usize,
    /// Our own, so that the host's use of rayon and ours never queue behind each other. Started by the
    /// first launch that wants help and can get the threads.
    pool: Mutex<Option<ThreadPool>>,
    spare_scratch: Mutex<Vec<MmapMut>>,
}

impl Workers {
    pub fn new(threads: usize) -> Self {
        Self { threads, pool: Mutex::default(), spare_scratch: Mutex::default() }
    }

    /// Has each of `jobs` run on a helper when one is free.
    ///
    /// They all start before any that is offered later. Otherwise two launches whose groups wait for each other
    /// could each get some of the helpers, and wait for the rest for ever.
    pub fn offer(
        &self,
        jobs: impl Iterator<Item = impl FnOnce() + Send + 'static>,
    ) -> Result<(), ThreadPoolBuildError> {
        let mut pool = self.pool.lock();
        let pool = match &mut *pool {
            Some(pool) => pool,
            absent => {
                let spawn = |thread: rayon::ThreadBuilder| {
                    cruller_abi::thread::spawn("cruller-worker", STACK_SIZE, || thread.run())
                };
                absent.insert(
                    ThreadPoolBuilder::new().num_threads(self.threads - 1).spawn_handler(spawn).build()?,
                )
            }
        };
        jobs.for_each(|job| pool.spawn_fifo(job));
        Ok(())
    }

    /// Makes `scratch` hold at least `size` bytes. Its contents are not kept.
    pub fn reserve(&self, scratch: &mut Option<MmapMut>, size: u64) -> std::io::Result<*mut u8> {
        if size == 0 {
            return Ok(std::ptr::null_mut());
        }
        let held = scratch.take().or_else(|| self.spare_scratch.lock().pop());
        let memory = match held.filter(|memory| memory.len() as u64 >= size) {
            Some(memory) => memory,
            None => MmapMut::map_anon((size as usize).max(LEAST_SCRATCH))?,
        };
        Ok(scratch.insert(memory).as_mut_ptr())
    }

    pub fn give_back(&self, scratch: Option<MmapMut>) {
        if let Some(memory) = scratch.filter(|memory| memory.len() <= MOST_KEPT_SCRATCH) {
            self.spare_scratch.lock().push(memory);
        }
    }
}
