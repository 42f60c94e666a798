//! The threads that help with launches, and the scratch memory that they work in.

use std::io;
use std::time::Duration;

use cruller_host::pool::{Options, Pool};
use parking_lot::Mutex;

use super::scratch::{Needs, Scratch};

/// A launch that has to start threads is slower, so they outlast a pause in the host's work.
const LINGER: Duration = Duration::from_secs(5);
/// Enough that a helper is still awake for a launch that follows the last at once.
const YIELDS: u32 = 64;
/// Scratch with more memory than this, or a larger stack, goes back to the system after each launch.
const MOST_KEPT: usize = 16 << 20;

pub struct Workers {
    /// Counts the thread that launches, which always takes part.
    pub threads: usize,
    helpers: Pool,
    spare_scratch: Mutex<Vec<Scratch>>,
}

impl Workers {
    pub fn new(threads: usize) -> Self {
        let options = Options {
            most_threads: threads - 1,
            yields: YIELDS,
            linger: LINGER,
            ..Options::named("cruller-worker")
        };
        Self { threads, helpers: Pool::new(options), spare_scratch: Mutex::default() }
    }

    /// Has each of `jobs` run on a helper when one is free.
    ///
    /// They all start before any that is offered later. Otherwise two launches whose groups wait for each other
    /// could each get some of the helpers, and wait for the rest for ever.
    pub fn offer(
        &self,
        jobs: impl ExactSizeIterator<Item = impl FnOnce() + Send + 'static>,
    ) -> io::Result<()> {
        self.helpers.submit_together(jobs)
    }

    /// Scratch for one thread. Once it has been given back, taking it again makes no system call.
    pub fn take_scratch(&self, needs: Needs) -> io::Result<Scratch> {
        let spare = self.spare_scratch.lock().pop();
        Scratch::new(needs, spare)
    }

    pub fn give_back(&self, scratch: Scratch) {
        if scratch.memory.len().max(scratch.stack.size()) <= MOST_KEPT {
            self.spare_scratch.lock().push(scratch);
        }
    }
}
