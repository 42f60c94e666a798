//! Turns each `printf` into stores of its arguments, in the layout of [`cruller_abi::printf`].

mod restore;
mod strings;

use cruller_abi::printf::{Call, HEADER_SIZE, Slot, Table};
use inkwell::module::Module;

pub use self::restore::restore;
use self::strings::ConstantStrings;
use crate::ir::{Builder, IntTest, ModuleExt, TypeKind, Value, space};
use crate::kernel::Hook;

pub fn lower(module: &Module<'_>) -> Table {
    let Some(printf) = module.function("printf").filter(|printf| printf.is_declaration()) else {
        return Table::default();
    };
    let mut strings = ConstantStrings::new(module, printf);
    let calls = printf.as_value().users().into_iter().filter(|user| user.callee() == Some(printf));
    let calls = calls.zip(1..).map(|(call, index)| Call { slots: lower_call(call, index, &mut strings) });
    Table { calls: calls.collect(), constants: strings.into_constants() }
}

fn lower_call<'c>(call: Value<'c>, index: usize, strings: &mut ConstantStrings<'c>) -> Vec<Slot> {
    let build = Builder::new(call.block().function());
    build.before(call);
    let (slots, values): (Vec<_>, Vec<_>) =
        call.arguments().into_iter().map(|value| encode(&build, value, strings)).unzip();
    let size = build.i32(8 + slots.iter().map(|slot| slot.size() as i64).sum::<i64>());

    let before = call.block();
    let reserve = build.new_block();
    let write = build.new_block();
    let after = call.split_block();
    before.terminator().erase();
    let buffer = Hook::PrintfBuffer.call(build.at_end(before));
    let capacity = build.load(size.ty(), build.offset_by(buffer, 4));
    // A full buffer's count stops growing, so that it cannot wrap round and look empty.
    let used = build.load(size.ty(), buffer).set_volatile(true);
    build.branch(build.compare(IntTest::ULE, used, capacity), reserve, after);

    let start = build.at_end(reserve).atomic_add(buffer, size);
    build.branch(build.compare(IntTest::ULE, build.add(start, size), capacity), write, after);

    let record = build.at_end(write).offset(buffer, build.resize(start, 64, false));
    build.store(build.i64(index as i64), build.offset_by(record, HEADER_SIZE as i64)).set_align(8);
    let mut offset = HEADER_SIZE + 8;
    for (value, slot) in values.into_iter().zip(&slots) {
        build.store(value, build.offset_by(record, offset as i64)).set_align(8);
        offset += slot.size();
    }
    build.jump(after);

    let status = [(build.i32(-1), before), (build.i32(-1), reserve), (build.i32(0), write)];
    call.replace_with(build.before(call).phi(call.ty(), &status));
    slots
}

fn encode<'c>(build: &Builder<'c>, value: Value<'c>, strings: &mut ConstantStrings<'c>) -> (Slot, Value<'c>) {
    let ty = value.ty();
    let lanes = ty.lanes().unwrap_or(1) as u8;
    match ty.scalar().kind() {
        TypeKind::Pointer(space::CONSTANT) => (Slot::String, strings.id_of(build, value)),
        TypeKind::Pointer(_) => {
            (Slot::Integer { bytes: 8, lanes }, build.reinterpret(value, ty.with_bits(64)))
        }
        TypeKind::Float(bits) => (Slot::Float { bytes: (bits / 8) as u8, lanes }, value),
        TypeKind::Integer(bits) => (Slot::Integer { bytes: bits.div_ceil(8) as u8, lanes }, value),
        // No conversion takes anything else, and Clang has warned of the mismatch.
        _ => (Slot::Integer { bytes: 8, lanes: 1 }, build.i64(0)),
    }
}
