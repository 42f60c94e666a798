//! Loops in which each lane walks along a row of its own, as in `for (x...) sum += in[id * width + x]`.
//!
//! One turn of such a loop must fetch each lane's element by itself. Once it is unrolled, the elements of several turns
//! are one record, which the vectoriser moves with one access for each lane and a transposition.

use super::steps::{CACHE_LINE, SCATTERED, Steps, size_of_access};
use crate::ir::{Block, Flow, Function, Loop, Op, Value};

/// The most instructions that a loop may have once it is unrolled.
const UNROLLED_BUDGET: usize = 400;
const FEWEST_TURNS: usize = 4;
const MOST_TURNS: usize = 16;
/// The most instructions that are followed from an address back to a loop's counter.
const MAX_DEPTH: u32 = 8;
/// A loop with no more instructions than this for each walk spends its time on memory.
const LIGHT_WORK: usize = 16;

/// What holds back a kernel whose lanes walk.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bottleneck {
    Arithmetic,
    Memory,
}

/// The accesses that walk, if the loop is one that will be unrolled for them. `lanes` are the steps between lanes.
pub fn walks_in<'c>(flow: &Flow<'c>, each: &Loop, lanes: &Steps<'c>) -> Vec<Value<'c>> {
    // Only the accesses of one block make a record.
    let &[body] = &flow.blocks[each.blocks.clone()] else { return Vec::new() };
    if body.instructions().count() * FEWEST_TURNS > UNROLLED_BUDGET {
        return Vec::new();
    }
    let turns = Steps::between_turns(flow, each);
    let walks = |access: &Value<'c>| {
        let pointer = access.pointer();
        let size = size_of_access(*access);
        let fits_a_record = size * FEWEST_TURNS as f64 <= CACHE_LINE;
        fits_a_record
            && turns.of(pointer).abs() == size
            && (CACHE_LINE..SCATTERED).contains(&lanes.of(pointer).abs())
    };
    body.instructions()
        .filter(|instruction| instruction.is_plain_access())
        .filter(walks)
        .filter(|access| is_linear(access.pointer(), body, MAX_DEPTH))
        .collect()
}

/// Whether `value` will differ by a constant from turn to turn. A mask or a clamp prevents that, and [`Steps`] ignores those.
fn is_linear<'c>(value: Value<'c>, body: Block<'c>, depth: u32) -> bool {
    if !value.is_instruction() || value.block() != body || value.op() == Op::Phi {
        return true;
    }
    let is_sum =
        matches!(value.op(), Op::Gep | Op::Add | Op::Sub | Op::Mul | Op::Shl) || value.is_disjoint_or();
    (is_sum || value.op().is_cast())
        && depth > 0
        && value.operands().all(|operand| is_linear(operand, body, depth - 1))
}

/// Marks the loops for LLVM's unroller. The lanes must lie along x. Gives `None` if no loop walks.
pub fn request_unrolling(kernel: Function<'_>) -> Option<Bottleneck> {
    let flow = Flow::of(kernel)?;
    let lanes = Steps::along(&flow, 0);
    flow.loops.iter().filter_map(|each| mark_for_unrolling(&flow, each, &lanes)).min()
}

fn mark_for_unrolling<'c>(flow: &Flow<'c>, each: &Loop, lanes: &Steps<'c>) -> Option<Bottleneck> {
    let walks = walks_in(flow, each, lanes);
    let body = flow.blocks[each.blocks.start];
    let widest = walks.iter().map(|&walk| size_of_access(walk) as usize).max()?;
    let size = body.instructions().count();
    let turns = (CACHE_LINE as usize / widest).min(UNROLLED_BUDGET / size).min(MOST_TURNS);
    body.terminator().request_unrolling(Some(1 << turns.ilog2()));
    Some(if size <= LIGHT_WORK * walks.len() { Bottleneck::Memory } else { Bottleneck::Arithmetic })
}
