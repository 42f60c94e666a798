//! Each kind of misuse is a panic, where LLVM would read or write memory that is not the value's.

use super::{Builder, LlvmSession, ModuleExt, Op, Value};

/// Runs `misuse` at the end of a function that has added its two `i32` parameters, and squared that sum.
fn after_a_sum(misuse: impl for<'c> FnOnce(&Builder<'c>, Value<'c>)) {
    let session = LlvmSession::new();
    let context = session.context();
    let module = session.context().create_module("");
    module.add_function("f", context.void_type().fn_type(&[context.i32_type().into(); 2], false), None);
    let function = module.function("f").unwrap();
    let build = Builder::new(function);
    let sum = build.at_end(function.append_block()).add(function.parameter(0), function.parameter(1));
    build.mul(sum, sum);
    misuse(&build, sum);
}

#[test]
#[should_panic = "index < self.operand_count()"]
fn an_operand_past_the_last() {
    after_a_sum(|_, sum| _ = sum.operand(2));
}

#[test]
#[should_panic = "index < self.parameter_count()"]
fn a_parameter_past_the_last() {
    after_a_sum(|build, _| _ = build.function().parameter(2));
}

#[test]
#[should_panic = "([ICmp], %3 = add i32 %0, %1)"]
fn the_accessor_of_another_instruction() {
    after_a_sum(|_, sum| _ = sum.int_test());
}

#[test]
#[should_panic = "self.is_instruction()"]
fn the_block_of_a_constant() {
    after_a_sum(|build, _| _ = build.i32(1).block());
}

#[test]
#[should_panic = "does not hold for i32"]
fn the_element_of_a_scalar() {
    after_a_sum(|_, sum| _ = sum.ty().element());
}

#[test]
#[should_panic = "ty == right.ty()"]
fn operands_of_two_types() {
    after_a_sum(|build, sum| _ = build.sub(sum, build.i64(1)));
}

#[test]
#[should_panic = "is_valid_cast"]
fn a_truncation_that_widens() {
    after_a_sum(|build, sum| _ = build.cast(Op::Trunc, sum, build.int_type(64)));
}

#[test]
#[should_panic = "!self.is_used()"]
fn erasing_an_instruction_that_is_used() {
    after_a_sum(|_, sum| sum.erase());
}

#[test]
#[should_panic = "has_live_use"]
fn erasing_a_function_that_is_called() {
    after_a_sum(|build, _| {
        let callee = build.function().sibling("g", build.void_type().function(&[]));
        build.call(callee, &[]);
        callee.erase();
    });
}
