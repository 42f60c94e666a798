//! Entry points. As in Clang, each is a small kernel that calls its function, with metadata on its parameters.

use cruller_abi::Access;
use rspirv::spirv::ExecutionMode;

use super::annotations::{Annotation, check_symbol};
use super::builtins::{Sign, c_name};
use super::images::shape_name;
use super::instruction::{Id, Instruction, text};
use super::types::{TyKind, is_aggregate, is_boolean};
use super::{Reader, Result};
use crate::ir::{Builder, Function, ModuleExt, Type, TypeKind, Value, space};

/// Every buffer and every block of local memory has at least this alignment.
const MOST_POINTER_ALIGNMENT: u64 = 128;

impl<'m, 'c> Reader<'m, 'c> {
    /// `parameters` are those of the entry point's function.
    pub(super) fn define_kernel(
        &mut self,
        it: &Instruction<'m>,
        parameters: &[Instruction<'m>],
    ) -> Result<Function<'c>> {
        let (id, (name, _)) = (it.word(1)?, text(it.rest(2))?);
        let body = self.functions[&id];
        check_symbol(&name)?;
        check!(!body.is_declaration(), "the function of kernel '{name}' has no body");
        check!(body.result_type().kind() == TypeKind::Void, "kernel '{name}' returns a value");
        self.spend(parameters.len() as u64)?;
        // Compilers also export a kernel's function under the kernel's name. Other modules then call the kernel.
        if let Some(namesake) =
            self.module.function(&name).filter(|each| !each.is_kernel() && !each.is_declaration())
        {
            namesake.as_value().set_name(&self.symbol(id, None)?);
            namesake.as_value().set_exported(false);
        }
        let private = self.build.pointer_type(space::PRIVATE);
        let passed = |value: Value<'c>| if is_aggregate(value.ty()) { private } else { value.ty() };
        let types: Vec<_> = body.parameters().into_iter().map(passed).collect();
        let kernel = self.add_function(&self.symbol(id, Some(&name))?, body.result_type().function(&types));
        kernel.set_kernel(true);
        self.build = Builder::new(kernel);
        self.build.at_end(kernel.append_block());
        let arguments =
            parameters.iter().enumerate().map(|(index, each)| each.blame(self.receive(kernel, index, each)));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        self.build.call(body, &arguments);
        self.build.ret();
        self.describe_parameters(kernel, parameters)?;
        parameters.iter().enumerate().for_each(|(index, each)| self.note_struct(kernel, index, each));
        Ok(kernel)
    }

    /// Gives what the kernel passes on to its function for one parameter.
    fn receive(&mut self, kernel: Function<'c>, index: usize, it: &Instruction<'m>) -> Result<Value<'c>> {
        let ty = self.ty(it.result_type)?;
        let value = kernel.parameter(index);
        match (ty.kind, ty.llvm.address_space()) {
            (TyKind::Plain, None) if is_aggregate(ty.llvm) => {
                kernel.pass_by_value(index, ty.llvm, self.layout.align(ty.llvm));
                return self.load(ty.llvm, value, self.natural_access(ty.llvm));
            }
            (TyKind::Pointer(_), Some(space::PRIVATE))
                if self.annotations.has(it.result, Annotation::ByValue) =>
            {
                let held = self.held_type(it.result_type)?;
                check!(self.layout.size(held) <= u32::MAX.into(), "it is too large for a kernel's argument");
                kernel.pass_by_value(index, held, self.alignment(it.result, held)?);
            }
            (TyKind::Pointer(_), Some(space::GLOBAL | space::LOCAL | space::CONSTANT)) => {
                let natural = self.held_type(it.result_type).map_or(1, |held| self.layout.align(held));
                let align = self.stated_alignment(it.result)?.unwrap_or(natural);
                kernel.add_parameter_attribute(index, "align", align.min(MOST_POINTER_ALIGNMENT));
            }
            (TyKind::Plain, None) if !is_boolean(ty.llvm) => {}
            (TyKind::Image(..) | TyKind::Sampler, _) => {}
            _ => return Err("a kernel cannot take a parameter of this type".into()),
        }
        Ok(value)
    }

    fn describe_parameters(&self, kernel: Function<'c>, parameters: &[Instruction<'m>]) -> Result<()> {
        let describe = |it: &Instruction<'m>| {
            let has = |mark| self.annotations.has(it.result, mark);
            let ty = self.ty(it.result_type)?;
            let name = self.type_name(if has(Annotation::ByValue) {
                self.pointee(it.result_type)?
            } else {
                it.result_type
            });
            let access = match ty.kind {
                TyKind::Image(_, Access::ReadOnly) => "read_only",
                TyKind::Image(_, Access::WriteOnly) => "write_only",
                TyKind::Image(_, Access::ReadWrite) => "read_write",
                _ => "none",
            };
            let is_pointer = matches!(ty.kind, TyKind::Pointer(_)) && !has(Annotation::ByValue);
            let qualifiers = [
                (Annotation::NoWrite, "const "),
                (Annotation::NoAlias, "restrict "),
                (Annotation::Volatile, "volatile "),
            ];
            let qualifiers =
                qualifiers.into_iter().filter(|&(mark, _)| is_pointer && has(mark)).map(|(_, word)| word);
            Ok([self.annotations.name(it.result), name.clone(), name, qualifiers.collect(), access.into()])
        };
        let descriptions = parameters.iter().map(describe).collect::<Result<Vec<[String; 5]>>>()?;
        for (column, kind) in
            ["name", "type", "base_type", "type_qual", "access_qual"].into_iter().enumerate()
        {
            let texts = descriptions.iter().map(|each| self.build.void_type().metadata_text(&each[column]));
            kernel.as_value().set_metadata(&format!("kernel_arg_{kind}"), &texts.collect::<Vec<_>>());
        }
        Ok(())
    }

    /// Leaves the note that `shim/frontend_structs.h` does, if the parameter holds or points to a struct.
    fn note_struct(&self, kernel: Function<'c>, index: usize, it: &Instruction<'m>) {
        let held = self.held_type(it.result_type).or_else(|_| self.value_type(it.result_type));
        let Some(ty) = held.ok().filter(|ty| ty.kind() == TypeKind::Struct) else { return };
        let bytes = |count: u64| self.build.i64(count as i64);
        let members = ty.members().into_iter().zip(0..).flat_map(|(member, number)| {
            let name = ty.metadata_text(&format!("member {number}"));
            [name, bytes(self.layout.field_offset(ty, number)), bytes(self.layout.size(member))]
        });
        let note: Vec<_> = std::iter::once(bytes(self.layout.size(ty))).chain(members).collect();
        kernel.as_value().set_metadata(&format!("cruller.struct.{index}"), &note);
    }

    /// SPIR-V's integers have no sign, so they are all shown as signed.
    fn type_name(&self, id: Id) -> String {
        let plain = |id: Id| match self.ty(id).map(|ty| ty.llvm) {
            Ok(ty) if ty.kind() == TypeKind::Struct => {
                format!("struct {}", self.annotations.name(id).trim_start_matches("struct."))
            }
            ty => ty.ok().and_then(|ty| c_name(ty, Sign::Signed)).unwrap_or("void".into()),
        };
        match self.ty(id).map(|ty| ty.kind) {
            Ok(TyKind::Image(shape, _)) => format!("{}_t", shape_name(shape)),
            Ok(TyKind::Sampler) => "sampler_t".into(),
            Ok(TyKind::Pointer(pointee)) => plain(pointee) + "*",
            _ => plain(id),
        }
    }

    pub(super) fn set_execution_mode(&mut self, kernel: Function<'c>, it: &Instruction<'m>) -> Result<()> {
        self.spend(1)?;
        let sizes = |count: usize, are_ids: bool| {
            let size = |index| {
                let size = if are_ids { self.number(it.word(index)?)? } else { it.word(index)?.into() };
                check!((1..=i32::MAX as u64).contains(&size), "{size} is no size of a group");
                Ok(self.build.i32(size as i64))
            };
            (2..2 + count).map(size).collect::<Result<Vec<_>>>()
        };
        let (kind, operands) = match it.choice(1, ExecutionMode::from_u32)? {
            ExecutionMode::LocalSize => ("reqd_work_group_size", sizes(3, false)?),
            ExecutionMode::LocalSizeId => ("reqd_work_group_size", sizes(3, true)?),
            ExecutionMode::LocalSizeHint => ("work_group_size_hint", sizes(3, false)?),
            ExecutionMode::LocalSizeHintId => ("work_group_size_hint", sizes(3, true)?),
            ExecutionMode::SubgroupSize => ("intel_reqd_sub_group_size", sizes(1, false)?),
            ExecutionMode::SubgroupsPerWorkgroup => ("required_num_sub_groups", sizes(1, false)?),
            ExecutionMode::SubgroupsPerWorkgroupId => ("required_num_sub_groups", sizes(1, true)?),
            ExecutionMode::VecTypeHint => {
                ("vec_type_hint", vec![self.hinted_type(it.word(2)?)?.zero(), self.build.i32(1)])
            }
            // Only what the module itself fuses is ever fused.
            ExecutionMode::ContractionOff => return Ok(()),
            other => return Err(format!("the device has no execution mode {other:?}")),
        };
        kernel.as_value().set_metadata(kind, &operands);
        Ok(())
    }

    fn hinted_type(&self, hint: u32) -> Result<Type<'c>> {
        let scalar = match hint & 0xffff {
            code @ 0..4 => self.build.int_type(8 << code),
            4 => self.build.half_type(),
            5 => self.build.float_type(),
            6 => self.build.double_type(),
            code => return Err(format!("{code} is no type for a hint")),
        };
        Ok(if hint >> 16 > 1 { scalar.vector(hint >> 16) } else { scalar })
    }
}
