//! Labels a program with the lines, names and conditions that a checked kernel reports.
//!
//! Labels are metadata, so they pass through links and program binaries, and change nothing where no check reads them.

use cruller_abi::KernelInfo;
use cruller_abi::checks::Texts;
use inkwell::module::Module;

use crate::frontend::ON_FAILED_ASSERTION;
use crate::ir::{Builder, Function, ModuleExt, Op, Value};
use crate::kernel::checks::label::{self, ASSERTION, LINE, NAME};
use crate::kernel::checks::pointers_in;

/// Takes the labels from the module's debug information.
pub fn attach(module: &Module<'_>) {
    for function in module.definitions() {
        let instructions: Vec<_> = function.instructions().collect();
        let variables: Vec<_> = instructions.iter().flat_map(|each| each.declared_variables()).collect();
        variables.into_iter().for_each(|(address, name)| name_variable(function, address, &name));
        for instruction in instructions {
            let line = instruction.source_line();
            store_first_pointers(instruction);
            let instruction = mark_if_assertion(instruction);
            let may_fail = instruction.op() == Op::Call || !instruction.address_operands().is_empty();
            if let Some((file, line)) = line.filter(|_| may_fail) {
                instruction.set_label(LINE, &file, line.into());
            }
        }
    }
}

fn name_variable<'c>(function: Function<'c>, address: Value<'c>, name: &str) {
    if address.op() == Op::Alloca {
        address.set_label(NAME, name, 0);
    } else if address.is_parameter() {
        // A struct that is passed by value has no instruction of its own.
        let build = Builder::new(function);
        address.pass_through(|address| {
            label::alias(build.before(function.after_variables()), address, name, None)
        });
    }
}

/// Replaces the call that reports a false assertion with a mark. A mark calls no function of this release's, so any later
/// release can build the bitcode.
fn mark_if_assertion(call: Value<'_>) -> Value<'_> {
    if call.callee().is_none_or(|callee| callee.name() != ON_FAILED_ASSERTION) {
        return call;
    }
    let literal = call.operands().next().filter(|text| text.is_global_variable());
    let text = literal.and_then(|literal| literal.initializer()?.as_bytes()).unwrap_or_default();
    let condition = String::from_utf8_lossy(text.strip_suffix(b"\0").unwrap_or(text));
    let mark =
        label::mark(Builder::new(call.block().function()).before(call)).set_label(ASSERTION, &condition, 0);
    call.erase();
    mark
}

/// Clang copies a variable's first value from a constant, and the pointers in that would lose their bounds. So each is
/// stored again by itself.
fn store_first_pointers(copy: Value<'_>) {
    let source = (copy.intrinsic() == Some("memcpy")).then(|| copy.operand(1));
    let constant = source.filter(|source| source.is_read_only() && source.name().starts_with("__const."));
    if let Some(first_value) = constant.and_then(Value::initializer) {
        let build = Builder::new(copy.block().function());
        build.after(copy);
        for (offset, pointer) in pointers_in(first_value, build.function()) {
            build.store(pointer, build.offset_by(copy.operand(0), offset as i64)).set_align(1);
        }
    }
}

/// Removes the marks and aliases of a binary that was built with checks, and is run without. Says whether there were any.
pub fn remove(module: &Module<'_>) -> bool {
    let holders = module.functions().into_iter().filter(|function| label::is_holder(*function));
    let calls: Vec<_> = holders.flat_map(|holder| holder.as_value().users()).collect();
    calls.iter().copied().for_each(label::remove);
    !calls.is_empty()
}

/// All that the reports of the program's kernels may name.
pub fn texts(module: &Module<'_>, kernels: &[KernelInfo]) -> Texts {
    let arguments = kernels
        .iter()
        .flat_map(|kernel| (0..kernel.args.len()).map(|at| label::name_of_argument(kernel, at)));
    let labels = module.instructions().flat_map(|each| [LINE, NAME, ASSERTION].map(|kind| each.label(kind)));
    let variables = module.variables().into_iter().map(label::name_of_global);
    labels.flatten().map(|(text, _)| text).chain(variables).chain(arguments).collect()
}
