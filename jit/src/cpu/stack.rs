//! Tells the loader how much stack the variables of real calls take. It can bound the rest of a frame by itself.

use cruller_abi::cpu::CALL_STACK_SYMBOL;
use inkwell::module::Module;
use rustc_hash::FxHashMap;

use crate::ir::{Builder, Function, ModuleExt, Op, space};
use crate::kernel::callees;

/// Exports the bytes of the deepest chain of calls as a symbol. No pass may add a private variable after this.
pub fn declare_call_stack(module: &Module<'_>) {
    let callees = callees(module);
    let mut known = FxHashMap::default();
    if let Some(bytes) = callees.iter().map(|&callee| deepest_chain(callee, &mut known)).max() {
        let bytes = Builder::new(callees[0]).i64(bytes as i64);
        let symbol = module.add_variable(bytes.ty(), space::PRIVATE, CALL_STACK_SYMBOL);
        symbol.define_constant(bytes);
        symbol.set_exported(true);
    }
}

fn deepest_chain<'c>(function: Function<'c>, known: &mut FxHashMap<Function<'c>, u64>) -> u64 {
    if let Some(&bytes) = known.get(&function) {
        return bytes;
    }
    let variables = function.instructions().filter(|instruction| instruction.op() == Op::Alloca);
    // Both the variable and the frame may have to be aligned.
    let own: u64 = variables.map(|each| function.layout().size(each.held_type()) + 2 * each.align()).sum();
    let calls = function.instructions().filter_map(|call| call.defined_callee());
    let bytes = own + calls.map(|callee| deepest_chain(callee, known)).max().unwrap_or(0);
    known.insert(function, bytes);
    bytes
}
