//! Lets lanes that run in lock step take turns, so that one may wait for another. They are the work-items of a Gen
//! thread, of a warp before Volta, or of a sub-group on the CPU.
//!
//! Such lanes leave a loop together. A work-item that has won a lock would wait at the end of the loop for
//! those that spin on it, and never get to release it. ElTantawy and Aamodt ("MIMD Synchronization on SIMT
//! Architectures", 2016) move the reconvergence point to behind the release. We move it as far as it goes:
//! lanes must meet only at a sub-group's functions and at the kernel's end. All the code between two such places
//! becomes the body of one loop, and each trip runs every work-item until its next pause.
//!
//! ```text
//! loop {
//!     do {
//!         go to where the work-item last paused, and run it
//!         until it would repeat a waiting loop, meets a barrier, or leaves the region
//!     } while it would repeat a loop;
//!     if it has left, break;
//!     barrier();
//! }
//! go to where it left for
//! ```
//!
//! The optimiser would undo this, so it comes last.

use inkwell::module::Module;
use rustc_hash::FxHashSet;

use super::waits::critical_section;
use super::{Hook, takes_active_lanes, waiting_loops};
use crate::ir::{Block, Builder, Flow, Function, IntTest, ModuleExt, Op, Value};

/// Why a work-item pauses.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TurnEnd {
    Repeat,
    Barrier,
    Leave,
}

/// An edge at which a work-item pauses. It is redirected through the end of the turn.
struct PausingEdge<'c> {
    branch: Value<'c>,
    to: Block<'c>,
    pause: TurnEnd,
}

/// Asks whether a condition holds in any lane. A back end that may merge the two loops needs it: lanes that are done
/// with a round would otherwise run ahead into the barrier, and count there for those that are not.
pub type Vote = for<'c> fn(&Builder<'c>, Value<'c>) -> Value<'c>;

pub fn take_turns<'c>(module: &Module<'c>, kernel: Function<'c>, vote: Option<Vote>) -> Result<(), String> {
    let flow_of = || Flow::of(kernel).ok_or("the control flow is irreducible");
    let flow = flow_of()?;
    let mut meetings: FxHashSet<_> = kernel.instructions().filter(|&each| is_meeting(each)).collect();
    let mut waiting = Vec::new();
    for blocks in waiting_loops(&flow).into_iter().map(|index| flow.loops[index].blocks.clone()) {
        // A loop that calls a sub-group's functions is written for lock step.
        if !flow.blocks[blocks.clone()].iter().any(|block| block.instructions().any(is_meeting)) {
            waiting.push(flow.blocks[blocks.start]);
            for call in critical_section(&flow, blocks) {
                if may_part(call) {
                    meetings.remove(&call);
                }
            }
        }
    }
    if waiting.is_empty() {
        return Ok(());
    }
    let cuts: Vec<_> =
        kernel.instructions().filter(|&each| meetings.contains(&each) || Hook::is_barrier(each)).collect();
    for cut in cuts {
        cut.split_block();
    }
    // No block will dominate another as it did, so every value waits in a variable meanwhile.
    module.optimise("function(loop-simplify,reg2mem)", None)?;

    let flow = flow_of()?;
    let waiting: Vec<_> = waiting.into_iter().filter_map(|header| flow.number(header)).collect();
    let heads = region_heads(&flow, &meetings);
    for head in (0..heads.len()).filter(|&head| waiting.iter().any(|&header| heads[header] == head)) {
        let region: Vec<_> = (head + 1..heads.len()).filter(|&block| heads[block] == head).collect();
        let pausing_edges = pausing_edges(&flow, head, &region, &waiting);
        wrap_in_turns(flow.blocks[head], &pausing_edges, vote);
    }
    module.definitions().into_iter().for_each(Function::promote_variables);
    Ok(())
}

/// Whether the lanes must have reconverged at `instruction`.
fn is_meeting(instruction: Value<'_>) -> bool {
    matches!(instruction.op(), Op::Ret | Op::Unreachable)
        || Hook::of(instruction).is_some_and(Hook::is_cross_lane)
}

/// Whether `instruction` is a sub-group function of whichever lanes are active. The holder of a lock must not wait there
/// for the others.
fn may_part(instruction: Value<'_>) -> bool {
    matches!(Hook::of(instruction), Some(Hook::Ballot | Hook::Shuffle)) && takes_active_lanes(instruction)
}

/// For each block, the head of its region: the last block before it that has a meeting, or where the ways from two
/// meetings join. A region is entered only from its head, which is its own entry in the list.
fn region_heads<'c>(flow: &Flow<'c>, meetings: &FxHashSet<Value<'c>>) -> Vec<usize> {
    let has_meeting = |block: &Block<'c>| block.instructions().any(|each| meetings.contains(&each));
    let mut is_head: Vec<_> = flow.blocks.iter().map(has_meeting).collect();
    loop {
        let mut heads = vec![0; flow.blocks.len()];
        for block in 1..heads.len() {
            heads[block] = if is_head[block] { block } else { heads[flow.predecessors[block][0]] };
        }
        let joins_regions = |&block: &usize| {
            !is_head[block] && flow.predecessors[block].iter().any(|&from| heads[from] != heads[block])
        };
        match (0..heads.len()).find(joins_regions) {
            Some(join) => is_head[join] = true,
            None => return heads,
        }
    }
}

/// The edges of a region at which a turn ends. Each barrier of the region is replaced by one.
fn pausing_edges<'c>(
    flow: &Flow<'c>,
    head: usize,
    region: &[usize],
    waiting: &[usize],
) -> Vec<PausingEdge<'c>> {
    let is_within = |block: &usize| region.binary_search(block).is_ok();
    let pausing_edge = |from: usize, to: usize, pause| PausingEdge {
        branch: flow.blocks[from].terminator(),
        to: flow.blocks[to],
        pause,
    };
    let mut pausing_edges = Vec::new();
    let mut pauses = waiting.to_vec();
    for &block in region {
        if let Some(barrier) = flow.blocks[block].instructions().find(|&each| Hook::is_barrier(each)) {
            barrier.erase();
            pausing_edges.push(pausing_edge(flow.predecessors[block][0], block, TurnEnd::Barrier));
            pauses.push(block);
        }
    }
    // A jump into a loop would give it a second way in. So each loop round a pause is opened up too.
    for blocks in flow.loops.iter().map(|each| &each.blocks).filter(|blocks| is_within(&blocks.start)) {
        if pauses.iter().any(|pause| blocks.contains(pause)) {
            pausing_edges.extend(
                flow.latches(blocks.start).map(|latch| pausing_edge(latch, blocks.start, TurnEnd::Repeat)),
            );
        }
    }
    for &from in [head].iter().chain(region) {
        let exits = flow.successors[from].iter().filter(|to| !is_within(to));
        pausing_edges.extend(exits.map(|&to| pausing_edge(from, to, TurnEnd::Leave)));
    }
    pausing_edges
}

fn wrap_in_turns<'c>(head: Block<'c>, pausing_edges: &[PausingEdge<'c>], vote: Option<Vote>) {
    let kernel = head.function();
    let build = Builder::new(kernel);
    let has_barriers = pausing_edges.iter().any(|pausing_edge| pausing_edge.pause == TurnEnd::Barrier);
    let vote = vote.filter(|_| has_barriers);
    let [place, pause] = [(); 2].map(|()| build.variable(build.int_type(32)));
    let [round, turn, end_of_turn, end_of_round] = [(); 4].map(|()| kernel.append_block());
    let is = |variable, value: i64| build.compare(IntTest::EQ, build.read(variable), build.i32(value));
    let go_to_place = |places: &[Block<'c>]| {
        for (number, &to) in (0..).zip(places).skip(1) {
            let otherwise = kernel.append_block();
            build.branch(is(place, number), to, otherwise);
            build.at_end(otherwise);
        }
        match places.first() {
            Some(&first) => {
                build.jump(first);
            }
            // The region has no end.
            None => build.ret(),
        }
    };

    let mut resumes = vec![head.terminator().split_block()];
    let mut exits = Vec::new();
    for pausing_edge in pausing_edges {
        let places = if pausing_edge.pause == TurnEnd::Leave { &mut exits } else { &mut resumes };
        if !places.contains(&pausing_edge.to) {
            places.push(pausing_edge.to);
        }
        let number = places.iter().take_while(|&&known| known != pausing_edge.to).count();
        let edge = kernel.append_block();
        build.at_end(edge).store(build.i32(number as i64), place);
        build.store(build.i32(pausing_edge.pause as i64), pause);
        build.jump(end_of_turn);
        pausing_edge.branch.block().redirect(pausing_edge.to, edge);
    }

    let enter = head.terminator();
    build.before(enter).store(build.i32(0), place);
    enter.set_successor(0, round);
    build.at_end(round).store(build.i32(TurnEnd::Repeat as i64), pause);
    build.jump(turn);
    build.at_end(turn);
    if vote.is_some() {
        let resume = kernel.append_block();
        build.branch(is(pause, TurnEnd::Repeat as i64), resume, end_of_turn);
        build.at_end(resume);
    }
    go_to_place(&resumes);

    build.at_end(end_of_turn);
    let repeats = is(pause, TurnEnd::Repeat as i64);
    build.branch(vote.map_or(repeats, |in_any_lane| in_any_lane(&build, repeats)), turn, end_of_round);
    build.at_end(end_of_round);
    if has_barriers {
        let [barrier, end] = [(); 2].map(|()| kernel.append_block());
        build.branch(is(pause, TurnEnd::Barrier as i64), barrier, end);
        // It stands for all the barriers, so it fences every kind of memory.
        Hook::Barrier.call_with(build.at_end(barrier), &[build.i32(-1)]);
        build.jump(round);
        build.at_end(end);
    }
    go_to_place(&exits);
}
