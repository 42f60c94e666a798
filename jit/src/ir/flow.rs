//! A function's control flow: dominators, natural loops, and one order that suits both.
//!
//! Dominators follow Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm".

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Block, Function, shim};

/// The reachable blocks, numbered. Where the flow is reducible, every edge goes forward except those to
/// a loop's header, and each loop's blocks are numbered without a gap, header first. The blocks that
/// one block dominates come straight after it, as far as the loops allow.
pub struct Flow<'c> {
    pub blocks: Vec<Block<'c>>,
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
    /// The immediate dominator. The entry is its own.
    pub dominator: Vec<usize>,
    /// Outer loops before inner ones.
    pub loops: Vec<Loop>,
    /// The innermost loop of each block, as an index into `loops`.
    pub loop_of: Vec<Option<usize>>,
    numbers: FxHashMap<Block<'c>, usize>,
}

pub struct Loop {
    /// The first is the header. If there is one latch, it is the last.
    pub blocks: Range<usize>,
    pub parent: Option<usize>,
}

impl<'c> Flow<'c> {
    /// `None` if the flow is irreducible.
    pub fn of(function: Function<'c>) -> Option<Self> {
        // The loops are found once to order the blocks, and again under the blocks' final numbers.
        let draft = Self::numbered(reverse_postorder(function));
        let headers = draft.innermost_headers()?;
        let mut flow = Self::numbered(draft.compact_order(&headers));
        let headers = flow.innermost_headers()?;
        for block in 0..flow.blocks.len() {
            let mut within = headers.around[block].and_then(|header| flow.loop_of[header]);
            if headers.is_header[block] {
                flow.loops.push(Loop { blocks: block..block, parent: within });
                within = Some(flow.loops.len() - 1);
            }
            flow.loop_of[block] = within;
            while let Some(index) = within {
                flow.loops[index].blocks.end = block + 1;
                within = flow.loops[index].parent;
            }
        }
        Some(flow)
    }

    pub fn number(&self, block: Block<'c>) -> Option<usize> {
        self.numbers.get(&block).copied()
    }

    pub fn dominates(&self, above: usize, mut below: usize) -> bool {
        while below > above {
            below = self.dominator[below];
        }
        below == above
    }

    /// The loop that `block` is the header of.
    pub fn loop_at(&self, block: usize) -> Option<&Loop> {
        self.loop_of[block].map(|index| &self.loops[index]).filter(|found| found.blocks.start == block)
    }

    /// The blocks that jump back to `header`, in order, and once for each edge.
    pub fn latches(&self, header: usize) -> impl Iterator<Item = usize> {
        self.predecessors[header].iter().copied().filter(move |&from| from >= header)
    }

    /// The blocks that can leave a loop.
    pub fn exits(&self, of: &Loop) -> impl Iterator<Item = usize> {
        of.blocks.clone().filter(|&block| self.successors[block].iter().any(|to| !of.blocks.contains(to)))
    }

    /// How many times each loop's header runs, where that is a constant.
    pub fn trip_counts(&self) -> Vec<Option<u32>> {
        let headers: Vec<_> = self.loops.iter().map(|each| self.blocks[each.blocks.start]).collect();
        let function = self.blocks[0].function().as_value();
        let mut trips = vec![0; headers.len()];
        llvm!(shim::cruller_trip_counts(
            function.0,
            headers.as_ptr().cast(),
            headers.len(),
            trips.as_mut_ptr()
        ));
        trips.into_iter().map(|count| (count > 0).then_some(count)).collect()
    }

    /// `blocks` must have each block after its dominator.
    fn numbered(blocks: Vec<Block<'c>>) -> Self {
        let numbers: FxHashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let successors: Vec<Vec<usize>> =
            blocks.iter().map(|block| block.successors().map(|to| numbers[&to]).collect()).collect();
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for (from, targets) in successors.iter().enumerate() {
            targets.iter().for_each(|&to| predecessors[to].push(from));
        }
        // In reducible flow back edges change no dominator, so one pass is enough.
        let mut dominator = vec![0; blocks.len()];
        for block in 1..blocks.len() {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    if a > b { a = dominator[a] } else { b = dominator[b] }
                }
                a
            };
            dominator[block] =
                predecessors[block].iter().copied().filter(|&from| from < block).reduce(common).unwrap_or(0);
        }
        Self {
            loop_of: vec![None; blocks.len()],
            blocks,
            successors,
            predecessors,
            dominator,
            loops: Vec::new(),
            numbers,
        }
    }

    /// `None` if a back edge leads to a block that does not dominate it, which makes the flow irreducible.
    fn innermost_headers(&self) -> Option<Headers> {
        let count = self.blocks.len();
        let mut headers = Headers { is_header: vec![false; count], around: vec![None; count] };
        for header in (0..count).rev() {
            let mut pending: Vec<_> = self.latches(header).collect();
            if !pending.iter().all(|&latch| self.dominates(header, latch)) {
                return None;
            }
            headers.is_header[header] = !pending.is_empty();
            while let Some(mut block) = pending.pop() {
                // An inner loop stands for all its blocks.
                while let Some(outer) = headers.around[block] {
                    block = outer;
                }
                if block != header {
                    headers.around[block] = Some(header);
                    pending.extend(&self.predecessors[block]);
                }
            }
        }
        Some(headers)
    }

    /// A topological order that takes the block made ready last, but finishes a loop before leaving it.
    fn compact_order(&self, headers: &Headers) -> Vec<Block<'c>> {
        let forward = |block: usize| self.predecessors[block].iter().filter(|&&from| from < block).count();
        let mut waiting: Vec<_> = (0..self.blocks.len()).map(forward).collect();
        // One stack of ready blocks for each open loop, keyed by its header.
        let mut open: Vec<(Option<usize>, Vec<usize>)> = vec![(None, vec![0])];
        let mut order = Vec::with_capacity(self.blocks.len());
        while let Some((_, ready)) = open.last_mut() {
            let Some(block) = ready.pop() else {
                open.pop();
                continue;
            };
            order.push(self.blocks[block]);
            if headers.is_header[block] {
                open.push((Some(block), Vec::new()));
            }
            for &next in self.successors[block].iter().rev().filter(|&&next| next > block) {
                waiting[next] -= 1;
                if waiting[next] == 0 {
                    let level = open.iter_mut().rfind(|(header, _)| *header == headers.around[next]);
                    level.expect("a block's loop is open when the block is ready").1.push(next);
                }
            }
        }
        order
    }
}

struct Headers {
    is_header: Vec<bool>,
    /// The header of the innermost loop around each block, not counting a loop that the block heads.
    around: Vec<Option<usize>>,
}

fn reverse_postorder(function: Function<'_>) -> Vec<Block<'_>> {
    let mut seen = rustc_hash::FxHashSet::from_iter([function.entry()]);
    let mut path = vec![(function.entry(), function.entry().successors())];
    let mut order = Vec::new();
    while let Some((block, successors)) = path.last_mut() {
        match successors.next_back() {
            Some(next) if seen.insert(next) => path.push((next, next.successors())),
            Some(_) => {}
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}
