//! Cuts a launch into grids: where it is too large for one, and where one might run too long.
//!
//! A GPU that drives a display has a watchdog. A grid that runs for a few seconds there ends all use of the GPU in the
//! process, the host's own CUDA included.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cruller_abi::nvidia::MAX_GRID;

/// Far enough below the watchdog's two seconds or more for the next grid's work-items to be much slower.
const GRID_TIME: Duration = Duration::from_millis(100);
const MOST_GROWTH: u64 = 8;
/// The most that any multiprocessor runs at once. Groups that wait for each other must share a grid.
const THREADS_IN_MULTIPROCESSOR: u64 = 2048;

/// A box of blocks.
#[derive(Clone, Copy)]
pub struct Subgrid {
    pub first: [u64; 3],
    pub size: [u64; 3],
}

impl Subgrid {
    /// The largest grid from `first` on that has at most `most` of `blocks`, and leaves no gap behind it.
    pub fn starting_at(first: [u64; 3], blocks: [u64; 3], mut most: u64) -> Self {
        let mut size = [1; 3];
        for axis in 0..3 {
            size[axis] = (blocks[axis] - first[axis]).min(most).min(MAX_GRID[axis]);
            if size[axis] < blocks[axis] {
                break;
            }
            most /= size[axis];
        }
        Self { first, size }
    }

    /// The first block of the next grid.
    pub fn end(self, blocks: [u64; 3]) -> Option<[u64; 3]> {
        let mut next = self.first;
        for axis in 0..3 {
            next[axis] += self.size[axis];
            if next[axis] < blocks[axis] {
                return Some(next);
            }
            next[axis] = 0;
        }
        None
    }
}

/// How many threads of one kernel are safe in a grid, from how long its last grids took.
pub struct Pace {
    threads: AtomicU64,
    fewest: u64,
}

impl Pace {
    pub fn new(multiprocessors: u32) -> Self {
        let fewest = u64::from(multiprocessors) * THREADS_IN_MULTIPROCESSOR;
        Self { threads: AtomicU64::new(fewest), fewest }
    }

    pub fn threads(&self) -> u64 {
        self.threads.load(Ordering::Relaxed)
    }

    pub fn record(&self, threads: u64, time: Duration) {
        let fitting = (threads as f64 * GRID_TIME.div_duration_f64(time)) as u64;
        let next = fitting.clamp(self.fewest, self.threads().saturating_mul(MOST_GROWTH));
        self.threads.store(next, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{Pace, Subgrid};

    #[test]
    fn grids_of_any_sizes_cover_each_block_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let blocks = [(); 3].map(|()| random.u64(1..7));
            let (mut next, mut covered) = (Some([0; 3]), Vec::new());
            while let Some(first) = next {
                let most = random.u64(1..80);
                let part = Subgrid::starting_at(first, blocks, most);
                assert!(part.size.iter().product::<u64>() <= most);
                let along = |axis: usize| first[axis]..first[axis] + part.size[axis];
                let rows = along(2).flat_map(|z| along(1).map(move |y| z * blocks[1] + y));
                covered.extend(rows.flat_map(|row| along(0).map(move |x| row * blocks[0] + x)));
                next = part.end(blocks);
            }
            assert!(covered.into_iter().eq(0..blocks.iter().product()), "{blocks:?}");
        }
    }

    #[test]
    fn grids_grow_by_steps_and_shrink_at_once() {
        let pace = Pace::new(1);
        let after = |milliseconds| {
            pace.record(pace.threads(), Duration::from_millis(milliseconds));
            pace.threads()
        };
        assert_eq!([0, 1, 400, 9000].map(after), [8 << 11, 64 << 11, 16 << 11, 1 << 11]);
    }
}
