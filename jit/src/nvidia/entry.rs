//! Gives a kernel the parameters of [`cruller_abi::nvidia`].

use cruller_abi::nvidia::{
    BUFFER_ALIGN, ENTRY_SYMBOL, Geometry, Grid, LOCAL_ALIGN, LaunchNeeds, MAX_GROUP_SIZE, Target, image_size,
    passes_images_by_address,
};
use cruller_abi::{AddressSpace, ArgKind, KernelInfo, Specialisation};
use inkwell::module::Module;

use super::hooks::HookLowering;
use super::shared;
use crate::ir::{Block, Builder, Function, ModuleExt, Value, space};

/// How the entry point is launched, and how it runs the kernel.
pub struct EntryPlan<'a> {
    pub target: Target,
    pub facts: &'a Specialisation,
    pub needs: &'a LaunchNeeds,
    pub grid: Grid,
    /// Whether the kernel can tell its groups apart.
    pub keeps_groups: bool,
    /// Whether one call of the kernel runs all of the thread's work-items.
    pub is_interleaved: bool,
    /// How far from each edge a work-item must be to run the [interior](super::interior) copy.
    pub margins: Option<[u64; 3]>,
}

impl EntryPlan<'_> {
    /// Whether the thread's work-items are a block apart, and not side by side. Along x, neighbouring threads then
    /// keep neighbouring work-items, so that their accesses coalesce.
    pub fn strides_by_blocks(&self) -> bool {
        self.keeps_groups || self.grid.axis == 0
    }

    /// The distance between the global ids of the thread's work-items.
    pub fn step(&self) -> u32 {
        self.facts.local_size.filter(|_| self.strides_by_blocks()).map_or(1, |size| size[self.grid.axis])
    }
}

/// Replaces `kernel` with the entry point, whose last parameter is the geometry.
pub fn wrap<'c>(
    module: &Module<'c>,
    kernel: Function<'c>,
    info: &KernelInfo,
    plan: &EntryPlan<'_>,
) -> Result<Function<'c>, String> {
    // Users' names need not be valid in PTX.
    kernel.as_value().clear_name();
    module.variables().into_iter().for_each(Value::clear_name);
    shared::align_variables(module, kernel);
    kernel.set_kernel(false);

    let entry = declare(kernel, info, plan);
    let build = Builder::new(entry);
    build.at_end(entry.append_block());
    let arguments = kernel_arguments(module, &build, kernel, info);
    // The body copies a struct before it changes it.
    for index in 0..arguments.len() {
        kernel.remove_parameter_attribute(index, "byval");
    }

    let items: Vec<_> = (0..plan.grid.items).map(|item| HookLowering::new(entry, plan, item)).collect();
    let ends = match plan.margins {
        Some(margins) => {
            let tests: Vec<_> =
                items.iter().flat_map(|item| item.are_inside(entry.entry(), margins)).collect();
            split_warps(&build, &tests).into()
        }
        None => vec![build.block()],
    };
    for &block in &ends {
        build.at_end(block).ret();
    }
    let returns: Vec<_> = ends.into_iter().map(Block::terminator).collect();
    let calls = if plan.is_interleaved { 1 } else { items.len() };
    for item in &items[..calls] {
        for &ret in &returns {
            build.before(ret).call(kernel, &arguments);
        }
        entry.inline_calls()?;
        item.lower_hooks(entry);
    }
    kernel.erase();
    Ok(entry)
}

/// Adds the entry point, with its parameters and attributes but no body.
fn declare<'c>(kernel: Function<'c>, info: &KernelInfo, plan: &EntryPlan<'_>) -> Function<'c> {
    let needs = plan.needs;
    let types = Builder::new(kernel);
    let bytes = |size: usize| types.int_type(8).array(size as u64);
    let private = types.pointer_type(space::PRIVATE);
    let images_by_address = passes_images_by_address(&info.args, |index| needs.is_filtered(index));
    // Each parameter's type, and what it points to if that is passed by value.
    let parameters = info.args.iter().enumerate().map(|(index, arg)| match arg.kind {
        // PTX has no parameter of a `_BitInt`'s width.
        ArgKind::Value { size, .. } if kernel.parameter(index).ty().is_integer() => {
            (types.int_type(8 * size), None)
        }
        ArgKind::Value { align, .. } => {
            (kernel.parameter(index).ty(), kernel.by_value_type(index).map(|ty| (ty, align.into())))
        }
        ArgKind::Image(..) if images_by_address => (types.pointer_type(space::GLOBAL), None),
        ArgKind::Image(..) => (private, Some((bytes(image_size(needs.is_filtered(index))), 8))),
        ArgKind::Pointer(AddressSpace::Local) => (types.int_type(32), None),
        ArgKind::Pointer(_) => (types.pointer_type(space::GLOBAL), None),
        ArgKind::Sampler => (types.int_type(64), None),
    });
    let (parameter_types, by_value): (Vec<_>, Vec<_>) =
        parameters.chain([(private, Some((bytes(size_of::<Geometry>()), 8)))]).unzip();
    let entry = kernel.sibling(&ENTRY_SYMBOL.to_string_lossy(), types.void_type().function(&parameter_types));
    entry.set_kernel(true);
    entry.add_attribute("nounwind");
    entry.add_attribute("convergent");
    entry.flush_denormals_if(kernel.flushes_denormals());
    // Either attribute limits the driver to the registers that a group of this size can have.
    match plan.facts.local_size {
        Some([x, y, z]) => entry.add_text_attribute("nvvm.reqntid", &format!("{x},{y},{z}")),
        None => entry.add_text_attribute("nvvm.maxntid", &MAX_GROUP_SIZE.to_string()),
    }
    for (index, by_value) in by_value.into_iter().enumerate() {
        if let Some((ty, align)) = by_value {
            entry.pass_by_value(index, ty, align);
        }
    }
    entry
}

/// Converts the entry point's parameters to what the kernel takes.
fn kernel_arguments<'c>(
    module: &Module<'c>,
    build: &Builder<'c>,
    kernel: Function<'c>,
    info: &KernelInfo,
) -> Vec<Value<'c>> {
    let entry = build.function();
    let unsized_bytes = build.int_type(8).array(0);
    let dynamic_memory =
        module.add_variable(unsized_bytes, space::LOCAL, "cruller_local").set_align(LOCAL_ALIGN);
    let arguments = info.args.iter().enumerate().map(|(index, arg)| {
        let given = entry.parameter(index);
        match arg.kind {
            ArgKind::Pointer(AddressSpace::Local) => {
                build.offset(dynamic_memory, build.resize(given, 64, false))
            }
            ArgKind::Value { .. } if given.ty().is_integer() => {
                build.resize(given, kernel.parameter(index).ty().bits(), false)
            }
            kind => {
                if matches!(kind, ArgKind::Pointer(_)) {
                    entry.add_parameter_attribute(index, "align", BUFFER_ALIGN);
                }
                // With this, loads from a buffer that the kernel never writes take the read-only cache.
                if matches!(kind, ArgKind::Pointer(_)) && kernel.has_parameter_attribute(index, "noalias") {
                    entry.add_parameter_attribute(index, "noalias", 0);
                }
                build.reinterpret(given, kernel.parameter(index).ty())
            }
        }
    });
    arguments.collect()
}

/// A block for the warps in which every thread passes `tests`, where LLVM knows that, and one for the others.
fn split_warps<'c>(build: &Builder<'c>, tests: &[Value<'c>]) -> [Block<'c>; 2] {
    let passes = tests.iter().fold(build.bool(true), |all, &test| build.and(all, test));
    let warp = build.intrinsic("nvvm.activemask", build.int_type(32), &[]);
    let [passed, failed] = [(); 2].map(|()| build.function().append_block());
    build.branch(build.intrinsic("nvvm.vote.all.sync", passes.ty(), &[warp, passes]), passed, failed);
    build.at_end(passed);
    for &test in tests {
        build.intrinsic("assume", build.void_type(), &[test]);
    }
    [passed, failed]
}
