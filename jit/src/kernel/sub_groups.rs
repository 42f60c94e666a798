//! What every device does alike for sub-groups.

use cruller_abi::DeviceKind;
use inkwell::module::Module;

use super::{Hook, Query, hook_calls, waiting_loops};
use crate::ir::{Builder, Flow, Function, ModuleExt, Op, Value, space};

const PIN: &str = "cruller.pin";

/// Whether the work-items of a sub-group must run side by side.
pub fn crosses_lanes(module: &Module<'_>) -> bool {
    let is_in_use = |function: Function<'_>| {
        Hook::declared_as(function).is_some_and(Hook::is_cross_lane) && function.as_value().is_used()
    };
    module.functions().into_iter().any(is_in_use)
}

/// Whether a call of a cross-lane hook is among the lanes that happen to be active, and not the whole sub-group.
pub fn takes_active_lanes(call: Value<'_>) -> bool {
    call.arguments().last().and_then(|is_everyone| is_everyone.as_int()) == Some(0)
}

/// Keeps LLVM from changing which lanes reach a cross-lane hook, or when, in the two kinds of kernel where that shows.
///
/// In a kernel that asks which lanes are active, LLVM would thread a jump through a block where lanes reconverge, and so
/// move a loop's last trip behind the loop. LLVM copies no block that has a convergent call, so each join gets one: a
/// *pin*. In a kernel that waits, LLVM would also sink a hook past the loop and into a critical section, so each hook's
/// result goes to a pin at once. [`unpin_meetings`] removes the pins.
pub fn pin_meetings(kernel: Function<'_>) {
    let hooks =
        hook_calls(kernel).into_iter().filter(|(hook, _)| matches!(hook, Hook::Ballot | Hook::Shuffle));
    let hooks: Vec<_> = hooks.collect();
    let asks = hooks.iter().any(|&(hook, call)| hook == Hook::Ballot && takes_active_lanes(call));
    let waits = !hooks.is_empty() && Flow::of(kernel).is_none_or(|flow| !waiting_loops(&flow).is_empty());
    if !asks && !waits {
        return;
    }
    let build = Builder::new(kernel);
    let predecessors = kernel.predecessors();
    let pin = kernel.sibling(PIN, build.void_type().function(&[build.int_type(32)]));
    ["convergent", "nounwind", "willreturn"].iter().for_each(|name| pin.add_attribute(name));
    for join in kernel.blocks().filter(|block| predecessors.get(block).is_some_and(|from| from.len() > 1)) {
        build.before(join.terminator()).call(pin, &[build.i32(0)]);
    }
    if waits {
        for (_, call) in hooks {
            build.after(call).call(pin, &[call]);
        }
    }
}

pub fn unpin_meetings(module: &Module<'_>) {
    for pin in module.functions().into_iter().filter(|function| function.name() == PIN) {
        pin.as_value().users().into_iter().for_each(Value::erase);
    }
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
        let [id, _] = linear_id_and_size(build.before(call), None);
        call.replace_with(build.binary(op, id, call.operand(0)));
    }
}

/// A work-item's linear local id, and the number of work-items in its group, as `i32`.
pub fn linear_id_and_size<'c>(build: &Builder<'c>, local_size: Option<[u32; 3]>) -> [Value<'c>; 2] {
    let ask = |query, axis| build.resize(Hook::Range(query, axis).call(build), 32, false);
    let (mut id, mut size) = (build.i32(0), build.i32(1));
    for axis in 0..3 {
        id = build.add(id, build.mul(size, ask(Query::LocalId, axis)));
        let along =
            local_size.map_or_else(|| ask(Query::LocalSize, axis), |known| build.i32(known[axis].into()));
        size = build.mul(size, along);
    }
    [id, size]
}
