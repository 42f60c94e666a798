//! Puts the calls of `printf` back into bitcode that release 0.1.0 stored with them lowered.
//!
//! That release ran no pass after the lowering, so each call still has this shape:
//!
//! ```text
//! before:   buffer = printf_buffer(); ...; branch to reserve or after
//! reserve:  ...; branch to write or after
//! write:    store the call's index; store each argument; jump to after
//! after:    status = phi
//! ```

use cruller_abi::printf::{Slot, Table};
use inkwell::module::Module;
use rustc_hash::FxHashSet;

use crate::ir::{Builder, Function, ModuleExt, Op, TypeKind, Value, space};
use crate::kernel::Hook;

/// `table` is the one that the binary stored. Bitcode that was never lowered stays as it is.
pub fn restore(module: &Module<'_>, table: &Table) -> Result<(), String> {
    let is_hook = |function: &Function<'_>| Hook::declared_as(*function) == Some(Hook::PrintfBuffer);
    // Without a table no kernel prints, and the lowered calls are never reached.
    let hook = module.functions().into_iter().find(is_hook).filter(|_| !table.calls.is_empty());
    let Some(hook) = hook else { return Ok(()) };
    let literals: Vec<_> = module.variables().into_iter().filter(|&variable| is_literal(variable)).collect();
    let mut callers = FxHashSet::default();
    for buffer in hook.as_value().users() {
        callers.insert(buffer.block().function());
        let restored =
            module.function("printf").and_then(|printf| restore_call(buffer, printf, table, &literals));
        restored.ok_or("its calls of printf do not match its table of formats")?;
    }
    callers.into_iter().for_each(Function::remove_unreachable_blocks);
    Ok(())
}

/// The variables that release 0.1.0 numbered, in the module's order.
fn is_literal(variable: Value<'_>) -> bool {
    let ty = variable.held_type();
    matches!(ty.kind(), TypeKind::Array(_))
        && ty.element().kind() == TypeKind::Integer(8)
        && variable.initializer().is_some()
        && variable.ty().address_space() == Some(space::CONSTANT)
}

fn restore_call<'c>(
    buffer: Value<'c>,
    printf: Function<'c>,
    table: &Table,
    literals: &[Value<'c>],
) -> Option<()> {
    let before = buffer.block();
    let reserve = before.successors().next()?;
    let after = before.successors().nth(1)?;
    let write = reserve.successors().next()?;
    let status = after.phis().next()?;
    let mut stored =
        write.instructions().filter(|store| store.op() == Op::Store).map(|store| store.operand(0));
    let call = table.calls.get(usize::try_from(stored.next()?.as_int()? - 1).ok()?)?;
    let arguments = call.slots.iter().map(|&slot| match slot {
        Slot::Literal => pointer_behind(stored.next()?, literals),
        _ => stored.next(),
    });
    let arguments: Vec<_> = arguments.collect::<Option<_>>()?;

    let build = Builder::new(before.function());
    status.replace_with(build.before(buffer).call(printf, &arguments));
    let lowered: Vec<_> = std::iter::successors(Some(buffer), |instruction| instruction.next()).collect();
    for instruction in lowered.into_iter().rev() {
        if instruction.is_used() {
            instruction.replace_uses(instruction.ty().poison());
        }
        instruction.erase();
    }
    build.at_end(before).jump(after);
    Some(())
}

/// A string was stored as a literal's index, or as selects among the indices that end in the pointer's address.
fn pointer_behind<'c>(mut id: Value<'c>, literals: &[Value<'c>]) -> Option<Value<'c>> {
    while id.op() == Op::Select {
        id = id.operand(2);
    }
    match id.as_int() {
        Some(index) => literals.get(usize::try_from(index).ok()?).copied(),
        None => (id.operation() == Op::PtrToInt).then(|| id.operand(0)),
    }
}
