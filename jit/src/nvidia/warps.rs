//! Lowers the hooks that cross lanes to PTX's warp instructions. On NVIDIA, a sub-group is a warp.

use crate::ir::{Builder, Function, IntTest, Value};
use crate::kernel::{Hook, hook_calls, takes_active_lanes};

/// PTX lets a mask name threads that do not exist or have exited.
const WHOLE_WARP: i64 = -1;
/// For `shfl`: the warp is one segment, which ends at this lane.
const LAST_LANE: i64 = 31;

pub fn in_any_lane<'c>(build: &Builder<'c>, holds: Value<'c>) -> Value<'c> {
    build.intrinsic("nvvm.vote.any.sync", holds.ty(), &[build.i32(WHOLE_WARP), holds])
}

pub fn lower_cross_lane_hooks(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    for (hook, call) in hook_calls(kernel).into_iter().filter(|(hook, _)| hook.is_cross_lane()) {
        let build = build.before(call);
        let arguments = call.arguments();
        let members = if takes_active_lanes(call) {
            build.intrinsic("nvvm.activemask", build.int_type(32), &[])
        } else {
            build.i32(WHOLE_WARP)
        };
        call.replace_with(match hook {
            Hook::Shuffle => {
                let operands = [members, arguments[0], arguments[1], build.i32(LAST_LANE)];
                build.intrinsic("nvvm.shfl.sync.idx.i32", call.ty(), &operands)
            }
            Hook::Ballot => {
                let holds = build.compare(IntTest::NE, arguments[0], build.i32(0));
                build.intrinsic("nvvm.vote.ballot.sync", call.ty(), &[members, holds])
            }
            _ => build.intrinsic("nvvm.bar.warp.sync", call.ty(), &[members]),
        });
    }
}
