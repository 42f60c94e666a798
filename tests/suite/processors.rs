//! What x86-64 and AArch64 would each do in their own way. `make test-aarch64` runs these on the other one.

use std::ffi::c_int;

use cruller::settings::TierPolicy;
use cruller_abi::cpu::{Architecture, System};

use crate::support::{Case, open, settings};

/// Runs `statements` for each `word` of a buffer, at both tiers. The compiler cannot tell what an `UNSEEN` number is.
fn assert_gives(expected: u32, options: &str, statements: &str) {
    let source = format!(
        "// options: -cl-std=CL3.0 {options}\n// global: 64\n// args: out:i32:64
        #pragma OPENCL EXTENSION cl_khr_fp16 : enable
        #define UNSEEN(number) as_float(as_uint(number) + zero)
        #define UNSEEN_DOUBLE(number) as_double(as_ulong(number) + zero)
        kernel void k(global uint *out) {{
            global uint *word = out + get_global_id(0);
            uint zero = *word == 0x12345678;
            {statements}
        }}"
    );
    for tier in [TierPolicy::One, TierPolicy::Two] {
        let out = Case::parse("k", &source).run(&open(settings(tier)));
        assert_eq!(out, [expected; 64], "{statements} at {tier:?}");
    }
}

/// x86 rounds before it flushes and Arm after, so the compiler has to bring them together.
#[test]
fn every_cpu_keeps_a_result_that_rounds_up_to_the_least_normal_number() {
    const LEAST: u32 = f32::MIN_POSITIVE.to_bits();
    const LEAST_DOUBLE_S_HIGH_WORD: u32 = (f64::MIN_POSITIVE.to_bits() >> 32) as u32;
    for (expected, result) in [
        (LEAST, "as_uint(UNSEEN(0x1.000002p-63f) * UNSEEN(0x1.fffffcp-64f))"),
        (LEAST | 1 << 31, "as_uint(UNSEEN(-0x1.000002p-126f) * 0x1.fffffcp-1f)"),
        (LEAST, "as_uint(fma(UNSEEN(0x1p-100f), UNSEEN(-0x1p-100f), UNSEEN(FLT_MIN)))"),
        (LEAST, "as_uint((float)UNSEEN_DOUBLE(0x1.ffffffp-127))"),
        (
            LEAST_DOUBLE_S_HIGH_WORD,
            "as_ulong(UNSEEN_DOUBLE(0x1.0000000000001p-511) * UNSEEN_DOUBLE(0x1.ffffffffffffep-512)) >> 32",
        ),
        // These are a whole step below it.
        (0, "as_uint(UNSEEN(0x1p-63f) * UNSEEN(0x1.fffffep-64f))"),
        (0, "as_uint(UNSEEN(0x1.fffffep-64f) / UNSEEN(0x1p63f))"),
    ] {
        assert_gives(expected, "-cl-denorms-are-zero", &format!("*word = {result};"));
    }
}

#[test]
fn an_atomic_minimum_or_maximum_treats_zeros_and_nans_as_fmin_and_fmax_do() {
    for (expected, held, operation, operand) in [
        (-0.0f32, "0.0f", "max", "-0.0f"),
        (0.0, "-0.0f", "min", "0.0f"),
        (2.0, "2.0f", "max", "as_float(0x7f800001)"),
    ] {
        let statements = format!(
            "atomic_init((global atomic_float *)word, {held});
            atomic_fetch_{operation}((global atomic_float *)word, UNSEEN({operand}));"
        );
        assert_gives(expected.to_bits(), "", &statements);
    }
}

#[test]
fn a_zero_keeps_its_sign() {
    for result in [
        "-fma(UNSEEN(1.0f), UNSEEN(1.0f), UNSEEN(-1.0f))",
        "(float)-fma(UNSEEN_DOUBLE(1.0), UNSEEN_DOUBLE(1.0), UNSEEN_DOUBLE(-1.0))",
        "(float)fmax(0.0, (double)UNSEEN(-0.0f))",
        "(float)fmin(0.0, (double)UNSEEN(-0.0f))",
        "fmax(0.0f, (float)UNSEEN_DOUBLE(-0.0))",
        "fmax(0.0f, (float)(half)UNSEEN(-0.0f))",
    ] {
        assert_gives(1 << 31, "", &format!("*word = as_uint({result});"));
    }
}

#[test]
fn the_processor_s_own_nan_never_shows() {
    const NAN: u32 = 0x7fff_ffff;
    for (expected, statements) in [
        (NAN, "*word = as_uint(work_group_reduce_add(UNSEEN(as_float(0x7fc00005))));"),
        (NAN, "*word = as_uint(work_group_reduce_add(get_local_id(0) & 1 ? INFINITY : UNSEEN(-INFINITY)));"),
        // This is the key of a radix sort of floats.
        (
            u32::MAX,
            "uint bits = as_uint(UNSEEN(0.0f) / UNSEEN(0.0f)); *word = bits >> 31 ? ~bits : bits ^ 1u << 31;",
        ),
        (0, "*word = as_uint(sign(UNSEEN(as_float(0xffc00000))));"),
        (0xc07f_ffff, "*word = as_uint(bitselect(UNSEEN(0.0f) * UNSEEN(INFINITY), -0.0f, UNSEEN(-1.0f)));"),
    ] {
        assert_gives(expected, "", statements);
    }
}

#[test]
fn the_host_s_rounding_neither_reaches_a_kernel_nor_is_lost() {
    unsafe extern "C" {
        fn fesetround(mode: c_int) -> c_int;
        safe fn fegetround() -> c_int;
    }
    const TO_NEAREST: c_int = 0;
    let upward = match System::HOST.architecture() {
        Architecture::X86_64 => 0x800,
        Architecture::Aarch64 => 0x40_0000,
    };
    let context = open(settings(TierPolicy::One).threads(1));
    let kernel =
        context.build("kernel void k(global float *x) { *x += 0x1p-30f; }").unwrap().kernel("k").unwrap();
    let value = context.buffer_from(&[1.0f32]).unwrap();
    let launch = context.prepare_launch(&kernel, 1, &[&value]).unwrap();
    // SAFETY: the work-item has its element, and this thread does no arithmetic of its own meanwhile.
    let afterwards = unsafe {
        assert_eq!(fesetround(upward), 0);
        launch.run().unwrap();
        let afterwards = fegetround();
        fesetround(TO_NEAREST);
        afterwards
    };
    assert_eq!((context.queue().read(&value).unwrap()[0], afterwards), (1.0, upward));
}
