//! Pulls one kernel out of its program, and links the builtins that it calls.
//!
//! No pass runs before the link: `barrier` must be `convergent` by the time anything could copy or move it.

use cruller_abi::{DeviceKind, Implicit, KernelInfo};
use inkwell::module::Module;

use super::semantics::{flush_arguments, trust_builtin};
use super::{Hook, Meaning};
use crate::ir::{Function, Linker, LlvmSession, ModuleExt, Op, Value};

const FAST_MATH_FLAG: &str = "__ocl_math_fastpath_flag";
const FLUSH_FLAG: &str = "__ocl_flush_flag";
const SPECIAL_FUNCTION_FLAG: &str = "__ocl_special_function_flag";
const TEXTURE_FLAG: &str = "__ocl_texture_flag";
const PARTS_FLAG: &str = "__ocl_parts_flag";
const IN_ORDER_FLAG: &str = "__ocl_in_order_flag";
const SUB_GROUP_SIZE: &str = "__ocl_sub_group_size";

/// Fills an empty module with the kernel, all that it calls, and the builtins' flags.
pub fn with_builtins<'c>(
    session: &'c LlvmSession,
    module: &Module<'c>,
    program: &[u8],
    info: &KernelInfo,
    meaning: Meaning,
) -> Result<(), String> {
    let (context, kernel) = (session.context(), &info.name);
    module.add_function(kernel, context.void_type().fn_type(&[], false), None);
    let linker = Linker::new(session, module);
    linker.add_needed(program)?;
    // Builtins call no other builtin, so one round is enough. One module often defines several of them.
    let declared = module.functions().into_iter().filter(|function| function.is_declaration());
    let names: Vec<_> = declared.map(|function| function.name().into_owned()).collect();
    for name in &names {
        if module.function(name).is_some_and(Function::is_declaration)
            && let Some(bitcode) = cruller_stdlib::bitcode_for(name)
        {
            linker.add_needed(bitcode)?;
        }
    }
    drop(linker);
    // x86 and Arm disagree on which results are small enough to flush.
    if info.lockstep.is_some()
        && let Some(kernel) = module.function(kernel)
    {
        kernel.keep_denormals();
    }
    let flushes = module.function(kernel).is_some_and(Function::flushes_denormals);
    for builtin in
        names.iter().filter_map(|name| module.function(name)).filter(|builtin| !builtin.is_declaration())
    {
        trust_builtin(builtin);
        if flushes {
            flush_arguments(builtin);
        }
    }
    set_flags(module, info, meaning, flushes);
    if !meaning.semantics.has_texture_unit {
        remove_texture_hooks(module);
    }
    Ok(())
}

/// Makes constants of the variables by which the builtins choose their code.
fn set_flags(module: &Module<'_>, info: &KernelInfo, meaning: Meaning, flushes: bool) {
    let Meaning { fast_math, semantics, device } = meaning;
    for flag in module.variables() {
        let value = match &*flag.name() {
            FAST_MATH_FLAG => flag.held_type().int(fast_math.into()),
            FLUSH_FLAG => flag.held_type().int(flushes.into()),
            SPECIAL_FUNCTION_FLAG => flag.held_type().int(semantics.has_special_functions.into()),
            TEXTURE_FLAG => flag.held_type().int(semantics.has_texture_unit.into()),
            IN_ORDER_FLAG => flag.held_type().int((device == DeviceKind::Cpu).into()),
            SUB_GROUP_SIZE => flag.held_type().int(info.sub_group_size(device).into()),
            PARTS_FLAG => flag.held_type().int(info.implicit_args.contains(&Implicit::Place(0)).into()),
            _ => continue,
        };
        flag.define_constant(value);
        // The inliner prunes branches on constants as it copies, but does not look through loads.
        flag.users()
            .into_iter()
            .filter(|user| user.op() == Op::Load)
            .for_each(|load| load.replace_with(value));
    }
}

/// Without a texture unit these calls are never reached. But a builtin that stays a real call would have its callers make
/// them for it.
fn remove_texture_hooks(module: &Module<'_>) {
    let asks_for_texture = |call: &Value<'_>| Hook::of(*call) == Some(Hook::ImageTexture);
    let calls: Vec<_> = module.instructions().filter(asks_for_texture).collect();
    for call in calls {
        call.replace_with(call.ty().zero());
    }
}
