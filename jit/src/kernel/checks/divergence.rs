//! Finds the blocks that part of a work-group may run without the rest.
//!
//! Work-items that diverge at a branch reconverge at its immediate post-dominator. Unlike the vectoriser's analysis, this
//! one is for all axes and for any control flow, and errs on the side of divergence.

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Function, Op, Value, space};
use crate::kernel::Hook;

pub fn divergent_blocks(function: Function<'_>) -> FxHashSet<Block<'_>> {
    let joins = post_dominators(function);
    let mut varying = FxHashSet::default();
    let mut divergent = FxHashSet::default();
    let mut pending: Vec<_> = function.instructions().filter(|&each| varies_by_itself(each)).collect();
    while let Some(value) = pending.pop() {
        if !varying.insert(value) {
            continue;
        }
        pending.extend(value.users());
        if value.condition().is_some() || value.op() == Op::Switch {
            let join = joins.get(&value.block()).copied();
            pending.extend(join.into_iter().flat_map(Block::phis));
            let region = blocks_before_join(value.block(), join);
            // Work-items may leave a loop in different turns, and so with different values.
            for block in region {
                if divergent.insert(block) {
                    pending.extend(block.phis());
                }
            }
        }
    }
    divergent
}

/// The blocks that can be reached from the end of `branch` without passing `join`.
fn blocks_before_join<'c>(branch: Block<'c>, join: Option<Block<'c>>) -> FxHashSet<Block<'c>> {
    let mut pending: Vec<_> = branch.successors().collect();
    let mut seen = FxHashSet::default();
    while let Some(block) = pending.pop() {
        if Some(block) != join && seen.insert(block) {
            pending.extend(block.successors());
        }
    }
    seen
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

/// Each block's immediate post-dominator. A block has none if its paths only meet at the function's end, or never end.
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
