//! The work-items of a sub-group are channels of one thread, and exchange values through local memory.
//!
//! That needs no fence, since one thread's messages to local memory are handled in order.

use cruller_abi::DeviceKind;
use inkwell::module::Module;

use crate::ir::{Builder, Function, IntTest, ModuleExt, Op, Ordering, space};
use crate::kernel::{Hook, hook_calls, linear_id_and_size};

/// This must run after all optimisation, which could make the work-items diverge between a store and its load.
pub fn exchange_through_memory<'c>(module: &Module<'c>, kernel: Function<'c>, size: u32) {
    let build = Builder::new(kernel);
    let table = DeviceKind::Gen.sub_groups();
    let word = build.int_type(32);
    let words = word.array((table.most * table.sizes[0]).into());
    let slots = module.add_variable(words, space::LOCAL, "cruller.exchange").set_align(4);
    for (hook, call) in hook_calls(kernel).into_iter().filter(|(hook, _)| hook.is_cross_lane()) {
        let [own, _] = linear_id_and_size(build.before(call), None);
        let first = build.and(own, build.i32(-i64::from(size)));
        let slot = |number| build.index(word, slots, number);
        let wanted = match hook {
            Hook::Shuffle => {
                build.store(call.operand(0), slot(own)).set_volatile(true);
                build.add(first, call.operand(1))
            }
            Hook::Ballot => {
                let holds = build.resize(build.compare(IntTest::NE, call.operand(0), word.zero()), 32, false);
                build.store(word.zero(), slot(first)).set_volatile(true);
                build.atomic_add(slot(first), build.binary(Op::Shl, holds, build.sub(own, first)));
                first
            }
            _ => {
                build.memory_fence(Ordering::AcquireRelease);
                call.erase();
                continue;
            }
        };
        call.replace_with(build.load(word, slot(wanted)).set_volatile(true));
    }
}
