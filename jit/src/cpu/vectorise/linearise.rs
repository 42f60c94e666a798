//! Plans the pack's way through the kernel's blocks.
//!
//! This is Moll and Hack's partial linearisation ("Partial Control-Flow Linearization", PLDI 2018). Blocks
//! are visited in [`Flow`]'s order. When lanes diverge, the pack goes to the earliest block that any of
//! them wants, and the other blocks are left *waiting*; no jump may pass a waiting block. A branch that all
//! lanes take together stays a branch.
//!
//! We depart from the paper in two ways. Loops are not rewritten first: their exits simply wait while the
//! pack goes round. And a block that might have no lane is skipped when it has none, unless it is cheap
//! and harmless. So wherever a scalar load or division runs, some work-item really asked for it.

use std::collections::BTreeSet;

use super::shape::Shapes;
use super::tickets::enqueues;
use crate::ir::{Flow, Op};

/// A block of more instructions is worth the test for an empty mask.
const CHEAP_BLOCK: usize = 14;

pub struct ControlPlan {
    /// One for each block.
    pub steps: Vec<PlanStep>,
}

pub struct PlanStep {
    pub mask: Mask,
    /// The blocks at which the other lanes may be meanwhile.
    pub waiting: Waiting,
    /// Where the pack goes instead if no lane is here.
    pub skip: Option<usize>,
    /// In the order of the block's successors.
    pub edges: Vec<Edge>,
    pub diverges: bool,
}

/// Which lanes run a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mask {
    /// All that started the kernel.
    Everyone,
    /// The same lanes as ran this earlier block.
    SameAs(usize),
    /// The lanes that were sent along the edges into it.
    Arrivals,
}

pub struct Edge {
    /// Where the lanes go.
    pub to: usize,
    /// Whether other lanes may be waiting there already, whose values must be kept.
    pub blends: bool,
    /// Where the pack goes.
    pub next: usize,
}

pub type Waiting = BTreeSet<usize>;

/// What is known of the pack when it gets to a block, over all the jumps there.
#[derive(Clone)]
struct Arrival {
    waiting: Waiting,
    /// Whether every jump is sure to bring an active lane.
    has_lanes: bool,
    /// The first block that jumps here, counting a skip as a jump from the block before.
    earliest_source: usize,
}

impl ControlPlan {
    /// What waits at a loop's header depends on the loop's own end, so this iterates to a fixed point.
    pub fn new<'c>(flow: &Flow<'c>, shapes: &Shapes<'c>) -> Self {
        let mut carried_round = vec![Waiting::new(); flow.blocks.len()];
        loop {
            let mut attempt = Attempt::new(flow, shapes, &carried_round);
            let steps = (0..flow.blocks.len()).map(|block| attempt.step(block)).collect();
            let mut is_stable = true;
            for header in flow.loops.iter().map(|each| each.blocks.start) {
                is_stable &= attempt.arrivals[header].waiting.is_subset(&carried_round[header]);
                carried_round[header].extend(&attempt.arrivals[header].waiting);
            }
            if is_stable {
                return Self { steps };
            }
        }
    }

    /// The blocks in which diverged lanes reconverge.
    pub fn blended_blocks(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().flat_map(|step| &step.edges).filter(|edge| edge.blends).map(|edge| edge.to)
    }
}

/// One pass over the blocks, in order.
struct Attempt<'a, 'c> {
    flow: &'a Flow<'c>,
    shapes: &'a Shapes<'c>,
    /// One for each block.
    arrivals: Vec<Arrival>,
    /// For each block so far, whether some lane is sure to be active when its body runs.
    runs_with_lanes: Vec<bool>,
}

impl<'a, 'c> Attempt<'a, 'c> {
    /// `carried_round` has what is known to be waiting when each loop goes round.
    fn new(flow: &'a Flow<'c>, shapes: &'a Shapes<'c>, carried_round: &[Waiting]) -> Self {
        let start = |waiting: &Waiting| Arrival {
            waiting: waiting.clone(),
            has_lanes: true,
            earliest_source: usize::MAX,
        };
        Self {
            flow,
            shapes,
            arrivals: carried_round.iter().map(start).collect(),
            runs_with_lanes: Vec::new(),
        }
    }

    fn step(&mut self, block: usize) -> PlanStep {
        let waiting = self.arrivals[block].waiting.clone();
        let (mask, has_lanes) = self.mask(block);
        let must_skip = !has_lanes && needs_lanes(self.flow, self.shapes, block);
        let skip = must_skip.then(|| self.jump(block - 1, waiting.clone(), None));
        self.runs_with_lanes.push(has_lanes || must_skip);

        let condition = self.flow.blocks[block].terminator().condition();
        let diverges = condition.is_some_and(|condition| !self.shapes.is_uniform(condition));
        let count = self.flow.successors[block].len();
        let edges = (0..count).map(|index| self.edge(block, index, &waiting, diverges)).collect();
        PlanStep { mask, skip, edges, diverges, waiting }
    }

    /// Which lanes come to `block`, and whether there is sure to be one.
    fn mask(&self, block: usize) -> (Mask, bool) {
        let above = self.flow.dominator[block];
        if self.arrivals[block].waiting.is_empty() {
            (Mask::Everyone, true)
        } else if self.always_leads_to(above, block) {
            (Mask::SameAs(above), self.runs_with_lanes[above])
        } else {
            (Mask::Arrivals, self.arrivals[block].has_lanes)
        }
    }

    /// Whether the lanes that run `above` all come to `block` and the pack gets there by no other way.
    fn always_leads_to(&self, above: usize, block: usize) -> bool {
        let between = above + 1..=block;
        self.flow.loop_of[above] == self.flow.loop_of[block]
            && self.flow.successors[above..block].iter().flatten().all(|to| between.contains(to))
            && self.arrivals[between.clone()].iter().all(|arrival| arrival.earliest_source >= above)
    }

    /// The edge to one of `block`'s successors. Where a branch diverges, lanes take all its edges at once.
    fn edge(&mut self, block: usize, index: usize, waiting: &Waiting, diverges: bool) -> Edge {
        let successors = &self.flow.successors[block];
        let to = successors[index];
        let mut wanted = waiting.clone();
        wanted.extend(if diverges { &successors[..] } else { &successors[index..=index] });
        let blends = waiting.contains(&to) || diverges && successors[..index].contains(&to);
        let sure_of_lanes = (self.runs_with_lanes[block] && !diverges).then_some(to);
        Edge { to, blends, next: self.jump(block, wanted, sure_of_lanes) }
    }

    /// Sends the pack to the earliest of the `wanted` blocks, which it returns, and leaves the others waiting.
    /// `sure_of_lanes` is a block to which some active lane is sure to be going.
    fn jump(&mut self, source: usize, mut wanted: Waiting, sure_of_lanes: Option<usize>) -> usize {
        let next = wanted.pop_first().expect("some block is still to run");
        let arrival = &mut self.arrivals[next];
        arrival.waiting.extend(wanted);
        arrival.has_lanes &= sure_of_lanes == Some(next);
        arrival.earliest_source = arrival.earliest_source.min(source);
        next
    }
}

/// Whether running `block` with no lane could do harm, or would cost more than the test.
fn needs_lanes<'c>(flow: &Flow<'c>, shapes: &Shapes<'c>, block: usize) -> bool {
    let terminator = flow.blocks[block].terminator();
    let work = || {
        flow.blocks[block]
            .instructions()
            .filter(|&instruction| instruction != terminator && instruction.op() != Op::Phi)
    };
    flow.successors[block].iter().any(|&to| flow.loop_at(to).is_some())
        || terminator.condition().is_some_and(|condition| shapes.is_uniform(condition))
        || is_rare(flow, block)
        || work().count() > CHEAP_BLOCK
        || work().any(|each| !enqueues(each) && (each.may_read() || !each.is_speculatable()))
}

/// Whether the source says that hardly any work-item comes to `block`.
pub fn is_rare(flow: &Flow<'_>, block: usize) -> bool {
    let expected_elsewhere = |&from: &usize| {
        let taken = flow.blocks[from].terminator().expected();
        taken.is_some_and(|taken| flow.successors[from][usize::from(!taken)] != block)
    };
    block > 0 && flow.predecessors[block].iter().all(expected_elsewhere)
}
