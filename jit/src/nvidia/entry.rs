//! Gives a kernel the parameters of [`cruller_abi::nvidia`].

use cruller_abi::nvidia::{
    BUFFER_ALIGN, ENTRY_SYMBOL, Geometry, Grid, LOCAL_ALIGN, MAX_GROUP_SIZE, Needs, Target, image_size,
    passes_images_by_address,
};
use cruller_abi::{AddressSpace, ArgKind, KernelInfo, Specialisation};
use inkwell::module::Module;

use super::hooks::Lowering;
use super::shared;
use crate::ir::{Block, Builder, Function, ModuleExt, Value, space};

/// How the entry point is launched, and how it runs the kernel.
pub struct Plan<'a> {
    pub target: Target,
    pub facts: &'a Specialisation,
    pub needs: &'a Needs,
    pub grid: Grid,
    /// Whether the kernel can tell its groups apart.
    pub keeps_groups: bool,
    /// Whether one call of the kernel runs them all.
    pub is_interleaved: bool,
    /// Those of [`super::interior`].
    pub margins: Option<[u64; 3]>,
}

impl Plan<'_> {
    /// Whether the thread's work-items are a block apart, and not side by side. Along x, neighbouring threads then
    /// keep neighbouring work-items, so that their accesses coalesce.
    pub fn strides_by_blocks(&self) -> bool {
        self.keeps_groups || self.grid.axis == 0
    }

    /// Between the global ids of the thread's work-items.
    pub fn step(&self) -> u32 {
        self.facts.local_size.filter(|_| self.strides_by_blocks()).map_or(1, |size| size[self.grid.axis])
    }
}

/// Replaces `kernel` with the entry point, whose last parameter is the geometry.
pub fn wrap<'c>(
    module: &Module<'c>,
    kernel: Function<'c>,
    info: &KernelInfo,
    plan: &Plan<'_>,
) -> Result<Function<'c>, String> {
    let &Plan { facts, needs, grid, margins, .. } = plan;
    // Users' names need not be valid in PTX.
    kernel.as_value().clear_name();
    module.variables().into_iter().for_each(Value::clear_name);
    shared::align_variables(module, kernel);
    kernel.set_kernel(false);

    let types = Builder::new(kernel);
    let (bytes, private) =
        (|size: usize| types.int_type(8).array(size as u64), types.pointer_type(space::PRIVATE));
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
    // Either one keeps the driver to as many registers as such a group can have.
    match facts.local_size {
        Some([x, y, z]) => entry.add_text_attribute("nvvm.reqntid", &format!("{x},{y},{z}")),
        None => entry.add_text_attribute("nvvm.maxntid", &MAX_GROUP_SIZE.to_string()),
    }
    for (index, by_value) in by_value.into_iter().enumerate() {
        if let Some((ty, align)) = by_value {
            entry.pass_by_value(index, ty, align);
        }
    }

    let build = Builder::new(entry);
    build.at_end(entry.append_block());
    let dynamic_memory = module.add_variable(bytes(0), space::LOCAL, "cruller_local").set_align(LOCAL_ALIGN);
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
    let arguments: Vec<_> = arguments.collect();
    // The body copies a struct before it changes it.
    (0..arguments.len()).for_each(|index| kernel.remove_parameter_attribute(index, "byval"));
    let turns: Vec<_> = (0..grid.items).map(|turn| Lowering::new(entry, plan, turn)).collect();
    let ends = match margins {
        Some(margins) => {
            let tests: Vec<_> =
                turns.iter().flat_map(|turn| turn.are_inside(entry.entry(), margins)).collect();
            part_warps(&build, &tests).into()
        }
        None => vec![build.block()],
    };
    ends.iter().for_each(|&block| build.at_end(block).ret());
    let ends: Vec<_> = ends.into_iter().map(Block::terminator).collect();
    for turn in &turns[..if plan.is_interleaved { 1 } else { turns.len() }] {
        ends.iter().for_each(|&end| _ = build.before(end).call(kernel, &arguments));
        entry.inline_calls()?;
        turn.lower_hooks(entry);
    }
    kernel.erase();
    Ok(entry)
}

/// A block for the warps in which every thread passes `tests`, where LLVM knows that, and one for the others.
fn part_warps<'c>(build: &Builder<'c>, tests: &[Value<'c>]) -> [Block<'c>; 2] {
    let passes = tests.iter().fold(build.bool(true), |all, &test| build.and(all, test));
    let warp = build.intrinsic("nvvm.activemask", build.int_type(32), &[]);
    let [passed, failed] = [(); 2].map(|()| build.function().append_block());
    build.branch(build.intrinsic("nvvm.vote.all.sync", passes.ty(), &[warp, passes]), passed, failed);
    build.at_end(passed);
    tests.iter().for_each(|&test| _ = build.intrinsic("assume", build.void_type(), &[test]));
    [passed, failed]
}
