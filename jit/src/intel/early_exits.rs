//! Keeps the work-items of a checked kernel coming to barriers until their whole group has left.
//!
//! A thread that has ended still counts at Gen's barriers, so one that stops at a failed check would hang the GPU.
//!
//! ```text
//! barrier();        barrier(); barrier();
//! return;           atomic_inc(&left);
//!                   do { barrier(); seen = left; barrier(); } while (seen < group_size);
//! ```
//!
//! With the barriers in pairs, no work-item adds to the count while another reads it. So all see the same count,
//! and end together.

use inkwell::module::Module;

use crate::ir::{Builder, Function, IntTest, Op, Value};
use crate::kernel::{Hook, LOCAL_MEM_FENCE, add_local_integer, linear_id_and_size};

pub fn keep_at_barriers<'c>(module: &Module<'c>, kernel: Function<'c>) {
    let barriers: Vec<Value<'c>> = kernel.instructions().filter(|&each| Hook::is_barrier(each)).collect();
    if barriers.is_empty() {
        return;
    }
    let build = Builder::new(kernel);
    let left = add_local_integer(module, kernel, 32);
    let meet = |build: &Builder<'c>| Hook::Barrier.call_with(build, &[build.i32(LOCAL_MEM_FENCE)]);
    for barrier in barriers {
        meet(build.before(barrier));
    }

    let returns: Vec<_> = kernel.instructions().filter(|each| each.op() == Op::Ret).collect();
    let [leave, wait, end] = [(); 3].map(|()| build.new_block());
    for ret in returns {
        build.before(ret).jump(leave);
        ret.erase();
    }
    build.at_end(leave).atomic_add(left, build.i32(1));
    let [_, group_size] = linear_id_and_size(&build, None);
    build.jump(wait);
    meet(build.at_end(wait));
    let seen = build.read(left);
    meet(&build);
    build.branch(build.compare(IntTest::ULT, seen, group_size), wait, end);
    build.at_end(end).ret();
}
