//! Runs a kernel in the processor's mode that flushes denormals, and restores the caller's.
//!
//! LLVM does not know that arithmetic depends on the mode, and would move it past the switch. So the switch is in a
//! function of its own, which calls the kernel.

use cruller_abi::cpu::Architecture;

use crate::ir::{Builder, FloatTest, Function, Op, Value};

/// Flush-to-zero and denormals-are-zero, in x86's MXCSR.
const MXCSR_FLUSHING: i64 = 0x8040;
/// The one bit for both, in Arm's FPCR.
const FPCR_FLUSHING: i64 = 1 << 24;
/// A sum with a term this large is zero, or far from the denormals.
const LARGE_TERM: f64 = 1e-30;

/// Wraps `entry` in a function that switches the mode, and that takes its name. Nothing may inline after this.
pub fn wrap(entry: Function<'_>, architecture: Architecture) {
    let name = entry.name().into_owned();
    entry.as_value().clear_name();
    entry.as_value().set_exported(false);
    let outer = entry.sibling(&name, entry.as_value().held_type());
    outer.add_attribute("nounwind");

    let build = Builder::new(outer);
    build.at_end(outer.append_block());
    let control = |name, operand| build.intrinsic(name, build.void_type(), &[operand]);
    let (switch, old_mode, flushing_mode) = match architecture {
        Architecture::X86_64 => {
            // These instructions take the register's value through memory.
            let old_mode = build.variable(build.int_type(32));
            let flushing_mode = build.variable(build.int_type(32));
            control("x86.sse.stmxcsr", old_mode);
            build.store(build.or(build.read(old_mode), build.i32(MXCSR_FLUSHING)), flushing_mode);
            ("x86.sse.ldmxcsr", old_mode, flushing_mode)
        }
        Architecture::Aarch64 => {
            let old_mode = build.intrinsic("aarch64.get.fpcr", build.int_type(64), &[]);
            ("aarch64.set.fpcr", old_mode, build.or(old_mode, build.i64(FPCR_FLUSHING)))
        }
    };
    control(switch, flushing_mode);
    build.call(entry, &outer.parameters());
    control(switch, old_mode);
    build.ret();
}

/// Gives Arm the results of x86 at the edge of the denormals. The optimiser must not run after this.
///
/// x86 rounds a result and then flushes it, and Arm flushes first. So one that rounds up to the least normal number is
/// that number on x86, and zero on Arm. Twice the result is clear of the edge, and tells whether that has happened.
///
/// Only a product or a narrowing can round so. A sum is exact down there, and no quotient is that close below a power of 2.
pub fn round_before_flushing(function: Function<'_>) {
    let build = Builder::new(function);
    let results: Vec<_> = function.instructions().filter(|&each| may_round_up_to_normal(each)).collect();
    for result in results {
        let build = build.after(result);
        let ty = result.ty();
        let uses = result.uses_where(|_, _| true);
        let doubled = |index| build.binary(Op::FAdd, result.operand(index), result.operand(index));
        let twice = match result.op() {
            Op::FMul => build.binary(Op::FMul, result.operand(0), doubled(1)),
            Op::FpTrunc => build.cast(Op::FpTrunc, doubled(0), ty),
            _ => build.intrinsic("fma", ty, &[result.operand(0), doubled(1), doubled(2)]),
        };
        let rounded = build.binary(Op::FMul, twice, ty.float(0.5));
        let least = ty.float(if ty.bits() == 32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE });
        let is_least = build.compare_floats(FloatTest::OEQ, build.intrinsic("fabs", ty, &[rounded]), least);
        let mended = build.select(is_least, rounded, result);
        for (user, index) in uses {
            user.set_operand(index, mended);
        }
    }
}

fn may_round_up_to_normal(result: Value<'_>) -> bool {
    let is_at_least = |index, least: f64| result.operand(index).all_floats(|each| each.abs() >= least);
    // No processor flushes halves.
    let is_flushed = result.ty().scalar().is_float() && result.ty().bits() >= 32;
    is_flushed
        && match result.op() {
            Op::FMul => !is_at_least(0, 1.0) && !is_at_least(1, 1.0),
            Op::FpTrunc => true,
            _ => result.intrinsic() == Some("fma") && !is_at_least(2, LARGE_TERM),
        }
}
