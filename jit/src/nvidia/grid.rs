//! Lays work-items out on threads. A kernel that cannot tell where its groups are need not get one block for
//! each group.

use cruller_abi::Specialisation;
use cruller_abi::nvidia::Grid;

use crate::ir::{Flow, Function, Op};

/// Fewer would leave the largest GPUs with under two full waves.
const LEAST_THREADS: u64 = 1 << 19;
/// For all of a thread's work-items together.
const MOST_INSTRUCTIONS: usize = 1600;
/// In scalars. With more, one work-item keeps memory busy, and several gain only if they share loads.
const FEW_LOADS: usize = 16;
/// Each warp is then 8 by 4.
const PATCHES: [[u32; 3]; 3] = [[8, 16, 1], [8, 12, 1], [8, 8, 1]];

/// Where there is a better layout than the plain one.
pub fn choose(kernel: Function<'_>, facts: &Specialisation, is_stencil: bool) -> Option<Grid> {
    let ([x, y, z], flow) = (facts.global_size, Flow::of(kernel)?);
    let (global, local) = ([x?, y?, z?], facts.local_size?);
    let loads = kernel.instructions().filter(|instruction| instruction.op() == Op::Load).count();
    match flow.loops.is_empty() {
        true if is_stencil || loads <= FEW_LOADS => several_items_a_thread(kernel, global, local),
        true => None,
        false => patches(global[0], global[1]).filter(|_| flow.trip_counts().contains(&None)),
    }
}

/// A short kernel cannot keep memory busy with one load in flight for each thread, and spends much of its
/// time starting blocks. Down a column, neighbouring work-items also share most of what they compute from x.
fn several_items_a_thread(kernel: Function<'_>, global: [u64; 3], local: [u32; 3]) -> Option<Grid> {
    let (total, instructions) =
        (global.into_iter().fold(1, u64::saturating_mul), kernel.instructions().count());
    let mut grids =
        [4, 3, 2].into_iter().flat_map(|items| [1, 0].map(|axis| Grid { block: None, axis, items }));
    grids.find(|&Grid { axis, items, .. }| {
        (global[axis] / u64::from(local[axis])).is_multiple_of(items.into())
            && total / u64::from(items) >= LEAST_THREADS
            && instructions * items as usize <= MOST_INSTRUCTIONS
    })
}

/// A warp loops as long as its slowest work-item, and those of a patch are more alike than those of a row.
fn patches(width: u64, height: u64) -> Option<Grid> {
    let fits = |&[x, y, _]: &[u32; 3]| width.is_multiple_of(x.into()) && height.is_multiple_of(y.into());
    Some(Grid { block: Some(PATCHES.into_iter().find(fits)?), ..Grid::PLAIN })
}
