//! Brings a kernel to the form that the vectoriser takes.
//!
//! Afterwards, values that differ between lanes are scalars or structs of them. Every branch has one or
//! two targets, and one block returns. Each loop has a preheader, one latch that only jumps back, and a
//! phi at its exits for whatever is used outside it.

use cruller_abi::Specialisation;
use inkwell::module::Module;

use super::induction::split_inductions;
use super::low_bits::restore_sums;
use super::narrow::narrow;
use super::private::fills_for_all_lanes;
use crate::cpu::machine::Machine;
use crate::ir::{Builder, Flow, Function, ModuleExt, Op, Type, Value};
use crate::kernel::{
    crosses_lanes, expand_block_copies, make_reducible, restore_nan_tests, split_indices, take_turns,
    unpin_meetings,
};
use crate::passes::{Runner, pass};

/// Left to itself, `simplifycfg` would make a row of `if`s on one value into a row of `switch`es, each with many cases.
const SCALARISE: &str = "function(scalarizer<load-store>,early-cse,instcombine<no-verify-fixpoint>,sroa,\
    gvn<no-pre;no-load-pre>,dse,simplifycfg<no-simplify-cond-branch>,loop-mssa(licm),adce)";
/// `instcombine` may have put vectors together again, so the scalariser runs once more.
const SCALARISE_AGAIN: &str = "function(scalarizer<load-store>)";
/// Splitting the indices gives each access a sum of its own, though many are the same.
const SHARE_SUMS: &str = "function(early-cse)";

pub fn normalise<'c>(
    runner: &Runner<'_, 'c>,
    kernel: Function<'c>,
    machine: &Machine,
    facts: &Specialisation,
) -> Result<(), String> {
    let module = &runner.module;
    pass!(runner, "expand_block_copies", expand_block_copies(kernel, fills_for_all_lanes));
    pass!(runner, "scalarise", scalarise(module, kernel, machine)?);
    pass!(runner, "restore_nan_tests", restore_nan_tests(kernel));
    pass!(runner, "narrow", narrow(kernel));
    pass!(runner, "restore_sums", restore_sums(kernel));
    make_reducible(runner, kernel, machine.llvm())?;
    // The hooks that the pins were for may have turned out to be dead.
    pass!(runner, "unpin_meetings", unpin_meetings(module));
    if crosses_lanes(module) {
        // Other kernels that wait are left to run one work-item at a time.
        pass!(runner, "take_turns", take_turns(module, kernel, None)?);
    }
    pass!(runner, "put_rare_ways_last", put_rare_ways_last(kernel));
    pass!(runner, "shape_loops", shape_loops(module, kernel, machine)?);
    let flow = Flow::of(kernel).ok_or("the control flow is irreducible")?;
    if pass!(runner, "split_inductions", split_inductions(&flow)) {
        // Such an index is a sum now, in which the lanes' ids show.
        pass!(runner, "split_advancing_indices", split_indices(kernel, facts));
        module.optimise(SHARE_SUMS, machine.llvm())?;
        shape_loops(module, kernel, machine)?;
    }
    Ok(())
}

fn scalarise<'c>(module: &Module<'c>, kernel: Function<'c>, machine: &Machine) -> Result<(), String> {
    for passes in [SCALARISE, SCALARISE_AGAIN] {
        split_what_the_scalariser_leaves(&Builder::new(kernel));
        module.optimise(passes, machine.llvm())?;
    }
    Ok(())
}

/// Where two paths join, the later one blends its values into the earlier one's. If the rare path is the later, its
/// blend is mostly skipped along with it.
fn put_rare_ways_last(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    for branch in kernel.blocks().map(|block| block.terminator()) {
        if let Some(condition) = branch.condition().filter(|_| branch.expected() == Some(false)) {
            let ways: Vec<_> = branch.block().successors().collect();
            branch.set_operand(0, build.before(branch).not(condition));
            for (index, to) in ways.into_iter().rev().enumerate() {
                branch.set_successor(index, to);
            }
            branch.expect(true);
        }
    }
}

pub fn shape_loops<'c>(module: &Module<'c>, kernel: Function<'c>, machine: &Machine) -> Result<(), String> {
    let build = Builder::new(kernel);
    for instruction in kernel.instructions() {
        if instruction.op() == Op::Unreachable {
            build.before(instruction).ret();
            instruction.erase();
        } else if matches!(instruction.intrinsic(), Some("assume" | "experimental.noalias.scope.decl")) {
            instruction.erase();
        }
    }
    module.optimise("function(adce,mergereturn,loop-simplify,lcssa)", machine.llvm())?;

    let flow = Flow::of(kernel).ok_or("the control flow is irreducible")?;
    for blocks in flow.loops.iter().map(|each| &each.blocks) {
        let header = flow.blocks[blocks.start];
        let latch = flow.blocks[blocks.end - 1];
        if flow.predecessors[blocks.start].len() != 2 {
            return Err("a loop has no single latch".into());
        }
        let old_jump = latch.terminator();
        let new_latch = build.new_block();
        build.at_end(new_latch).jump(header).copy_metadata("llvm.loop", old_jump);
        old_jump.clear_metadata("llvm.loop");
        let back_edge = latch.successors().position(|to| to == header).ok_or("a latch is out of place")?;
        old_jump.set_successor(back_edge, new_latch);
        header.replace_phi_predecessor(latch, new_latch);
    }
    Ok(())
}

fn split_what_the_scalariser_leaves(build: &Builder<'_>) {
    for instruction in build.function().instructions() {
        build.before(instruction);
        if instruction.op() == Op::BitCast {
            let from = instruction.operand(0).ty();
            let to = instruction.ty();
            if from.lanes() != to.lanes() {
                instruction.replace_with(recut(build, instruction.operand(0), to));
            }
        } else if instruction.is_volatile() && instruction.accessed_type().lanes().is_some() {
            split_volatile(build, instruction);
        } else if instruction.intrinsic() == Some("arithmetic.fence") && instruction.ty().lanes().is_some() {
            let elements = elements(build, instruction.operand(0));
            let fenced: Vec<_> = elements.into_iter().map(|element| build.fence(element)).collect();
            instruction.replace_with(build.build_vector(&fenced));
        }
    }
}

fn elements<'c>(build: &Builder<'c>, value: Value<'c>) -> Vec<Value<'c>> {
    value.ty().lanes().map_or(vec![value], |lanes| (0..lanes).map(|lane| build.lane(value, lane)).collect())
}

/// A bit cast that moves the borders between elements, as shifts.
fn recut<'c>(build: &Builder<'c>, value: Value<'c>, to: Type<'c>) -> Value<'c> {
    let (old_bits, new_bits) = (value.ty().bits(), to.bits());
    // One poison element, such as the fourth of a `uchar3`, must not spoil its neighbours.
    let as_integer = |element| {
        let element = if new_bits > old_bits { build.freeze(element) } else { element };
        build.reinterpret(element, build.int_type(old_bits))
    };
    let old: Vec<_> = elements(build, value).into_iter().map(as_integer).collect();
    let shift = |op, value: Value<'c>, bits: u32| {
        if bits == 0 { value } else { build.binary(op, value, value.ty().int(bits.into())) }
    };
    let new = (0..to.lanes().unwrap_or(1)).map(|index| {
        let start = index * new_bits;
        let parts = (start / old_bits..(start + new_bits).div_ceil(old_bits)).map(|source| {
            let part = shift(Op::LShr, old[source as usize], start.saturating_sub(source * old_bits));
            shift(Op::Shl, build.resize(part, new_bits, false), (source * old_bits).saturating_sub(start))
        });
        let bits = parts.reduce(|low, high| build.or(low, high)).expect("an element has bits");
        build.reinterpret(bits, to.scalar())
    });
    let new: Vec<_> = new.collect();
    if to.lanes().is_some() { build.build_vector(&new) } else { new[0] }
}

fn split_volatile<'c>(build: &Builder<'c>, access: Value<'c>) {
    let ty = access.accessed_type();
    let pointers = (0..ty.lanes().unwrap_or(1))
        .map(|lane| build.index(ty.scalar(), access.pointer(), build.i64(lane.into())));
    if access.op() == Op::Load {
        let loaded: Vec<_> = pointers
            .map(|pointer| build.load(ty.scalar(), pointer).set_align(1).set_volatile(true))
            .collect();
        access.replace_with(build.build_vector(&loaded));
    } else {
        for (pointer, element) in pointers.zip(elements(build, access.operand(0))) {
            build.store(element, pointer).set_align(1).set_volatile(true);
        }
        access.erase();
    }
}
