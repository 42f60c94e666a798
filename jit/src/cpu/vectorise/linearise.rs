//! Plans the pack's way through the kernel's blocks.
//!
//! This is Moll and Hack's partial linearisation ("Partial Control-Flow Linearization", PLDI 2018). Blocks
//! are visited in [`Flow`]'s order. When lanes part, the pack goes to the earliest block that any of
//! them wants, and the other blocks are left *waiting*; no jump may pass a waiting block. A branch that all
//! lanes take together stays a branch.
//!
//! We depart from the paper in two ways. Loops are not rewritten first: their exits simply wait while the
//! pack goes round. And a block that might have no lane is skipped when it has none, unless it is cheap
//! and harmless. So wherever a scalar load or division runs, some work-item really asked for it.

use std::collections::BTreeSet;

use super::shape::Shapes;
use crate::ir::{Flow, Op};

/// A block of more instructions is worth the test for an empty mask.
const CHEAP_BLOCK: usize = 14;

pub struct Plan {
    /// One for each block.
    pub steps: Vec<Step>,
}

pub struct Step {
    pub mask: Mask,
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
    SameAs(usize),
    /// Those that came along its edges.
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

type Waiting = BTreeSet<usize>;

/// What the jumps to a block bring with them.
#[derive(Clone)]
struct Arrival {
    waiting: Waiting,
    has_lanes: bool,
    /// The first block that jumps here, counting a skip as a jump from the block before.
    earliest_source: usize,
}

impl Plan {
    pub fn new<'c>(flow: &Flow<'c>, shapes: &Shapes<'c>) -> Self {
        let mut carried_round = vec![Waiting::new(); flow.blocks.len()];
        loop {
            let (plan, arrivals) = Self::attempt(flow, shapes, &carried_round);
            let mut is_stable = true;
            for header in flow.loops.iter().map(|each| each.blocks.start) {
                is_stable &= arrivals[header].waiting.is_subset(&carried_round[header]);
                carried_round[header].extend(&arrivals[header].waiting);
            }
            if is_stable {
                return plan;
            }
        }
    }

    /// One pass, given what is known to be waiting when each loop goes round.
    fn attempt<'c>(flow: &Flow<'c>, shapes: &Shapes<'c>, carried_round: &[Waiting]) -> (Self, Vec<Arrival>) {
        let start = |waiting: &Waiting| Arrival {
            waiting: waiting.clone(),
            has_lanes: true,
            earliest_source: usize::MAX,
        };
        let mut arrivals: Vec<_> = carried_round.iter().map(start).collect();
        let mut steps: Vec<Step> = Vec::new();
        let mut runs_with_lanes = Vec::new();
        for block in 0..flow.blocks.len() {
            let waiting = arrivals[block].waiting.clone();
            let (mask, mut has_lanes) = match flow.dominator[block] {
                _ if waiting.is_empty() => (Mask::Everyone, true),
                above if always_leads_to(flow, &arrivals, above, block) => {
                    (Mask::SameAs(above), runs_with_lanes[above])
                }
                _ => (Mask::Arrivals, arrivals[block].has_lanes),
            };
            let mut jump = |mut waiting: Waiting, certain: Option<usize>, source: usize| {
                let next = waiting.pop_first().expect("some block is still to run");
                let arrival = &mut arrivals[next];
                arrival.waiting.extend(waiting);
                arrival.has_lanes &= certain == Some(next);
                arrival.earliest_source = arrival.earliest_source.min(source);
                next
            };

            let skip = (!has_lanes && needs_lanes(flow, shapes, block))
                .then(|| jump(waiting.clone(), None, block - 1));
            has_lanes |= skip.is_some();
            let successors = &flow.successors[block];
            let diverges = flow.blocks[block]
                .terminator()
                .condition()
                .is_some_and(|condition| !shapes.is_uniform(condition));
            let edges = successors.iter().enumerate().map(|(index, &to)| {
                let mut wanted = waiting.clone();
                wanted.extend(if diverges { &successors[..] } else { &successors[index..=index] });
                let next = jump(wanted, (has_lanes && !diverges).then_some(to), block);
                Edge {
                    to,
                    blends: waiting.contains(&to) || diverges && successors[..index].contains(&to),
                    next,
                }
            });
            steps.push(Step { mask, skip, edges: edges.collect(), diverges });
            runs_with_lanes.push(has_lanes);
        }
        (Self { steps }, arrivals)
    }
}

/// Whether the lanes that run `above` all come to `block` and the pack gets there by no other way.
fn always_leads_to(flow: &Flow<'_>, arrivals: &[Arrival], above: usize, block: usize) -> bool {
    let between = above + 1..=block;
    flow.loop_of[above] == flow.loop_of[block]
        && flow.successors[above..block].iter().flatten().all(|to| between.contains(to))
        && arrivals[between.clone()].iter().all(|arrival| arrival.earliest_source >= above)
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
        || work().any(|instruction| instruction.may_read() || !instruction.is_speculatable())
}

/// Whether the source says that hardly any work-item comes to `block`.
pub fn is_rare(flow: &Flow<'_>, block: usize) -> bool {
    let expected_elsewhere = |&from: &usize| {
        let taken = flow.blocks[from].terminator().expected();
        taken.is_some_and(|taken| flow.successors[from][usize::from(!taken)] != block)
    };
    block > 0 && flow.predecessors[block].iter().all(expected_elsewhere)
}
