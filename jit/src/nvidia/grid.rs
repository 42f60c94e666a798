//! Lays work-items out on threads. A block need not be one group: it may run several, and where a kernel cannot tell
//! where its groups are, it may have any shape.

use cruller_abi::Specialisation;
use cruller_abi::nvidia::{Grid, LOCAL_MEMORY};
use inkwell::module::Module;

use super::shared;
use super::sharing::ThreadSharing;
use crate::ir::{Flow, Function, Op};
use crate::kernel::sees_groups;

/// Fewer would leave the largest GPUs with under two full waves.
const LEAST_THREADS: u64 = 1 << 19;
/// For threads that loop, or have `LONG_THREAD` instructions. Such a thread runs for long enough that the cost of
/// starting it hardly counts, and hides its own latencies.
const LEAST_LONG_THREADS: u64 = 1 << 15;
const LONG_THREAD: usize = 800;
const MOST_ITEMS: u32 = 8;
/// The instructions of all of a thread's work-items together: in the first candidate, and in any.
const USUAL_INSTRUCTIONS: usize = 1600;
const MOST_INSTRUCTIONS: usize = 6000;
/// Bytes of local memory for each thread, with which a multiprocessor still holds all the threads that it can.
const USUAL_LOCAL_MEMORY: u64 = 64;
/// In scalars. With more, one work-item keeps memory busy, and several gain only if they share loads.
const FEW_LOADS: usize = 16;
/// Each warp is then 8 by 4.
const PATCHES: [[u32; 3]; 3] = [[8, 16, 1], [8, 12, 1], [8, 8, 1]];
/// Each warp is a row, and the cache serves the rows that they share.
const TILE: [u32; 3] = [32, 8, 1];
/// The more threads share a copy of the tables, the less it costs each.
const TABLE_BLOCKS: [[u32; 3]; 2] = [[512, 1, 1], [32, 16, 1]];

/// A kernel with a launch whose sizes are known.
pub struct Workload {
    global: [u64; 3],
    local: [u32; 3],
    instructions: usize,
    loads: usize,
    local_memory: u64,
    /// The trip count of each loop, where it is a constant.
    trip_counts: Vec<Option<u32>>,
    sees_groups: bool,
    /// The axes along which a thread can have several work-items, the best first.
    axes: Vec<usize>,
}

#[derive(Clone, Copy)]
struct GridLimits {
    least_threads: u64,
    most_instructions: usize,
    most_local_memory: u64,
}

impl GridLimits {
    const ANY: Self =
        Self { least_threads: 1, most_instructions: MOST_INSTRUCTIONS, most_local_memory: LOCAL_MEMORY };
}

impl Workload {
    pub fn new<'c>(module: &Module<'c>, kernel: Function<'c>, facts: &Specialisation) -> Option<Self> {
        let [x, y, z] = facts.global_size;
        let mut launch = Self {
            global: [x?, y?, z?],
            local: facts.local_size?,
            instructions: kernel.instructions().count(),
            loads: kernel.instructions().filter(|instruction| instruction.op() == Op::Load).count(),
            local_memory: shared::padded_size(module, kernel),
            trip_counts: Flow::of(kernel)?.trip_counts(),
            sees_groups: sees_groups(module, kernel),
            axes: Vec::new(),
        };
        // Down a column, work-items share most of what they compute from x. Along a row, groups share cache lines.
        let mut axes = if launch.sees_groups { vec![0, 1] } else { vec![1, 0] };
        let has_something_to_share =
            |sharing: ThreadSharing<'_>| launch.sees_groups || sharing.has_a_shared_loop();
        axes.retain(|&axis| launch.groups(axis) > 1 && 2 * launch.instructions <= MOST_INSTRUCTIONS);
        if launch.interleaves() {
            axes.retain(|&axis| ThreadSharing::of(module, kernel, axis).is_some_and(has_something_to_share));
        }
        launch.axes = axes;
        Some(launch)
    }

    /// Whether a thread's work-items must be [interleaved](super::interleave) to gain anything. Otherwise they run one
    /// after another, and the compilers mix them.
    pub fn interleaves(&self) -> bool {
        self.sees_groups || !self.trip_counts.is_empty()
    }

    /// The layouts that may be the fastest, the likeliest first.
    pub fn rank(&self, is_stencil: bool, has_tables: bool) -> Vec<Grid> {
        let is_long = !self.trip_counts.is_empty() || self.instructions >= LONG_THREAD;
        let mut ranked = vec![self.likeliest(is_stencil).unwrap_or(Grid::PLAIN)];
        let least_threads = if is_long { LEAST_LONG_THREADS } else { LEAST_THREADS };
        let several = [[4, 3], [8, 6], [2, 2]]
            .map(|counts| self.several_items(&counts, GridLimits { least_threads, ..GridLimits::ANY }));
        let tables = TABLE_BLOCKS.into_iter().find_map(|block| self.in_blocks_of(block));
        let tables = tables.filter(|_| has_tables).map(|grid| Grid { copies_tables: true, ..grid });
        // The time of a smaller launch is mostly that of starting it.
        let [tables, plain, tile] = [tables, Some(Grid::PLAIN), self.in_blocks_of(TILE)]
            .map(|grid| grid.filter(|_| self.work_items() >= LEAST_THREADS));
        for grid in [tables].into_iter().chain(several).chain([plain, tile]).flatten() {
            if !ranked.contains(&grid) {
                ranked.push(grid);
            }
        }
        ranked
    }

    /// As many work-items to a thread as can be, up to `most`, whether or not that gains.
    pub fn with_items(&self, most: u32) -> Grid {
        let counts = Vec::from_iter((2..=most.min(MOST_ITEMS)).rev());
        self.several_items(&counts, GridLimits::ANY).unwrap_or(Grid::PLAIN)
    }

    fn likeliest(&self, is_stencil: bool) -> Option<Grid> {
        let usual = GridLimits {
            least_threads: LEAST_THREADS,
            most_instructions: USUAL_INSTRUCTIONS,
            most_local_memory: USUAL_LOCAL_MEMORY * u64::from(self.local.iter().product::<u32>()),
        };
        // A warp loops as long as its slowest work-item, and those of a patch are more alike than those of a row.
        if self.trip_counts.contains(&None) {
            return PATCHES.into_iter().find_map(|block| self.in_blocks_of(block));
        }
        // A short kernel cannot keep memory busy with one load in flight for each thread, and spends much of its time
        // starting blocks and passing barriers.
        let is_short =
            self.trip_counts.is_empty() && (self.sees_groups || is_stencil || self.loads <= FEW_LOADS);
        self.several_items(&[4, 3, 2], usual).filter(|_| is_short)
    }

    fn work_items(&self) -> u64 {
        self.global.into_iter().fold(1, u64::saturating_mul)
    }

    fn groups(&self, axis: usize) -> u64 {
        self.global[axis] / u64::from(self.local[axis])
    }

    fn several_items(&self, counts: &[u32], limits: GridLimits) -> Option<Grid> {
        let mut grids = counts
            .iter()
            .flat_map(|&items| self.axes.iter().map(move |&axis| Grid { axis, items, ..Grid::PLAIN }));
        grids.find(|&Grid { axis, items, .. }| {
            self.groups(axis).is_multiple_of(items.into())
                && self.work_items() / u64::from(items) >= limits.least_threads
                && self.instructions * items as usize <= limits.most_instructions
                && self.local_memory * u64::from(items) <= limits.most_local_memory.min(LOCAL_MEMORY)
        })
    }

    fn in_blocks_of(&self, block: [u32; 3]) -> Option<Grid> {
        let fits = (0..3).all(|axis| self.global[axis].is_multiple_of(block[axis].into()));
        (fits && !self.sees_groups).then_some(Grid { block: Some(block), ..Grid::PLAIN })
    }
}
