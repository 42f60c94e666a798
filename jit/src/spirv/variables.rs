//! Variables: the module's, a function's, and the built-in ones, which stand for calls such as `get_global_id`.

use rspirv::spirv::{BuiltIn, LinkageType, StorageClass};

use super::annotations::Annotation;
use super::builtins::BuiltinArg;
use super::instruction::{Id, Instruction};
use super::memory::checked_alignment;
use super::types::space_of;
use super::{MaybeValue, Reader, Result, SPIRV_PREFIX, TypedValue};
use crate::ir::{ModuleExt, Type, Value, space};

impl<'m, 'c> Reader<'m, 'c> {
    /// A built-in variable has no value outside a function.
    pub(super) fn global_variable(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        let ty = self.held_type(it.result_type)?;
        let class = it.choice(0, StorageClass::from_u32)?;
        if self.annotations.has(it.result, Annotation::BuiltIn) {
            self.built_in_variables.insert(it.result, it.result_type);
            return Ok(None);
        }
        let space = space_of(class)?;
        check!(space != space::PRIVATE && space != space::GENERIC, "a module has no variables in {class:?}");
        // Clang keeps the tables that it makes of a `switch` in global memory.
        let is_constant = space == space::CONSTANT || self.annotations.has(it.result, Annotation::Constant);
        let linkage = self.annotations.linkage(it.result)?;
        let name = self.symbol(it.result, linkage.as_ref().map(|(name, _)| name.as_str()))?;
        let variable = self.module.add_variable(ty, space, &name).set_align(self.alignment(it.result, ty)?);
        let kind = linkage.map(|(_, kind)| kind);
        if space == space::LOCAL {
            let is_zero = self.initialiser(it)?.is_none_or(Value::is_null);
            check!(is_zero, "local memory can only start as zero");
            variable.set_initializer(ty.undefined());
            variable.set_exported(false);
        } else if kind != Some(LinkageType::Import) {
            let value = self.initialiser(it)?.unwrap_or(ty.zero());
            self.spend_on_copy(value)?;
            if is_constant {
                variable.define_constant(value)
            } else {
                variable.set_initializer(value)
            }
            set_linkage(variable, kind);
        }
        Ok(Some(variable))
    }

    pub(super) fn private_variable(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let ty = self.held_type(it.result_type)?;
        let class = it.choice(0, StorageClass::from_u32)?;
        check!(class == StorageClass::Function, "a function has no variables in {class:?}");
        let variable = self.build.variable(ty).set_align(self.alignment(it.result, ty)?);
        if let Some(value) = self.initialiser(it)? {
            self.store(value, variable, self.natural_access(ty))?;
        }
        Ok(variable)
    }

    fn initialiser(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        if it.operands.len() < 2 {
            return Ok(None);
        }
        let value = self.operand_of(it, 1, self.value_type(self.pointee(it.result_type)?)?)?;
        Ok(Some(self.to_stored(value)))
    }

    /// The name in LLVM of a function or a variable. One without linkage can clash with none.
    pub(super) fn symbol(&self, id: Id, linked_as: Option<&str>) -> Result<String> {
        let Some(name) = linked_as else {
            return Ok(format!("{SPIRV_PREFIX}{id}.{}", self.annotations.name(id)));
        };
        check!(!self.is_taken(name), "the name '{name}' is given twice");
        Ok(name.into())
    }

    pub(super) fn is_taken(&self, name: &str) -> bool {
        self.module.function(name).is_some() || self.module.get_global(name).is_some()
    }

    pub(super) fn stated_alignment(&self, id: Id) -> Result<Option<u64>> {
        let by_id =
            self.annotations.word(id, Annotation::AlignmentId).map(|id| self.number(id)).transpose()?;
        by_id
            .or(self.annotations.word(id, Annotation::Alignment).map(u64::from))
            .map(checked_alignment)
            .transpose()
    }

    /// The alignment of a variable of type `ty`.
    pub(super) fn alignment(&self, id: Id, ty: Type<'c>) -> Result<u64> {
        Ok(self.stated_alignment(id)?.unwrap_or(1).max(self.layout.align(ty)))
    }

    /// Makes this function's copy of a built-in variable, at its entry. Any use of the pointer then works, and the calls
    /// whose results are not read go away with the copy.
    pub(super) fn built_in_variable(&mut self, id: Id) -> Result<TypedValue<'c>> {
        let found = self.built_in_variables.get(&id).copied().zip(self.body.entry);
        let (ty, entry) =
            found.ok_or_else(|| format!("%{id} is no value that is defined before this use"))?;
        let which = self.annotations.word(id, Annotation::BuiltIn).and_then(BuiltIn::from_u32);
        let (name, takes_axis) =
            which.and_then(query).ok_or_else(|| format!("%{id} is no built-in of kernels"))?;
        let held = self.held_type(ty)?;
        let resume = self.build.block();
        self.build.before(entry.terminator());
        let value = if takes_axis {
            let along = |axis| self.call(name, &[BuiltinArg::unsigned(self.build.i32(axis))]);
            self.build.build_vector(&(0..3).map(along).collect::<Result<Vec<_>>>()?)
        } else {
            self.call(name, &[])?
        };
        let fits = held.scalar().is_integer() && held.lanes() == value.ty().lanes();
        check!(fits, "the built-in variable %{id} cannot have the type {held:?}");
        let object = TypedValue { value: self.build.variable(held), ty };
        self.build.store(self.build.resize(value, held.bits(), false), object.value);
        self.build.at_end(resume);
        self.body.objects.insert(id, object);
        Ok(object)
    }
}

/// Sets the linkage of a function or a variable that the module defines.
pub fn set_linkage(global: Value<'_>, kind: Option<LinkageType>) {
    global.set_exported(kind.is_some());
    if kind == Some(LinkageType::LinkOnceODR) {
        global.allow_copies();
    }
}

/// The builtin behind a variable, and whether it takes an axis.
fn query(variable: BuiltIn) -> Option<(&'static str, bool)> {
    Some(match variable {
        BuiltIn::GlobalInvocationId => ("get_global_id", true),
        BuiltIn::GlobalSize => ("get_global_size", true),
        BuiltIn::GlobalOffset => ("get_global_offset", true),
        BuiltIn::LocalInvocationId => ("get_local_id", true),
        BuiltIn::WorkgroupSize => ("get_local_size", true),
        BuiltIn::EnqueuedWorkgroupSize => ("get_enqueued_local_size", true),
        BuiltIn::WorkgroupId => ("get_group_id", true),
        BuiltIn::NumWorkgroups => ("get_num_groups", true),
        BuiltIn::WorkDim => ("get_work_dim", false),
        BuiltIn::GlobalLinearId => ("get_global_linear_id", false),
        BuiltIn::LocalInvocationIndex => ("get_local_linear_id", false),
        BuiltIn::SubgroupSize => ("get_sub_group_size", false),
        BuiltIn::SubgroupMaxSize => ("get_max_sub_group_size", false),
        BuiltIn::NumSubgroups => ("get_num_sub_groups", false),
        BuiltIn::NumEnqueuedSubgroups => ("get_enqueued_num_sub_groups", false),
        BuiltIn::SubgroupId => ("get_sub_group_id", false),
        BuiltIn::SubgroupLocalInvocationId => ("get_sub_group_local_id", false),
        BuiltIn::SubgroupEqMask => ("get_sub_group_eq_mask", false),
        BuiltIn::SubgroupGeMask => ("get_sub_group_ge_mask", false),
        BuiltIn::SubgroupGtMask => ("get_sub_group_gt_mask", false),
        BuiltIn::SubgroupLeMask => ("get_sub_group_le_mask", false),
        BuiltIn::SubgroupLtMask => ("get_sub_group_lt_mask", false),
        _ => return None,
    })
}
