//! Tells the host which string a `constant` pointer means.
//!
//! The host cannot read a device's constants. So it keeps a copy of each variable that a pointer may lie in, and
//! the kernel reports the variable and the offset. The kernel never reads the pointer, which may be meant for `%p`.

use cruller_abi::printf::constant_id;
use inkwell::module::Module;
use rustc_hash::FxHashMap;

use crate::ir::{Builder, DataLayout, Function, IntTest, ModuleExt, Op, Type, TypeKind, Value, space};

pub struct ConstantStrings<'c> {
    layout: DataLayout<'c>,
    /// Where a pointer of unknown origin may point. A literal that only `printf` uses is not among them.
    escaping: Vec<Value<'c>>,
    indices: FxHashMap<Value<'c>, usize>,
    constants: Vec<Vec<u8>>,
}

impl<'c> ConstantStrings<'c> {
    pub fn new(module: &Module<'c>, printf: Function<'c>) -> Self {
        let escapes = |variable: Value<'c>| variable.users().iter().any(|user| user.callee() != Some(printf));
        let variables = module.variables().into_iter();
        Self {
            layout: printf.layout(),
            escaping: variables.filter(|&variable| may_hold_text(variable) && escapes(variable)).collect(),
            indices: FxHashMap::default(),
            constants: Vec::new(),
        }
    }

    /// Builds what a [`Slot::String`](cruller_abi::printf::Slot::String) holds for `pointer`.
    pub fn id_of(&mut self, build: &Builder<'c>, pointer: Value<'c>) -> Value<'c> {
        let mut root = pointer;
        while root.operation() == Op::Gep {
            root = root.operand(0);
        }
        let is_known = may_hold_text(root);
        if is_known && root == pointer {
            return self.start_of(build, root);
        }
        let candidates = if is_known { vec![root] } else { self.escaping.clone() };
        let address_of = |pointer| build.reinterpret(pointer, build.int_type(64));
        let address = address_of(pointer);
        candidates.into_iter().fold(address, |otherwise, variable| {
            let offset = build.sub(address, address_of(variable));
            let size = build.i64(self.layout.size(variable.held_type()) as i64);
            let is_inside = build.compare(IntTest::ULT, offset, size);
            build.select(is_inside, build.add(self.start_of(build, variable), offset), otherwise)
        })
    }

    pub fn into_constants(self) -> Vec<Vec<u8>> {
        self.constants
    }

    /// The id of a variable's first byte. The first call copies the variable for the host.
    fn start_of(&mut self, build: &Builder<'c>, variable: Value<'c>) -> Value<'c> {
        let index = *self.indices.entry(variable).or_insert_with(|| {
            let mut bytes = Vec::new();
            write_integers(&mut bytes, 0, variable.initializer().expect("it may hold text"), self.layout);
            self.constants.push(bytes);
            self.constants.len() - 1
        });
        build.i64(constant_id(index) as i64)
    }
}

fn may_hold_text(value: Value<'_>) -> bool {
    value.is_global_variable()
        && value.ty().address_space() == Some(space::CONSTANT)
        && value.initializer().is_some()
        && has_integers(value.held_type())
}

fn has_integers(ty: Type<'_>) -> bool {
    match ty.kind() {
        TypeKind::Integer(_) => true,
        TypeKind::Array(_) | TypeKind::Vector(_) => has_integers(ty.element()),
        TypeKind::Struct => ty.members().into_iter().any(has_integers),
        _ => false,
    }
}

/// Appends the integers in `constant`, which lies at `offset`. The gaps between them become zeros.
fn write_integers<'c>(bytes: &mut Vec<u8>, offset: u64, constant: Value<'c>, layout: DataLayout<'c>) {
    let ty = constant.ty();
    if constant.is_null() || constant.is_undefined() || !has_integers(ty) {
        return;
    }
    let mut append = |part: &[u8]| {
        if let Some(last) = part.iter().rposition(|&byte| byte != 0) {
            bytes.resize(offset as usize, 0);
            bytes.extend(&part[..=last]);
        }
    };
    if let Some(text) = constant.as_bytes() {
        return append(text);
    }
    if let Some(number) = constant.as_int() {
        return append(&number.to_le_bytes()[..ty.bits().div_ceil(8) as usize]);
    }
    for (index, part) in (0..).map_while(|index| Some((index, constant.constant_element(index)?))) {
        write_integers(bytes, offset + layout.member_offset(ty, index), part, layout);
    }
}
