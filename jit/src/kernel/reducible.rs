//! Gives every loop one way in, and every branch at most two ways out.
//!
//! A cycle with several entries gets a dispatcher. Each jump to an entry goes there instead, with the entry's number:
//!
//! ```text
//! if (c) goto b;             next = c ? B : A;
//! a: f();                    dispatch: switch (next) {
//! b: g(); goto a;                A: f(); next = B; goto dispatch;
//!                                B: g(); next = A; goto dispatch; }
//! ```
//!
//! Irreducible cycles within a cycle share its dispatcher, so a state machine becomes one loop. LLVM's `fix-irreducible`
//! nests a loop for each state, with a phi for each pair of them. In LLVM 22 it also misses one of two edges from the
//! same branch.

use inkwell::module::Module;
use inkwell::targets::TargetMachine;
use petgraph::algo::tarjan_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Builder, Flow, Function, ModuleExt, Op};
use crate::passes::{Runner, pass};

pub fn make_reducible<'c>(
    runner: &Runner<'_, 'c>,
    kernel: Function<'c>,
    machine: Option<&TargetMachine>,
) -> Result<(), String> {
    if Flow::of(kernel).is_none() {
        pass!(runner, "add_dispatchers", add_dispatchers(&runner.module, kernel)?);
    }
    if kernel.instructions().any(|instruction| instruction.op() == Op::Switch) {
        pass!(runner, "lower_switches", runner.module.optimise("function(lower-switch)", machine)?);
    }
    Ok(())
}

/// The most entries that one dispatcher would choose between. It is 0 for a kernel that needs none.
pub fn most_states(kernel: Function<'_>) -> usize {
    kernel.remove_unreachable_blocks();
    let mut groups = Vec::new();
    if Flow::of(kernel).is_none() {
        find_entries(kernel.blocks().collect(), &kernel.predecessors(), None, &mut groups);
    }
    groups.iter().map(Vec::len).max().unwrap_or(0)
}

fn add_dispatchers<'c>(module: &Module<'c>, kernel: Function<'c>) -> Result<(), String> {
    kernel.remove_unreachable_blocks();
    // No block will dominate another as it did, so every value waits in a variable meanwhile.
    module.optimise("function(reg2mem)", None)?;
    let predecessors = kernel.predecessors();
    let mut groups = Vec::new();
    find_entries(kernel.blocks().collect(), &predecessors, None, &mut groups);

    let build = Builder::new(kernel);
    for entries in groups {
        let next = build.variable(build.int_type(32));
        let dispatcher = build.new_block();
        let cases: Vec<_> = (0..).zip(entries).collect();
        for &(number, entry) in &cases {
            // A block shared by a jump from inside and one from outside would be another entry.
            for from in &predecessors[&entry] {
                let way = build.new_block();
                from.redirect(entry, way);
                build.at_end(way).store(build.i32(number), next);
                build.jump(dispatcher);
            }
        }
        build.at_end(dispatcher).switch(build.read(next), &cases[1..], cases[0].1);
    }
    kernel.remove_unreachable_blocks();
    module.definitions().into_iter().for_each(Function::promote_variables);
    Ok(())
}

/// Adds the entries of the irreducible cycles among `blocks` to `groups`, one group for each dispatcher. They join the
/// group `around` them, unless an ordinary loop lies between.
fn find_entries<'c>(
    blocks: Vec<Block<'c>>,
    predecessors: &FxHashMap<Block<'c>, Vec<Block<'c>>>,
    around: Option<usize>,
    groups: &mut Vec<Vec<Block<'c>>>,
) {
    for cycle in cycles_among(&blocks) {
        let members = FxHashSet::from_iter(cycle.iter().copied());
        let is_entry = |block: &Block<'c>| predecessors[block].iter().any(|from| !members.contains(from));
        let (entries, inside): (Vec<_>, _) = cycle.into_iter().partition(is_entry);
        let mut group = None;
        if entries.len() > 1 {
            let index = around.unwrap_or(groups.len());
            if index == groups.len() {
                groups.push(Vec::new());
            }
            groups[index].extend(entries);
            group = Some(index);
        }
        find_entries(inside, predecessors, group, groups);
    }
}

/// The strongly connected components of over one block.
fn cycles_among<'c>(blocks: &[Block<'c>]) -> Vec<Vec<Block<'c>>> {
    let mut graph = DiGraph::<Block<'c>, ()>::new();
    let nodes: FxHashMap<_, NodeIndex> = blocks.iter().map(|&block| (block, graph.add_node(block))).collect();
    for from in blocks {
        for &to in from.successors().filter_map(|to| nodes.get(&to)) {
            graph.add_edge(nodes[from], to, ());
        }
    }
    let cycles = tarjan_scc(&graph).into_iter().filter(|component| component.len() > 1);
    cycles.map(|cycle| cycle.into_iter().map(|node| graph[node]).collect()).collect()
}
