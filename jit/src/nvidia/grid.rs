//! Lays work-items out on threads. A kernel that cannot tell where its groups are need not get one block for
//! each group.

use cruller_abi::Specialisation;
use cruller_abi::nvidia::Grid;

use crate::ir::{Flow, Function, Op};

/// Fewer would leave the largest GPUs with under two full waves.
const LEAST_THREADS: u64 = 1 << 19;
/// For all of a thread's work-items together: in the first choice, and in any.
const USUAL_INSTRUCTIONS: usize = 1600;
const MOST_INSTRUCTIONS: usize = 6000;
/// In scalars. With more, one work-item keeps memory busy, and several gain only if they share loads.
const FEW_LOADS: usize = 16;
/// Each warp is then 8 by 4.
const PATCHES: [[u32; 3]; 3] = [[8, 16, 1], [8, 12, 1], [8, 8, 1]];
/// Each warp is a row, and the cache serves the rows that they share.
const TILE: [u32; 3] = [32, 8, 1];

struct Launch {
    global: [u64; 3],
    local: [u32; 3],
    instructions: usize,
}

/// The layouts that may be the fastest, the likeliest first.
pub fn rank(kernel: Function<'_>, facts: &Specialisation, is_stencil: bool) -> Vec<Grid> {
    let ([Some(x), Some(y), Some(z)], Some(local), Some(flow)) =
        (facts.global_size, facts.local_size, Flow::of(kernel))
    else {
        return vec![Grid::PLAIN];
    };
    let launch = Launch { global: [x, y, z], local, instructions: kernel.instructions().count() };
    let loads = kernel.instructions().filter(|instruction| instruction.op() == Op::Load).count();
    let patches = PATCHES.into_iter().find_map(|block| launch.in_blocks_of(block));
    let likeliest = match flow.loops.is_empty() {
        true if is_stencil || loads <= FEW_LOADS => launch.several_items(&[4, 3, 2], USUAL_INSTRUCTIONS),
        true => None,
        // A warp loops as long as its slowest work-item, and those of a patch are more alike than those of a row.
        false => patches.filter(|_| flow.trip_counts().contains(&None)),
    };
    let mut ranked = vec![likeliest.unwrap_or(Grid::PLAIN)];
    // The time of a smaller launch is mostly that of starting it.
    if launch.work_items() >= LEAST_THREADS {
        let several = [[4, 3], [8, 6], [2, 2]].map(|items| launch.several_items(&items, MOST_INSTRUCTIONS));
        let several = several.into_iter().filter(|_| flow.loops.is_empty());
        for grid in several.chain([Some(Grid::PLAIN), launch.in_blocks_of(TILE)]).flatten() {
            if !ranked.contains(&grid) {
                ranked.push(grid);
            }
        }
    }
    ranked
}

impl Launch {
    fn work_items(&self) -> u64 {
        self.global.into_iter().fold(1, u64::saturating_mul)
    }

    /// A short kernel cannot keep memory busy with one load in flight for each thread, and spends much of its
    /// time starting blocks. Down a column, neighbouring work-items also share most of what they compute from x.
    fn several_items(&self, counts: &[u32], most_instructions: usize) -> Option<Grid> {
        let mut grids = counts.iter().flat_map(|&items| [1, 0].map(|axis| Grid { block: None, axis, items }));
        grids.find(|&Grid { axis, items, .. }| {
            (self.global[axis] / u64::from(self.local[axis])).is_multiple_of(items.into())
                && self.work_items() / u64::from(items) >= LEAST_THREADS
                && self.instructions * items as usize <= most_instructions
        })
    }

    fn in_blocks_of(&self, block: [u32; 3]) -> Option<Grid> {
        let fits = (0..3).all(|axis| self.global[axis].is_multiple_of(block[axis].into()));
        fits.then_some(Grid { block: Some(block), ..Grid::PLAIN })
    }
}
