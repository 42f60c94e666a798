//! What a front end must make, and a pass never does.

use inkwell::llvm_sys::prelude::LLVMMetadataRef;
use inkwell::llvm_sys::{LLVMLinkage, core};

use super::{Builder, Function, Type, TypeKind, Value};

impl<'c> Type<'c> {
    /// A struct of `members` with no padding, in this type's context.
    pub fn packed_structure(self, members: &[Self]) -> Self {
        let start = members.as_ptr() as _;
        let count = members.len() as _;
        Self::new(llvm!(core::LLVMStructTypeInContext(self.context(), start, count, 1)))
    }

    /// The type of a function that returns this, and takes any arguments after `first`.
    pub fn variadic_function(self, mut first: Self) -> Self {
        Self::new(llvm!(core::LLVMFunctionType(self.0, &mut first.0, 1, 1)))
    }

    /// The constant struct or array that has these members.
    pub fn aggregate(self, members: &[Value<'c>]) -> Value<'c> {
        let types = members.iter().map(|member| member.ty());
        require!(
            members.iter().all(|member| member.is_constant()) && types.eq(self.members()),
            self,
            members
        );
        let (start, count) = (members.as_ptr() as _, members.len());
        Value::new(match self.kind() {
            TypeKind::Struct => llvm!(core::LLVMConstNamedStruct(self.0, start, count as _)),
            _ => llvm!(core::LLVMConstArray2(self.element().0, start, count as _)),
        })
    }

    /// A member of a struct or an array, if it has that many.
    pub fn try_member(self, index: u32) -> Option<Self> {
        let count = match self.kind() {
            TypeKind::Array(length) => length,
            TypeKind::Struct => llvm!(core::LLVMCountStructElementTypes(self.0)).into(),
            _ => 0,
        };
        (u64::from(index) < count).then(|| self.member(index))
    }

    /// What Clang leaves in local variables.
    pub fn undefined(self) -> Value<'c> {
        Value::new(llvm!(core::LLVMGetUndef(self.sized())))
    }

    /// `text` as an operand of metadata, in this type's context.
    pub fn metadata_text(self, text: &str) -> Value<'c> {
        let text = llvm!(core::LLVMMDStringInContext2(self.context(), text.as_ptr().cast(), text.len()));
        Value::new(llvm!(core::LLVMMetadataAsValue(self.context(), text)))
    }
}

fn node<'c>(any: Type<'c>, operands: &[Value<'c>]) -> LLVMMetadataRef {
    let mut operands: Vec<_> = operands.iter().map(|each| llvm!(core::LLVMValueAsMetadata(each.0))).collect();
    llvm!(core::LLVMMDNodeInContext2(any.context(), operands.as_mut_ptr(), operands.len()))
}

impl<'c> Value<'c> {
    /// Attaches a metadata node to an instruction or a function.
    pub fn set_metadata(self, kind: &str, operands: &[Self]) {
        let kind = self.metadata_kind(kind);
        let node = node(self.ty(), operands);
        if self.as_function().is_some() {
            llvm!(core::LLVMGlobalSetMetadata(self.0, kind, node));
        } else {
            let node = llvm!(core::LLVMMetadataAsValue(self.ty().context(), node));
            llvm!(core::LLVMSetMetadata(self.instruction(), kind, node));
        }
    }

    /// Lets other units define this function or variable too, in the same way.
    pub fn allow_copies(self) {
        require!(self.is_global_variable() || self.as_function().is_some(), self);
        llvm!(core::LLVMSetLinkage(self.0, LLVMLinkage::LLVMWeakODRLinkage));
    }
}

impl<'c> Function<'c> {
    pub fn signature(self) -> Type<'c> {
        self.as_value().held_type()
    }
}

impl<'c> Builder<'c> {
    pub fn half_type(&self) -> Type<'c> {
        Type::new(llvm!(core::LLVMHalfTypeInContext(self.void_type().context())))
    }

    pub fn with_lane(&self, vector: Value<'c>, lane: Value<'c>, value: Value<'c>) -> Value<'c> {
        let suits = vector.ty().lanes().is_some() && vector.ty().element() == value.ty();
        require!(suits && lane.ty().is_integer(), vector, lane, value);
        Value::new(llvm!(core::LLVMBuildInsertElement(self.raw, vector.0, value.0, lane.0, c"".as_ptr())))
    }

    pub fn with_member(&self, aggregate: Value<'c>, index: u32, value: Value<'c>) -> Value<'c> {
        require!(aggregate.ty().member(index) == value.ty(), aggregate, index, value);
        Value::new(llvm!(core::LLVMBuildInsertValue(self.raw, aggregate.0, value.0, index, c"".as_ptr())))
    }

    pub fn ret_value(&self, value: Value<'c>) {
        llvm!(core::LLVMBuildRet(self.placed(), value.0));
    }

    pub fn unreachable(&self) {
        llvm!(core::LLVMBuildUnreachable(self.placed()));
    }
}
