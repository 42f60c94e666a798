//! What a pack needs if each of its lanes belongs to another work-group.

use inkwell::module::Module;

use super::copies::Uses;
use super::divergence;
use super::linearise::Mask;
use crate::ir::{Builder, Flow, ModuleExt, Op, space};
use crate::kernel::{Hook, local_variables};

/// Whether all lanes reach each barrier together. A tile's packs can then agree on which one is next.
pub fn meet_at_barriers(flow: &Flow<'_>) -> bool {
    let (_, plan) = divergence::analyse(flow);
    let has_everyone = |mut block: usize| loop {
        match plan.steps[block].mask {
            Mask::SameAs(other) => block = other,
            mask => break mask == Mask::Everyone,
        }
    };
    let has_barrier = |&block: &usize| flow.blocks[block].instructions().any(Hook::is_barrier);
    (0..flow.blocks.len()).filter(has_barrier).all(has_everyone)
}

/// Gives each lane its own local memory. Says whether it could, and changes nothing otherwise.
///
/// The runtime gives a `local` argument room for every lane. Its size is not known here, so the copies cannot lie end to end.
pub fn interleave_local_memory<'c>(module: &Module<'c>, flow: &Flow<'c>, lanes: u32) -> bool {
    let kernel = flow.blocks[0].function();
    let build = Builder::new(kernel);
    let layout = kernel.layout();
    let variables = local_variables(module);
    for variable in &variables {
        variable.expand_constant_users();
    }
    let arguments =
        kernel.parameters().into_iter().filter(|each| each.ty().address_space() == Some(space::LOCAL));
    let with_uses = |array| Some((array, Uses::of(array).filter(|uses| uses.can_interleave(layout))?));
    let Some(arrays) = arguments.chain(variables).map(with_uses).collect::<Option<Vec<_>>>() else {
        return false;
    };

    let start = kernel.entry().instructions().find(|instruction| instruction.op() != Op::Alloca);
    let lane = Hook::Lane.call(build.before(start.expect("a block has a terminator")));
    for (array, uses) in arrays {
        build.after(lane);
        if array.is_parameter() {
            uses.interleave(&build, array, array, lane, lanes);
            continue;
        }
        let size = layout.size(array.held_type()).next_multiple_of(uses.granule(layout)) * u64::from(lanes);
        let storage = module.add_variable(build.int_type(8).array(size), space::LOCAL, "");
        storage.set_align(array.align());
        uses.interleave(&build, array, storage, lane, lanes);
        array.replace_uses(storage);
        array.erase_global();
    }
    true
}
