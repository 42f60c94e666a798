//! Finds the blocks that part of a work-group may run without the rest.
//!
//! Work-items that part at a branch meet again at its immediate post-dominator. Unlike the vectoriser's analysis, this one
//! is for all axes and for any control flow, and errs on the side of divergence.

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Function, Op, Value, space};
use crate::kernel::Hook;

pub fn divergent_blocks(function: Function<'_>) -> FxHashSet<Block<'_>> {
    let joins = post_dominators(function);
    let (mut varying, mut divergent) = (FxHashSet::default(), FxHashSet::default());
    let mut pending: Vec<_> = function.instructions().filter(|&each| varies_by_itself(each)).collect();
    while let Some(value) = pending.pop() {
        if !varying.insert(value) {
            continue;
        }
        pending.extend(value.users());
        if value.condition().is_some() || value.op() == Op::Switch {
            let join = joins.get(&value.block()).copied();
            pending.extend(join.into_iter().flat_map(Block::phis));
            let (mut ahead, mut seen) = (Vec::from_iter(value.block().successors()), FxHashSet::default());
            while let Some(block) = ahead.pop() {
                if Some(block) != join && seen.insert(block) {
                    ahead.extend(block.successors());
                }
            }
            // Work-items may leave a loop in different turns, and so with different values.
            pending.extend(seen.into_iter().filter(|&block| divergent.insert(block)).flat_map(Block::phis));
        }
    }
    divergent
}

fn varies_by_itself(instruction: Value<'_>) -> bool {
    match Hook::of(instruction) {
        Some(hook) => hook.is_varying(),
        None if instruction.op() == Op::Load => {
            instruction.pointer().ty().address_space() != Some(space::CONSTANT)
        }
        None => instruction.op() == Op::Alloca || instruction.may_read(),
    }
}

/// The immediate ones. A block has none if its ways only meet at the function's end, or never end.
fn post_dominators(function: Function<'_>) -> FxHashMap<Block<'_>, Block<'_>> {
    let mut reversed = DiGraph::<Option<Block<'_>>, ()>::new();
    let end = reversed.add_node(None);
    let nodes: FxHashMap<_, NodeIndex> =
        function.blocks().map(|block| (block, reversed.add_node(Some(block)))).collect();
    for block in function.blocks() {
        reversed.extend_with_edges(block.successors().map(|to| (nodes[&to], nodes[&block])));
        if block.successors().next().is_none() {
            reversed.add_edge(end, nodes[&block], ());
        }
    }
    let tree = simple_fast(&reversed, end);
    let with_join = |(&block, &node)| Some((block, reversed[tree.immediate_dominator(node)?]?));
    nodes.iter().filter_map(with_join).collect()
}
