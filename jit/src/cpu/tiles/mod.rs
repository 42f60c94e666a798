//! Turns a kernel that runs one pack of work-items into the entry point that runs whole tiles. In tier 1
//! a pack is one work-item.
//!
//! The kernel is cut at its barriers into regions. Each region runs for every pack of the group, and
//! names the region that runs next:
//!
//! ```text
//! a();                      A: for each pack { a(); b(); save }  goto B
//! do {                      B: for each pack { restore; c(); if (more) { b(); save; next = B }
//!     b(); barrier(); c();                                       else  { d(); next = end } }
//! } while (more);              goto next
//! d();
//! ```
//!
//! That serves a barrier in any legal place, as it asks nothing of the shape of the control flow.

mod crossing;
mod entry;
mod homes;
mod ids;
mod regions;
mod scratch;

use cruller_abi::cpu::{Layout, Tiling};
use cruller_abi::{KernelInfo, Specialisation};
use inkwell::module::Module;

pub use self::scratch::{GroupScratchSize, TEMPORARY};
use crate::ir::{Function, ModuleExt, Op, Value, space};
use crate::kernel::{root_function, sees_groups};

/// How packs make up a tile.
pub struct TileShape<'a, 'c> {
    pub tiling: Tiling,
    pub layout: Layout,
    pub lanes: u32,
    pub facts: &'a Specialisation,
    /// The `local` variables of which a group need clear only so many bytes.
    pub cleared: &'a [(Value<'c>, u64)],
    /// Whether a debugger must find each line in one place, and each variable.
    pub is_stepped: bool,
}

/// Whether a tile is a group or a piece of a row. This must be asked of the untouched kernel, so that all
/// tiers get one answer.
pub fn tiling<'c>(module: &Module<'c>, kernel: Function<'c>, info: &KernelInfo) -> Tiling {
    // A row would put groups that wait for each other one after another on one thread.
    let keeps_groups = info.may_wait || info.orders_work_items();
    if keeps_groups || sees_groups(module, kernel) { Tiling::Groups } else { Tiling::Rows }
}

/// Replaces `kernel` with the entry point.
pub fn wrap<'c>(
    module: &Module<'c>,
    kernel: Function<'c>,
    info: &KernelInfo,
    shape: &TileShape<'_, 'c>,
) -> Result<GroupScratchSize, String> {
    // No name of the user's may collide with ours, or with a routine that LLVM calls.
    kernel.as_value().clear_name();
    module.variables().into_iter().for_each(|variable| variable.clear_name());
    kernel.remove_unreachable_blocks();
    for function in module.definitions() {
        lower_local_atomics(function);
        distrust_alignment(function);
    }

    let mut frame = entry::Frame::declare(module, kernel);
    regions::emit(kernel, &mut frame, shape);
    let subprogram = kernel.subprogram();
    kernel.erase();
    let scratch = frame.finish(info, shape)?;
    if let Some(subprogram) = subprogram {
        root_function(module).inherit(subprogram);
    }
    Ok(scratch)
}

/// Makes atomics on local and private memory plain accesses. That is safe, as one thread runs a whole group, and the
/// lanes of a pack update a word one after another.
fn lower_local_atomics(kernel: Function<'_>) {
    for instruction in kernel.instructions() {
        let is_update = matches!(instruction.op(), Op::AtomicRmw | Op::CmpXchg);
        if is_update
            && matches!(instruction.pointer().ty().address_space(), Some(space::LOCAL | space::PRIVATE))
        {
            instruction.lower_atomic();
        }
    }
}

/// Hosts hand us memory from `malloc` for any vector type, and x86 gains nothing from aligned moves.
fn distrust_alignment(kernel: Function<'_>) {
    for instruction in kernel.instructions() {
        match instruction.op() {
            // A store that bypasses the cache has had its address tested.
            Op::Load | Op::Store if !instruction.is_atomic() && !instruction.is_marked("nontemporal") => {
                instruction.set_align(instruction.align().min(8));
            }
            Op::Call if instruction.intrinsic().is_some_and(|name| name.starts_with("mem")) => {
                (0..2).for_each(|pointer| instruction.remove_argument_attribute(pointer, "align"));
            }
            _ => {}
        }
    }
}
