//! Refuses the types that Clang accepts in OpenCL C, but that some back end would fail or abort on.

use rustc_hash::FxHashSet;

use crate::ir::{Op, Type, TypeKind, Value, space};

#[derive(Default)]
pub struct Types<'c> {
    checked: FxHashSet<Type<'c>>,
}

impl<'c> Types<'c> {
    /// Operands are not looked at: each is a result, a constant, or a parameter that Clang stores in a variable.
    pub fn check_instruction(&mut self, instruction: Value<'c>) -> Result<(), String> {
        self.check(if instruction.op() == Op::Alloca { instruction.held_type() } else { instruction.ty() })
    }

    pub fn check(&mut self, ty: Type<'c>) -> Result<(), String> {
        if !self.checked.insert(ty) {
            return Ok(());
        }
        match ty.kind() {
            TypeKind::Struct => ty.members().into_iter().try_for_each(|member| self.check(member)),
            TypeKind::Array(_) | TypeKind::Vector(_) => self.check(ty.element()),
            TypeKind::Pointer(
                space::PRIVATE | space::GLOBAL | space::GENERIC | space::LOCAL | space::CONSTANT,
            ) => Ok(()),
            TypeKind::Pointer(other) => Err(format!("the device has no address space {other}")),
            TypeKind::Other => Err(match format!("{:?}", ty.poison()).trim_end_matches(" poison") {
                "bfloat" => "the device has no type __bf16".into(),
                "fp128" => "the device has no 128-bit long double: compile the source again".into(),
                other => format!("the device has no type {other}"),
            }),
            _ => Ok(()),
        }
    }
}
