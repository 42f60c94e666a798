//! Returns structs through memory, where one LLVM value would serve them badly.
//!
//! For our triple, Clang returns any struct or union as one value. A union has the type of one of its members,
//! and a value has no padding, so the other members lose what lies in that member's gaps. Linking merges the types of
//! unions with those of structs, so every result that has gaps goes through memory. So does a large one, which LLVM
//! would take apart element by element, in quadratic time.

use inkwell::module::Module;

use crate::ir::{Builder, DataLayout, Function, ModuleExt, Type, TypeKind, Value};

const MAX_BYTES_IN_A_VALUE: u64 = 128;

/// The program must be whole, as its functions change their signatures.
pub fn return_through_memory(module: &Module<'_>) {
    for function in module.functions() {
        let result = function.result_type();
        let layout = function.layout();
        if result.kind() == TypeKind::Struct
            && !function.is_declaration()
            && (layout.size(result) > MAX_BYTES_IN_A_VALUE || has_gaps(result, layout))
            && function.as_value().users().into_iter().all(|user| is_plain_call(user, function))
        {
            function.return_through_memory();
        }
    }
}

/// SPIR-V returns every struct through a first parameter. So a call from a module to a source, or the other way round,
/// does not fit its callee until it has been adapted.
pub fn adapt_calls_between_languages(module: &Module<'_>) {
    let calls = module.instructions().filter_map(|call| Some((call, call.defined_callee()?)));
    for (call, callee) in calls.filter(|&(call, callee)| !callee.accepts(call)).collect::<Vec<_>>() {
        let build = Builder::new(call.block().function());
        let arguments = call.arguments();
        build.before(call);
        match (call.ty().kind(), callee.result_type().kind(), &arguments[..]) {
            (TypeKind::Struct, TypeKind::Void, _) => {
                let result = build.variable(call.ty());
                let arguments = [&[result], &arguments[..]].concat();
                if callee.takes(&arguments) {
                    build.call(callee, &arguments);
                    call.replace_with(build.read(result));
                }
            }
            (TypeKind::Void, TypeKind::Struct, [result, rest @ ..])
                if result.ty().is_pointer() && callee.takes(rest) =>
            {
                build.store(build.call(callee, rest), *result);
                call.erase();
            }
            _ => {}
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

fn has_gaps<'c>(ty: Type<'c>, layout: DataLayout<'c>) -> bool {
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
