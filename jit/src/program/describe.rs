//! Reads a kernel's description from its signature, its code and the metadata that Clang leaves on it.

use cruller_abi::checks::Texts;
use cruller_abi::{
    Access, AddressSpace, ArgInfo, ArgKind, BuildMode, Debugging, ImageType, Implicit, ItemOrder, KernelInfo,
    Member, TypeLayout, TypeQualifiers, printf,
};

use super::calls::Requirements;
use super::variables::ProgramVariables;
use super::waits::Waits;
use super::work::WorkBound;
use super::writes::Writes;
use crate::frontend::debugging_of;
use crate::ir::{Function, TypeKind, Value, space};

/// Marks a kernel in the bitcode, so that links and program binaries keep it.
pub const NON_UNIFORM_GROUPS: &str = "cruller.non-uniform-groups";

/// Remembers what it finds in each function, as kernels share them.
#[derive(Default)]
pub struct Describer<'c> {
    waits: Waits<'c>,
    work: WorkBound<'c>,
    writes: Writes<'c>,
}

impl<'c> Describer<'c> {
    /// Describes a kernel. This comes before `printf` is lowered, so the table of formats is left empty.
    pub fn kernel(
        &mut self,
        kernel: Function<'c>,
        needs: &Requirements<'c>,
        BuildMode { device, is_lockstep, .. }: BuildMode,
        variables: &ProgramVariables<'c>,
    ) -> KernelInfo {
        let args = args(kernel);
        let written = &self.writes.summary(kernel).written;
        let may_write =
            |(index, arg): (usize, &ArgInfo)| arg.kind.is_writable() && written.may_include(index);
        let local_sizes =
            needs.local_variables.iter().map(|variable| kernel.layout().size(variable.held_type()));
        let for_collectives = if needs.has_collectives { device.sub_groups().collective_bytes() } else { 0 };
        let allows_non_uniform_groups = kernel.has_text_attribute(NON_UNIFORM_GROUPS);
        let may_wait = self.waits.may_wait(kernel);
        let order = if may_wait { ItemOrder::Total } else { needs.atomics.order() };
        let mut info = KernelInfo {
            implicit_args: Vec::new(),
            allows_non_uniform_groups,
            debugging: debugging_of(kernel),
            name: kernel.name().into_owned(),
            required_local_size: sizes(kernel, "reqd_work_group_size"),
            required_sub_group_size: required_sub_group_size(kernel),
            required_sub_groups: number_in(kernel, "required_num_sub_groups"),
            attributes: attributes(kernel),
            local_memory: local_sizes.fold(for_collectives, u64::saturating_add),
            private_memory: needs.private_bytes,
            printf: printf::Table::default(),
            may_wait,
            may_write: args.iter().enumerate().map(may_write).collect(),
            layouts: layouts(kernel),
            most_operations: self.work.most_operations(kernel),
            checks: None,
            lockstep: is_lockstep.then_some(order),
            args,
        };
        if needs.variables.iter().any(|&variable| variables.holds(variable)) {
            add_implicit(&mut info, Implicit::Variables { bytes: variables.bytes() });
        }
        // A debugger shows the group's id.
        let needs_places = needs.asks_about_the_whole_range || info.debugging != Debugging::Off;
        if allows_non_uniform_groups && needs_places {
            (0..3).for_each(|axis| add_implicit(&mut info, Implicit::Place(axis)));
        }
        info
    }
}

/// Makes it a checked kernel, which is told the bounds of each pointer that it takes.
pub fn add_checks(kernel: &mut KernelInfo, texts: Texts) {
    kernel.checks = Some(texts);
    for index in 0..kernel.args.len() - kernel.implicit_args.len() {
        let ArgKind::Pointer(space) = kernel.args[index].kind else { continue };
        // Only shared virtual memory can be passed by a pointer to its middle.
        if space != AddressSpace::Local {
            add_implicit(kernel, Implicit::Offset(index));
        }
        add_implicit(kernel, Implicit::Capacity(index));
    }
}

fn add_implicit(kernel: &mut KernelInfo, arg: Implicit) {
    let (type_name, kind) = match arg {
        Implicit::Variables { .. } => ("void*", ArgKind::Pointer(AddressSpace::Global)),
        Implicit::Place(_) | Implicit::Offset(_) | Implicit::Capacity(_) => {
            ("ulong", ArgKind::Value { size: 8, align: 8 })
        }
    };
    kernel.implicit_args.push(arg);
    kernel.may_write.push(kind.is_writable());
    kernel.args.push(ArgInfo {
        name: format!("{arg:?}"),
        type_name: type_name.into(),
        qualifiers: TypeQualifiers::default(),
        kind,
        is_integer: matches!(kind, ArgKind::Value { .. }),
    });
}

fn args(kernel: Function<'_>) -> Vec<ArgInfo> {
    let texts = |kind: &str| -> Vec<String> {
        kernel
            .metadata(kind)
            .unwrap_or_default()
            .into_iter()
            .map(|text| text.metadata_text().into_owned())
            .collect()
    };
    let names = texts("kernel_arg_name");
    let types = texts("kernel_arg_type");
    let base_types = texts("kernel_arg_base_type");
    let qualifiers = texts("kernel_arg_type_qual");
    let access = texts("kernel_arg_access_qual");
    let args = kernel.parameters().into_iter().enumerate().map(|(index, parameter)| ArgInfo {
        name: names[index].clone(),
        type_name: types[index].clone(),
        qualifiers: TypeQualifiers {
            is_const: qualifiers[index].contains("const"),
            is_restrict: qualifiers[index].contains("restrict"),
            is_volatile: qualifiers[index].contains("volatile"),
        },
        kind: arg_kind(kernel, index, &base_types[index], &access[index]),
        is_integer: parameter.ty().is_integer() && parameter.ty().bits() <= 64,
    });
    args.collect()
}

/// The layout of each argument's type. Those of structs come from notes that `shim/frontend_structs.h` and the SPIR-V
/// reader leave, which bitcode of release 0.1.0 lacks.
fn layouts(kernel: Function<'_>) -> Vec<Option<TypeLayout>> {
    let of_struct = |index: usize| {
        let note = kernel.metadata(&format!("cruller.struct.{index}"))?;
        let (size, members) = note.split_first()?;
        let members = members.as_chunks().0.iter().map(|[declaration, offset, size]| {
            let declaration = declaration.metadata_text().into_owned();
            Some(Member { declaration, offset: offset.as_int()? as u64, size: size.as_int()? as u64 })
        });
        Some(TypeLayout::Struct { size: size.as_int()? as u64, members: members.collect::<Option<_>>()? })
    };
    let base_types = kernel.metadata("kernel_arg_base_type").unwrap_or_default().into_iter().enumerate();
    base_types
        .map(|(index, name)| of_struct(index).or_else(|| TypeLayout::of_builtin(&name.metadata_text())))
        .collect()
}

fn arg_kind(kernel: Function<'_>, index: usize, base_type: &str, access: &str) -> ArgKind {
    let access = match access {
        "write_only" => Access::WriteOnly,
        "read_write" => Access::ReadWrite,
        _ => Access::ReadOnly,
    };
    let ty = kernel.by_value_type(index).unwrap_or(kernel.parameter(index).ty());
    match (base_type, ty.address_space()) {
        (_, None) => {
            ArgKind::Value { size: kernel.layout().size(ty) as u32, align: kernel.layout().align(ty) as u32 }
        }
        ("image1d_t", _) => ArgKind::Image(ImageType::D1, access),
        ("image1d_array_t", _) => ArgKind::Image(ImageType::D1Array, access),
        ("image1d_buffer_t", _) => ArgKind::Image(ImageType::D1Buffer, access),
        ("image2d_t", _) => ArgKind::Image(ImageType::D2, access),
        ("image2d_array_t", _) => ArgKind::Image(ImageType::D2Array, access),
        ("image3d_t", _) => ArgKind::Image(ImageType::D3, access),
        ("sampler_t", _) => ArgKind::Sampler,
        (_, Some(space::LOCAL)) => ArgKind::Pointer(AddressSpace::Local),
        (_, Some(space::CONSTANT)) => ArgKind::Pointer(AddressSpace::Constant),
        _ => ArgKind::Pointer(AddressSpace::Global),
    }
}

fn sizes(kernel: Function<'_>, attribute: &str) -> Option<[u32; 3]> {
    let sizes: [Value<'_>; 3] = kernel.metadata(attribute)?.try_into().ok()?;
    Some(sizes.map(|size| size.as_int().unwrap_or(1) as u32))
}

pub fn required_sub_group_size(kernel: Function<'_>) -> Option<u32> {
    number_in(kernel, "intel_reqd_sub_group_size")
}

fn number_in(kernel: Function<'_>, attribute: &str) -> Option<u32> {
    Some(kernel.metadata(attribute)?.first()?.as_int()? as u32)
}

fn attributes(kernel: Function<'_>) -> String {
    let sized = ["reqd_work_group_size", "work_group_size_hint"]
        .into_iter()
        .filter_map(|name| sizes(kernel, name).map(|[x, y, z]| format!("{name}({x},{y},{z})")));
    let hinted =
        kernel.metadata("vec_type_hint").map(|hint| format!("vec_type_hint({})", hinted_type(&hint)));
    let sub_groups = required_sub_group_size(kernel).map(|size| format!("intel_reqd_sub_group_size({size})"));
    sized.chain(hinted).chain(sub_groups).collect::<Vec<_>>().join(" ")
}

/// A `vec_type_hint` holds a value of the type, and whether the type is signed.
fn hinted_type(hint: &[Value<'_>]) -> String {
    let ty = hint[0].ty();
    let name = match ty.scalar().kind() {
        TypeKind::Integer(8) => "char",
        TypeKind::Integer(16) => "short",
        TypeKind::Integer(32) => "int",
        TypeKind::Integer(_) => "long",
        TypeKind::Float(16) => "half",
        TypeKind::Float(32) => "float",
        _ => "double",
    };
    let sign = if ty.scalar().is_integer() && hint[1].as_int() == Some(0) { "u" } else { "" };
    let lanes = ty.lanes().map(|lanes| lanes.to_string()).unwrap_or_default();
    format!("{sign}{name}{lanes}")
}
