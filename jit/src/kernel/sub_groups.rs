//! What every device does alike for sub-groups.

use cruller_abi::DeviceKind;
use inkwell::module::Module;

use super::{Hook, Query, hook_calls};
use crate::ir::{Builder, Function, ModuleExt, Op, Value, space};

/// Whether the work-items of a sub-group must run side by side.
pub fn crosses_lanes(module: &Module<'_>) -> bool {
    let is_in_use = |function: Function<'_>| {
        Hook::declared_as(function).is_some_and(Hook::is_cross_lane) && function.as_value().is_used()
    };
    module.functions().into_iter().any(is_in_use)
}

/// Gives the work-group's collectives a `local` variable, which they share.
pub fn place_collective_slots(module: &Module<'_>, device: DeviceKind) {
    let is_hook = |function: &Function<'_>| Hook::declared_as(*function) == Some(Hook::CollectiveSlots);
    let Some(hook) = module.functions().into_iter().find(is_hook) else { return };
    let ty = hook.result_type().with_bits(8).array(device.sub_groups().collective_bytes());
    let slots = module.add_variable(ty, space::LOCAL, "cruller.slots").set_align(8);
    slots.set_initializer(ty.poison());
    hook.as_value().users().into_iter().for_each(|call| call.replace_with(slots));
}

/// Works each work-item's sub-group and its place there out from its local id.
pub fn number_sub_groups(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    for (hook, call) in hook_calls(kernel) {
        let op = match hook {
            Hook::SubGroupId => Op::UDiv,
            Hook::SubGroupLane => Op::URem,
            _ => continue,
        };
        call.replace_with(build.binary(op, linear_local_id(build.before(call)), call.operand(0)));
    }
}

/// As an `i32`.
pub fn linear_local_id<'c>(build: &Builder<'c>) -> Value<'c> {
    let ask = |query, axis| build.resize(Hook::Range(query, axis).call(build), 32, false);
    let add_axis =
        |outer, axis| build.add(build.mul(outer, ask(Query::LocalSize, axis)), ask(Query::LocalId, axis));
    [1, 0].into_iter().fold(ask(Query::LocalId, 2), add_axis)
}
