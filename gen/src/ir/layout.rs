//! Puts the blocks in the order of their code.
//!
//! A thread always runs the earliest block that some of its work-items wait at. In this order they meet again
//! as soon as they can, which barriers rely on: every edge leads forward, except one back edge at the very end
//! of each loop, and a loop's blocks stand together. The only return is the last block.

use super::{Block, BlockData, Exit, Function};
use crate::CodegenError;

/// The dominator tree and the loop depths. Blocks are named by their place in the order.
#[derive(Clone, Debug, Default)]
pub(crate) struct BlockLayout {
    dominator: Vec<usize>,
    /// How many loops each block is in.
    pub depth: Vec<u32>,
}

impl BlockLayout {
    pub fn dominates(&self, a: usize, mut b: usize) -> bool {
        while b > a {
            b = self.dominator[b];
        }
        a == b
    }

    /// The nearest block outside all loops that dominates `block`, which may be itself.
    pub fn outside_loops(&self, mut block: usize) -> usize {
        while self.depth[block] > 0 {
            block = self.dominator[block];
        }
        block
    }
}

/// The entry block must have no predecessor.
pub(super) fn arrange(function: &mut Function) -> Result<(), CodegenError> {
    let blocks = &mut function.blocks;
    reorder(blocks, &reverse_postorder(blocks));
    let mut loops = Loops::find(blocks)?;
    if add_latches(blocks, &loops) {
        reorder(blocks, &reverse_postorder(blocks));
        loops = Loops::find(blocks)?;
    }
    let order = loops.order();
    reorder(blocks, &order);

    let last = Block(blocks.len() as u32);
    for block in blocks.iter_mut().filter(|block| block.exit == Exit::Return) {
        block.exit = Exit::Jump(last);
    }
    blocks.push(BlockData::default());
    let depth = order.iter().map(|&block| loops.enclosing(block).count() as u32).chain([0]).collect();
    function.layout = BlockLayout { dominator: dominators(&predecessors(blocks)), depth };
    Ok(())
}

fn reverse_postorder(blocks: &[BlockData]) -> Vec<usize> {
    let mut order = Vec::new();
    let mut seen = vec![false; blocks.len()];
    let mut stack = vec![0];
    while let Some(&block) = stack.last() {
        seen[block] = true;
        // The successor visited first comes last, so this keeps the blocks near the order they were made in.
        let successors = blocks[block].exit.targets().iter().map(|target| target.index());
        match successors.filter(|&next| !seen[next]).max() {
            Some(next) => stack.push(next),
            None => order.extend(stack.pop()),
        }
    }
    order.reverse();
    order
}

/// Drops the blocks that are not in `order`.
fn reorder(blocks: &mut Vec<BlockData>, order: &[usize]) {
    let mut place = vec![0; blocks.len()];
    for (&block, index) in order.iter().zip(0..) {
        place[block] = index;
    }
    *blocks = order.iter().map(|&block| std::mem::take(&mut blocks[block])).collect();
    for target in blocks.iter_mut().flat_map(|block| block.exit.targets_mut()) {
        *target = Block(place[target.index()]);
    }
}

fn predecessors(blocks: &[BlockData]) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (index, block) in blocks.iter().enumerate() {
        for target in block.exit.targets() {
            predecessors[target.index()].push(index);
        }
    }
    predecessors
}

/// One pass over the forward edges is enough for a reducible graph (Cooper, Harvey and Kennedy, 2001).
fn dominators(predecessors: &[Vec<usize>]) -> Vec<usize> {
    let mut dominator = vec![0; predecessors.len()];
    for (block, from) in predecessors.iter().enumerate() {
        let common = from.iter().copied().filter(|&from| from < block).reduce(|mut a, mut b| {
            while a != b {
                (a, b) = (a.min(b), dominator[a.max(b)]);
            }
            a
        });
        dominator[block] = common.unwrap_or(0);
    }
    dominator
}

/// The natural loops of blocks in reverse postorder. A loop is named by its header.
struct Loops {
    /// The innermost loop around each block. A header counts as a member of the loop around its own.
    parent: Vec<Option<usize>>,
    /// The blocks that jump back to each block.
    latches: Vec<Vec<usize>>,
}

impl Loops {
    fn find(blocks: &[BlockData]) -> Result<Self, CodegenError> {
        let predecessors = predecessors(blocks);
        let back_edges = |(block, from): (usize, &Vec<usize>)| {
            from.iter().copied().filter(|&from| from >= block).collect()
        };
        let latches: Vec<Vec<_>> = predecessors.iter().enumerate().map(back_edges).collect();
        let mut parent = vec![None; blocks.len()];
        for header in (0..blocks.len()).rev() {
            let mut pending = latches[header].clone();
            while let Some(mut block) = pending.pop() {
                while let Some(outer) = parent[block] {
                    block = outer;
                }
                if block < header {
                    return Err(CodegenError::Unsupported("a loop with more than one entrance".into()));
                }
                if block != header {
                    parent[block] = Some(header);
                    pending.extend(&predecessors[block]);
                }
            }
        }
        Ok(Self { parent, latches })
    }

    /// The loops that `block` is in, innermost first.
    fn enclosing(&self, block: usize) -> impl Iterator<Item = usize> {
        let innermost = if self.latches[block].is_empty() { self.parent[block] } else { Some(block) };
        std::iter::successors(innermost, |&header| self.parent[header])
    }

    /// Reverse postorder, with each loop's members pulled up behind its header.
    fn order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.parent.len()).collect();
        order.sort_by_cached_key(|&block| {
            let mut path: Vec<_> = std::iter::successors(Some(block), |&block| self.parent[block]).collect();
            path.reverse();
            path
        });
        order
    }
}

/// Gives every loop a single latch that is in no inner loop. Says whether any needed one.
fn add_latches(blocks: &mut Vec<BlockData>, loops: &Loops) -> bool {
    let count = blocks.len();
    for (header, latches) in loops.latches.iter().enumerate() {
        if latches.len() > 1 || latches.iter().any(|&latch| loops.enclosing(latch).next() != Some(header)) {
            let header = Block(header as u32);
            let new = Block(blocks.len() as u32);
            for &latch in latches {
                for target in blocks[latch].exit.targets_mut() {
                    if *target == header {
                        *target = new;
                    }
                }
            }
            blocks.push(BlockData { exit: Exit::Jump(header), ..BlockData::default() });
        }
    }
    blocks.len() > count
}
