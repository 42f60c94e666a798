//! The labels that a build leaves for the checks, and the line that each instruction of a kernel is blamed on.

use cruller_abi::KernelInfo;
use cruller_abi::checks::{FaultRecord, Texts};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Builder, Function, Op, Value};
use crate::kernel::is_barrier;

/// On an access, a call or a mark: its file and its line.
pub const LINE: &str = "cruller.line";
/// On an alloca: its variable's name. On an [`alias`]: the same, and maybe its bytes.
pub const NAME: &str = "cruller.name";
/// On a mark that is reached when an assertion fails: its condition.
pub const ASSERTION: &str = "cruller.assertion";

/// The intrinsics that hold labels.
const MARK: &str = "sideeffect";
const ALIAS: &str = "launder.invariant.group";

/// An instruction that does nothing but hold labels, and that stays where it is.
pub fn mark<'c>(build: &Builder<'c>) -> Value<'c> {
    build.intrinsic(MARK, build.void_type(), &[])
}

/// The same pointer under another name, and if `bytes` are given, as the start of a variable of that size. The inliner
/// would fold any plainer copy, and the label with it.
pub fn alias<'c>(build: &Builder<'c>, pointer: Value<'c>, name: &str, bytes: Option<u64>) -> Value<'c> {
    build.intrinsic(ALIAS, pointer.ty(), &[pointer]).set_label(NAME, name, bytes.unwrap_or(0))
}

/// Whether `function` is the intrinsic behind a mark or an alias.
pub fn is_holder(function: Function<'_>) -> bool {
    matches!(function.intrinsic(), Some(MARK | ALIAS))
}

/// Takes out a mark or an alias. Labels on other instructions can stay, as they hinder no pass.
pub fn remove(holder: Value<'_>) {
    if holder.intrinsic() == Some(ALIAS) { holder.replace_with(holder.operand(0)) } else { holder.erase() }
}

/// Clang calls a function's variable `function.variable`, and a string literal `.str`. Either may have a number after it.
pub fn name_of_global(variable: Value<'_>) -> String {
    let symbol = variable.name();
    let name = symbol.rsplit('.').find(|piece| piece.parse::<u32>().is_err()).unwrap_or_default();
    (if symbol.starts_with(".str") { "string literal" } else { name }).into()
}

/// A SPIR-V module need not name its arguments.
pub fn name_of_argument(kernel: &KernelInfo, index: usize) -> String {
    let name = &kernel.args[index].name;
    if name.is_empty() { format!("argument {index}") } else { name.clone() }
}

/// Builtins have no lines, and nor has the copy that inlining makes of a struct. So the line of each call that may lead
/// to a failure goes on a mark before it.
pub fn mark_calls(function: Function<'_>) {
    let build = Builder::new(function);
    for call in function.instructions() {
        let Some(callee) = call.callee().filter(|callee| callee.intrinsic().is_none()) else { continue };
        let may_fail = call.arguments().iter().any(|each| each.ty().is_pointer()) || is_barrier(callee);
        if let Some((file, line)) = call.label(LINE).filter(|_| may_fail) {
            mark(build.before(call)).set_label(LINE, &file, line);
        }
    }
}

/// The location of each access and call, as a [`FaultRecord`] has it: that of its own label, or else of the last mark before
/// it. A function starts at the location `of_caller`.
pub fn locations<'c>(
    function: Function<'c>,
    texts: &Texts,
    of_caller: Value<'c>,
) -> FxHashMap<Value<'c>, Value<'c>> {
    let labelled = |instruction: Value<'c>| {
        let (file, line) = instruction.label(LINE)?;
        Some(of_caller.ty().int(FaultRecord::location(texts.number_of(&file)?, line as u32) as i64))
    };
    let mut locations = FxHashMap::default();
    let mut seen = FxHashSet::default();
    // Every way into an inlined builtin passes its mark, so it does not matter which way is taken first.
    let mut pending = vec![(function.entry(), of_caller)];
    while let Some((block, mut marked)) = pending.pop() {
        for instruction in block.instructions() {
            if instruction.op() == Op::Call || !instruction.address_operands().is_empty() {
                let location = labelled(instruction).unwrap_or(marked);
                locations.insert(instruction, location);
                if instruction.intrinsic() == Some(MARK) {
                    marked = location;
                }
            }
        }
        pending.extend(block.successors().filter(|&to| seen.insert(to)).map(|to| (to, marked)));
    }
    locations
}
