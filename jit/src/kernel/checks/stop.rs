//! What a failed check does: it fills in the launch's record, unless an earlier failure has, and returns.
//!
//! Until a back end lowers it, a stop is only a call, after which the code seems to go on. A way out of the kernel at each
//! access would put all that follows under a mask. The CPU lowers stops last of all, so there a failure ends the whole run
//! of tiles. A GPU ends the one work-item.

use std::mem::offset_of;

use cruller_abi::checks::{CheckKind, FaultRecord};
use cruller_abi::printf::HEADER_SIZE;
use inkwell::module::Module;

use super::if_then;
use crate::ir::{Builder, Function, IntTest, ModuleExt, TypeKind, Value};
use crate::kernel::{Hook, Query};

/// Takes the record's address, and then a value for each of [`FIELDS`].
const STOP: &str = "cruller.stop";
const FIELDS: [usize; 9] = [
    offset_of!(FaultRecord, kind),
    offset_of!(FaultRecord, subject),
    offset_of!(FaultRecord, location),
    offset_of!(FaultRecord, offset),
    offset_of!(FaultRecord, size),
    offset_of!(FaultRecord, capacity),
    offset_of!(FaultRecord, work_item),
    offset_of!(FaultRecord, work_item) + 8,
    offset_of!(FaultRecord, work_item) + 16,
];

/// The fields of a [`FaultRecord`], each as an `i64`.
#[derive(Clone, Copy)]
pub struct FailedCheck<'c> {
    pub kind: CheckKind,
    pub subject: Value<'c>,
    pub location: Value<'c>,
    pub offset: Value<'c>,
    pub size: Value<'c>,
    pub capacity: Value<'c>,
}

impl<'c> FailedCheck<'c> {
    pub fn new(kind: CheckKind, location: Value<'c>) -> Self {
        let zero = location.ty().zero();
        Self { kind, subject: zero, location, offset: zero, size: zero, capacity: zero }
    }
}

/// Builds one function's stops.
pub struct Stops<'c> {
    stop: Function<'c>,
    record: Value<'c>,
    work_item: [Value<'c>; 3],
}

impl<'c> Stops<'c> {
    pub fn new(function: Function<'c>) -> Self {
        let build = Builder::new(function);
        build.at_start(function.entry());
        let record = build.offset_by(Hook::PrintfBuffer.call(&build), HEADER_SIZE as i64);
        let work_item = [0, 1, 2].map(|axis| Hook::Range(Query::GlobalId, axis).call(&build));
        let mut types = vec![record.ty(), build.int_type(32), build.int_type(32)];
        types.resize(1 + FIELDS.len(), build.int_type(64));
        let stop = function.sibling(STOP, build.void_type().function(&types));
        // It is not `willreturn`, so no access moves up past it.
        stop.add_attribute("nounwind");
        stop.keep_to_hidden_memory();
        Self { stop, record, work_item }
    }

    pub fn stop(&self, build: &Builder<'c>, failure: FailedCheck<'c>) {
        let FailedCheck { kind, subject, location, offset, size, capacity } = failure;
        let kind = build.i32(kind as i64);
        let subject = build.resize(subject, 32, false);
        let [x, y, z] = self.work_item;
        build.call(self.stop, &[self.record, kind, subject, location, offset, size, capacity, x, y, z]);
    }

    /// Stops before `instruction` unless `holds` is true there.
    pub fn unless(
        &self,
        instruction: Value<'c>,
        holds: Value<'c>,
        failure: impl FnOnce(&Builder<'c>) -> FailedCheck<'c>,
    ) {
        let fails = Builder::new(instruction.block().function()).before(instruction).not(holds);
        if let Some(branch) = if_then(instruction, fails, |build| self.stop(build, failure(build))) {
            branch.expect(false);
        }
    }

    /// Stops before `instruction` if the record has been taken: by a function that was just called, or by a work-item that
    /// this one may wait for.
    pub fn if_any_has_failed(&self, instruction: Value<'c>) {
        let build = Builder::new(instruction.block().function());
        let kind = build.before(instruction).load(build.int_type(32), self.record).set_volatile(true);
        let is_free = build.compare(IntTest::EQ, kind, kind.ty().zero());
        // This failure comes too late to be recorded.
        self.unless(instruction, is_free, |build| FailedCheck::new(CheckKind::Read, build.i64(0)));
    }
}

pub fn may_stop(function: Function<'_>) -> bool {
    function.instructions().any(|call| call.callee().is_some_and(|callee| callee.name() == STOP))
}

/// The stops of every function.
pub fn stops<'c>(module: &Module<'c>) -> Vec<Value<'c>> {
    module.function(STOP).map(|stop| stop.as_value().users()).unwrap_or_default()
}

/// All the stops of a function lead to one block that writes the record.
pub fn lower_stops(module: &Module<'_>) {
    let Some(stop) = module.function(STOP) else { return };
    for function in module.definitions() {
        let calls: Vec<_> = function.instructions().filter(|call| call.callee() == Some(stop)).collect();
        if calls.is_empty() {
            continue;
        }
        let build = Builder::new(function);
        let failed = build.at_end(build.new_block()).block();
        let phis: Vec<_> = stop.parameters().iter().map(|parameter| build.phi(parameter.ty(), &[])).collect();
        write_record(&build, &phis);
        match function.result_type() {
            void if void.kind() == TypeKind::Void => build.ret(),
            result => build.ret_value(result.zero()),
        }
        for call in calls {
            let before = call.block();
            call.split_block();
            before.terminator().erase();
            build.at_end(before).jump(failed);
            phis.iter().zip(call.arguments()).for_each(|(phi, argument)| phi.add_incoming(argument, before));
            call.erase();
        }
        function.remove_unreachable_blocks();
    }
    stop.erase();
}

/// Gives the stop a body instead, for a device on which any function can end its work-item with the intrinsic `exit`.
///
/// NVIDIA's assembler reconverges a warp's threads where their paths join. If each check led to the kernel's end, they
/// would reconverge no sooner, and a sub-group's functions would find them diverged.
#[cfg(feature = "nvidia")]
pub fn define_stop(module: &Module<'_>, exit: &str) {
    let Some(stop) = module.function(STOP) else { return };
    stop.clear_attributes();
    ["noinline", "nounwind"].into_iter().for_each(|name| stop.add_attribute(name));
    let build = Builder::new(stop);
    write_record(build.at_end(build.new_block()), &stop.parameters());
    build.intrinsic(exit, build.void_type(), &[]);
    build.ret();
    stop.as_value().set_exported(false);
}

/// Writes the `arguments` of a stop to the record, if no earlier failure has claimed it.
fn write_record<'c>(build: &Builder<'c>, arguments: &[Value<'c>]) {
    let (record, fields) = (arguments[0], &arguments[1..]);
    let (write, leave) = (build.new_block(), build.new_block());
    let [_, is_first] = build.compare_exchange(record, fields[0].ty().zero(), fields[0]);
    build.branch(is_first, write, leave);
    build.at_end(write);
    for (&value, offset) in fields.iter().zip(FIELDS).skip(1) {
        build.store(value, build.offset_by(record, offset as i64));
    }
    build.jump(leave);
    build.at_end(leave);
}
