//! What the runtime knows of a kernel without looking at its code.

use serde::{Deserialize, Serialize};

use crate::{Debugging, DeviceKind, TypeLayout, checks, printf};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelInfo {
    pub name: String,
    pub args: Vec<ArgInfo>,
    /// The hidden arguments at the end of `args`, which the runtime supplies. A host never sees them.
    pub implicit_args: Vec<Implicit>,
    /// Whether the local size need not divide the global size.
    pub allows_non_uniform_groups: bool,
    /// What its build offers a debugger.
    pub debugging: Debugging,
    /// From `reqd_work_group_size`.
    pub required_local_size: Option<[u32; 3]>,
    /// From `intel_reqd_sub_group_size`.
    pub required_sub_group_size: Option<u32>,
    /// The sub-groups in each work-group. Only SPIR-V can ask for a number.
    pub required_sub_groups: Option<u32>,
    /// The answer to `CL_KERNEL_ATTRIBUTES`.
    pub attributes: String,
    /// Bytes of `local` variables that the kernel declares; `local` arguments come on top.
    pub local_memory: u64,
    /// Bytes of private variables in one work-item, before optimisation.
    pub private_memory: u64,
    /// The `printf` calls that records refer to by index; empty if the kernel prints nothing.
    pub printf: printf::Table,
    /// Whether a work-group may wait for another: the kernel makes an atomic or volatile read of global memory
    /// in a loop.
    pub may_wait: bool,
    /// For each of `args`, whether the kernel may write that buffer or image. It is false only where that is proved.
    pub may_write: Vec<bool>,
    /// For each argument of the source, the layout of its value or of the elements that it points to, if that is known.
    pub layouts: Vec<Option<TypeLayout>>,
    /// Roughly the most scalar operations that one work-item runs. `None` if no bound is known, as for any loop.
    pub most_operations: Option<u64>,
    /// If the kernel is checked, the texts that its fault records refer to.
    pub checks: Option<checks::Texts>,
    /// If the kernel is built for lockstep, the order that its work-items keep.
    pub lockstep: Option<ItemOrder>,
}

/// The order in which work-items must run for a kernel's atomics to give one result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ItemOrder {
    /// It has no atomics, or only such as give the same result in every order.
    Any,
    /// A group's work-items run one after another between barriers. Groups may run side by side.
    WithinGroups,
    /// The groups run one after another too.
    Total,
}

/// An argument that follows those of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Implicit {
    /// The buffer that holds the program's variables.
    Variables { bytes: u64 },
    /// A `ulong`: the [place](crate::UniformPart::places) of a launch's part along this axis.
    Place(usize),
    /// For a checked kernel, a `ulong`: how many bytes of its allocation lie before this pointer argument.
    Offset(usize),
    /// For a checked kernel, a `ulong`: the bytes of the whole allocation that this pointer argument lies in.
    Capacity(usize),
}

impl KernelInfo {
    /// The kernel that gives a program's variables their first values.
    pub const INITIALISER: &str = "__cruller_initialiser";

    /// The kernel as its source declares it.
    #[must_use]
    pub fn without_implicit_args(&self) -> Self {
        let count = self.args.len() - self.implicit_args.len();
        let mut declared = self.clone();
        declared.args.truncate(count);
        declared.may_write.truncate(count);
        declared.implicit_args.clear();
        declared
    }

    /// Whether lockstep has the work-items of a group run one after another.
    pub fn orders_work_items(&self) -> bool {
        matches!(self.lockstep, Some(ItemOrder::WithinGroups | ItemOrder::Total))
    }

    /// Whether lockstep has the groups run one after another, and so on one thread.
    pub fn orders_groups(&self) -> bool {
        self.lockstep == Some(ItemOrder::Total)
    }

    /// It is the same for every launch and tier.
    pub fn sub_group_size(&self, device: DeviceKind) -> u32 {
        self.required_sub_group_size.unwrap_or(device.sub_groups().usual_size)
    }
}

// Program binaries of release 0.1.0 store this and the types in it, so their layout stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArgInfo {
    pub name: String,
    /// As `CL_KERNEL_ARG_TYPE_NAME` spells it.
    pub type_name: String,
    pub qualifiers: TypeQualifiers,
    pub kind: ArgKind,
    /// Whether it is a scalar integer, under any typedef.
    pub is_integer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArgKind {
    /// A scalar, vector or struct, passed by value.
    Value {
        size: u32,
        align: u32,
    },
    Pointer(AddressSpace),
    Image(ImageType, Access),
    Sampler,
}

impl ArgKind {
    /// Whether it is a buffer or an image that a kernel is allowed to write.
    pub fn is_writable(self) -> bool {
        matches!(
            self,
            Self::Pointer(AddressSpace::Global) | Self::Image(_, Access::WriteOnly | Access::ReadWrite)
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AddressSpace {
    Global,
    Constant,
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ImageType {
    D1,
    D1Array,
    D1Buffer,
    D2,
    D2Array,
    D3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypeQualifiers {
    pub is_const: bool,
    pub is_restrict: bool,
    pub is_volatile: bool,
}
