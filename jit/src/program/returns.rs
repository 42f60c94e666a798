//! Returns structs through memory, where one LLVM value would serve them badly.
//!
//! For our triple, Clang returns any struct or union as one value. A union has the type of one of its members,
//! and a value has no padding, so the other members lose what lies in that one's gaps. Linking merges the types of
//! unions with those of structs, so every result that has gaps goes through memory. So does a large one, which LLVM
//! would take apart element by element, in quadratic time.

use inkwell::module::Module;

use crate::ir::{Function, Layout, ModuleExt, Type, TypeKind, Value};

const MAX_BYTES_IN_A_VALUE: u64 = 128;

/// The program must be whole, as its functions change their signatures.
pub fn return_through_memory(module: &Module<'_>) {
    for function in module.functions() {
        let (result, layout) = (function.result_type(), function.layout());
        if result.kind() == TypeKind::Struct
            && !function.is_declaration()
            && (layout.size(result) > MAX_BYTES_IN_A_VALUE || has_gaps(result, layout))
            && function.as_value().users().into_iter().all(|user| is_plain_call(user, function))
        {
            function.return_through_memory();
        }
    }
}

/// Code that no kernel reaches is not checked, and may use a function in other ways.
fn is_plain_call<'c>(user: Value<'c>, function: Function<'c>) -> bool {
    user.callee() == Some(function)
        && function.accepts(user)
        && user.arguments().len() == function.parameters().len()
        && !user.arguments().contains(&function.as_value())
}

fn has_gaps<'c>(ty: Type<'c>, layout: Layout<'c>) -> bool {
    match ty.kind() {
        TypeKind::Struct => {
            let members = ty.members();
            members.iter().map(|&member| layout.size(member)).sum::<u64>() < layout.size(ty)
                || members.into_iter().any(|member| has_gaps(member, layout))
        }
        TypeKind::Array(_) => has_gaps(ty.element(), layout),
        TypeKind::Vector(lanes) => u64::from(lanes) * layout.size(ty.element()) < layout.size(ty),
        _ => false,
    }
}
