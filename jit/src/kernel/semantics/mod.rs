//! Settles what a kernel means, once and before anything can fold, so that a promotion changes no byte.
//!
//! LLVM IR leaves many results open, and each tier, each pass and each instruction set may choose another. These
//! passes leave only operations that have one answer. LLVM's `freeze` instruction would not do, since it
//! picks some value anew in each compile.

mod arithmetic;
mod denormals;
mod halves;
mod nan;
mod private;
mod undefined;

use cruller_abi::DeviceKind;
use inkwell::module::Module;

pub use self::denormals::{fence_flushed_operands, flush_arguments, flushed};
pub use self::nan::{
    canonicalise_nans, changes_sign, fence_square_roots, restore_nan_tests, sink_nan_tests, trust_builtin,
};
pub use self::private::{clear_private_memory, prove_private_alignment};
use super::{Meaning, expand_to_compare_exchange};
use crate::ir::{AtomicOp, Function, ModuleExt, Op, Value};

/// Defines every operation of every function. It comes before inlining, since the inliner folds constants.
pub fn define_semantics(module: &Module<'_>, Meaning { semantics, device, .. }: Meaning, is_lockstep: bool) {
    module.variables().into_iter().for_each(undefined::define_initializer);
    for function in module.definitions() {
        // Each copy of a function would otherwise bring its own variables.
        function.promote_zeroed_variables();
        // A sum differs between processors only in its NaN, but a minimum or maximum may be another number.
        let is_extremum = |op| device == DeviceKind::Cpu && matches!(op, AtomicOp::FMin | AtomicOp::FMax);
        expand_float_atomics(function, |op| is_lockstep || is_extremum(op));
        undefined::define_values(function);
        halves::widen_multiply_adds(function);
        arithmetic::define_operations(function, semantics);
        nan::fence_results(function);
    }
}

/// The arithmetic within an atomic is the processor's own, with its own NaNs and its own minimum of two zeros.
fn expand_float_atomics(function: Function<'_>, is_chosen: impl Fn(AtomicOp) -> bool) {
    let is_of_floats = |update: &Value<'_>| update.op() == Op::AtomicRmw && update.ty().is_float();
    let updates: Vec<_> = function.instructions().filter(is_of_floats).collect();
    updates.into_iter().filter(|update| is_chosen(update.atomic_op())).for_each(expand_to_compare_exchange);
}

/// Whether `builtin` is one of the words of `names`, or the `native_` or `half_` form of one.
fn is_among(builtin: Function<'_>, names: &str) -> bool {
    let name = builtin.source_name();
    let precise = name.trim_start_matches("native_").trim_start_matches("half_");
    names.split(' ').any(|each| each == precise)
}
