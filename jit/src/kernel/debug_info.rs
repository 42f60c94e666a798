//! Carries what Clang says under `-g` into a kernel's untouched module.
//!
//! Code that is meant to be fast keeps only its lines, and goes through the same passes as any other. Code that is
//! *stepped* keeps each variable in memory and each line apart, and is never optimised. Both write the same bytes, since
//! [`semantics`](super::semantics) gives each operation one answer wherever its operands are kept.

use std::ffi::CStr;

use cruller_abi::{Implicit, KernelInfo, UniformPart};
use inkwell::module::Module;

use super::generic::ADDRESS_BITS;
use super::{Hook, Query, crosses_lanes, root_function};
use crate::ir::{Builder, Function, ModuleExt, Op, Value, keep_only_lines, space};

/// Marks the kernel of an untouched module that is stepped.
const STEPPED: &str = "cruller.stepped";

/// The variable that every function shows, and its members.
const WORK_ITEM: &CStr = c"work_item";
const IDS: [(&CStr, Query); 3] =
    [(c"global_id", Query::GlobalId), (c"local_id", Query::LocalId), (c"group_id", Query::GroupId)];

/// The intrinsics whose result depends on whether an operand is known to be a constant.
const SEE_CONSTANTS: [&str; 5] = ["is.constant", "minnum", "maxnum", "minimumnum", "maximumnum"];

/// Where an untouched module keeps the variables of its source.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum VariableStorage {
    /// Wherever is fastest. A debugger does not see them.
    #[default]
    Hidden,
    /// In memory, where a debugger may change them too.
    InMemory,
    /// In registers as usual, with copies in memory. This is for the kernels whose results depend on what is folded.
    Copied,
}

/// Comes before any pass that moves a variable.
pub fn prepare(module: &Module<'_>, kernel: &str, is_stepped: bool) -> VariableStorage {
    let mut functions = module.definitions();
    functions.retain(|function| function.subprogram().is_some());
    let Some(wrapper) = module.function(kernel).filter(|kernel| functions.contains(kernel)) else {
        return VariableStorage::Hidden;
    };
    // Clang's kernel only calls the function that has its statements. The loops over work-items take its place.
    functions.retain(|&function| function != wrapper);
    wrapper.describe_as_wrapper(&format!("work-items of {kernel}"));
    functions.iter().for_each(|function| function.drop_linkage_name());
    // A sub-group's functions have no scalar form.
    if !is_stepped || crosses_lanes(module) {
        keep_only_lines(module);
        return VariableStorage::Hidden;
    }

    let sees_constants = |call: Value<'_>| call.intrinsic().is_some_and(|name| SEE_CONSTANTS.contains(&name));
    // LLVM keeps the denormal of `x * 1`, and the hardware does not.
    let depends_on_folding = wrapper.flushes_denormals()
        || functions.iter().flat_map(|function| function.instructions()).any(sees_constants);
    for function in functions {
        function.pin_lines();
        function.pin_variables(depends_on_folding);
    }
    wrapper.pin_constants();
    if depends_on_folding { VariableStorage::Copied } else { VariableStorage::InMemory }
}

/// Comes after the last pass that moves a variable, in a module whose variables are not hidden.
pub fn finish(module: &Module<'_>, info: &KernelInfo) {
    for function in module.definitions().into_iter().filter(|function| function.subprogram().is_some()) {
        function.give_argument_copies_to_callers();
        function.mask_pointers(space::GENERIC, ADDRESS_BITS);
    }
    let kernel = root_function(module);
    let buffer = implicit_parameter(kernel, info, |arg| matches!(arg, Implicit::Variables { .. }));
    kernel.describe_globals(buffer);
    show_work_item(kernel, info);
    kernel.add_text_attribute(STEPPED, "");
}

pub fn is_stepped(kernel: Function<'_>) -> bool {
    kernel.has_text_attribute(STEPPED)
}

fn implicit_parameter<'c>(
    kernel: Function<'c>,
    info: &KernelInfo,
    is_wanted: impl Fn(&Implicit) -> bool,
) -> Option<Value<'c>> {
    let first = info.args.len() - info.implicit_args.len();
    Some(kernel.parameter(first + info.implicit_args.iter().position(is_wanted)?))
}

fn show_work_item(kernel: Function<'_>, info: &KernelInfo) {
    let build = Builder::new(kernel);
    let word = build.int_type(64);
    let ids = build.variable(word.array(3 * IDS.len() as u64));
    build.before(kernel.after_variables());
    let queries = IDS.iter().flat_map(|&(_, query)| (0..3).map(move |axis| (query, axis)));
    for (index, (query, axis)) in (0..).zip(queries) {
        let mut id = Hook::Range(query, axis).call(&build);
        // The hook counts the groups of one part of the launch.
        let place = implicit_parameter(kernel, info, |arg| *arg == Implicit::Place(axis));
        if let (Query::GroupId, Some(place)) = (query, place) {
            id = build
                .add(id, build.binary(Op::LShr, place, build.i64(UniformPart::GROUPS_BEFORE_SHIFT.into())));
        }
        build.store(id, build.index(word, ids, build.i64(index)));
    }
    kernel.declare_everywhere(ids, WORK_ITEM, &IDS.map(|(name, _)| name));
}
