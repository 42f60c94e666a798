//! Gives bounds to a pointer that is read from a `constant` table, whose entries are known.

use inkwell::module::Module;

use super::bounds::{Bounds, Tracker};
use super::shadows::holds_pointers;
use crate::ir::{Builder, Function, IntTest, ModuleExt, Op, Value, space};

/// A load is compared with the place of every entry, so more of them would take too much code.
const MOST_ENTRIES: usize = 256;

/// One pointer in a table.
pub struct TableEntry<'c> {
    table: Value<'c>,
    offset: u64,
    pointer: Value<'c>,
}

/// The entries of all the module's tables, or none if they are too many.
pub fn entries<'c>(module: &Module<'c>, layout_of: Function<'c>) -> Vec<TableEntry<'c>> {
    let mut entries = Vec::new();
    for table in module.variables().into_iter().filter(|variable| variable.is_read_only()) {
        let pointers = table.initializer().into_iter().flat_map(|first| pointers_in(first, layout_of));
        entries.extend(pointers.map(|(offset, pointer)| TableEntry { table, offset, pointer }));
    }
    if entries.len() <= MOST_ENTRIES { entries } else { Vec::new() }
}

/// The pointers within a constant, each with its offset in bytes.
pub fn pointers_in<'c>(constant: Value<'c>, layout_of: Function<'c>) -> Vec<(u64, Value<'c>)> {
    if constant.ty().is_pointer() {
        return vec![(0, constant)];
    }
    let mut pointers = Vec::new();
    if holds_pointers(constant.ty()) {
        for (index, member) in (0..).zip(constant.operands()) {
            let start = layout_of.layout().member_offset(constant.ty(), index);
            let within = pointers_in(member, layout_of).into_iter();
            pointers.extend(within.map(|(offset, pointer)| (start + offset, pointer)));
        }
    }
    pointers
}

pub fn is_read_from_a_table(pointer: Value<'_>) -> bool {
    pointer.op() == Op::Load && pointer.pointer().ty().address_space() == Some(space::CONSTANT)
}

/// The bounds of a pointer that is loaded from a table. The entry is told by its place and not by its value, since the
/// end of one array may be the start of the next.
pub fn recall<'c>(tracker: &mut Tracker<'_, 'c>, entries: &[TableEntry<'c>], load: Value<'c>) -> Bounds<'c> {
    let alike = entries.iter().filter(|entry| entry.table.ty() == load.pointer().ty());
    let known: Vec<_> = alike.map(|entry| (entry, tracker.bounds(entry.pointer))).collect();
    let build = Builder::new(load.block().function());
    let unknown = Bounds::unknown(build.after(load), load);
    known.into_iter().fold(unknown, |otherwise, (entry, bounds)| {
        let place = build.offset_by(entry.table, entry.offset as i64);
        Bounds::select(&build, build.compare(IntTest::EQ, load.pointer(), place), bounds, otherwise)
    })
}
