//! Kernels whose calls are not all inlined.

use cruller::Context;
use cruller::settings::TierPolicy;

use crate::support::{Case, Trace, open, settings};

/// Defines `ballast(x, false)`. It gives `x` at once, but puts its kernel past the budget for inlining.
pub fn ballast() -> String {
    let tower: String = (0..16)
        .map(|n| format!("uint heavy{}(uint x) {{ return heavy{n}(heavy{n}(x)); }}\n", n + 1))
        .collect();
    format!(
        "uint heavy0(uint x) {{ return x * x + 1; }}\n{tower}\
         uint ballast(uint x, bool is_run) {{ return is_run ? heavy16(x) : x; }}\n"
    )
}

/// What a function may need from its kernel, or may do to it.
const NEEDS: &str = "
#define CALLED __attribute__((noinline))
CALLED uint ids(uint axis) {
    return get_local_id(axis) + 3 * get_group_id(axis) + 5 * get_local_size(axis) + 7 * get_num_groups(axis) +
        11 * get_global_offset(axis) + 13 * get_global_id(axis);
}
CALLED uint texel(read_only image2d_t image, sampler_t sampler, int x) {
    return read_imagef(image, sampler, (int2)(x - 3, 1)).y * 255 + 0.5f + get_image_width(image);
}
CALLED uint texels(read_only image2d_t first, read_only image2d_t second, int x) {
    return texel(second, CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST, x) * 256 +
        texel(first, CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST, x);
}
CALLED void count(volatile local uint *in_group, volatile global uint *in_all) {
    atomic_inc(in_group), atomic_add(in_all, 2);
}
CALLED uint neighbour(local uint *slots, uint x) {
    slots[get_local_id(0)] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    return slots[15 - get_local_id(0)];
}
CALLED void add_under_lock(volatile global uint *lock, volatile global uint *sum) {
    while (atomic_cmpxchg(lock, 0, 1)) {}
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    *sum += 3;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_xchg(lock, 0);
}
CALLED int print_nothing(int x) { return printf(\"%.0d\", x); }
CALLED float root(float x) { return native_sqrt(x) / 3 + x * 0; }
CALLED uint unwritten(uint at) { uint words[9]; words[at % 9] = 7; return words[at / 2 % 9]; }
CALLED bool is_null(local uint *pointer) { return !pointer; }
CALLED void leave_if(bool is_time) { if (is_time) __builtin_trap(); }

kernel void k(global uint *out, global uint *words, read_only image2d_t narrow, read_only image2d_t wide) {
    local uint slots[16], counted;
    uint x = get_global_id(0) - 4, own = BALLAST(x);
    global uint *row = out + 8 * x;
    count(&counted, out + 7);
    row[0] = ids(x % 4) + print_nothing(0) + unwritten(x) + is_null(slots) + 2 * is_null(0);
    row[1] = neighbour(slots, own * own) + counted;
    row[2] = texels(narrow, wide, x);
    row[3] = as_uint(root(words[x + 1])), row[4] = as_uint(root(-1.0f - x)), row[5] = as_uint(root(2));
    // Each group's lock starts as a random word.
    if (get_local_id(0) == 0) atomic_xchg(words + 100 + x, 0);
    barrier(CLK_GLOBAL_MEM_FENCE);
    add_under_lock(words + 100 + x / 16 * 16, out + 8 * (x / 16 + 1) + 7);
    leave_if(x % 3 == 0);
    row[6] = 1;
}";

fn needs(ballast_of_x: &str) -> Case {
    let launch = "// global: 64\n// local: 16\n// args: out:i32:512 in:i32:256 image:8x4 image:40x2";
    let source = format!("{launch}\n#define BALLAST(x) {ballast_of_x}\n{}{NEEDS}", ballast());
    Case { offset: Some(vec![4]), ..Case::parse("k", &source) }
}

pub fn with_every_need() -> Case {
    needs("ballast(x, false)")
}

pub fn assert_calls_agree_with_inlining(context: &Context) {
    assert_eq!(with_every_need().run(context), needs("x").run(context));
}

#[test]
fn a_real_call_gets_all_that_it_needs() {
    [TierPolicy::One, TierPolicy::Two]
        .iter()
        .for_each(|&tier| assert_calls_agree_with_inlining(&open(settings(tier))));
}

/// Inlined, it would need 64 MiB of private memory.
#[test]
fn the_stack_holds_the_deepest_chain_of_calls() {
    let level = |n: u32| {
        format!(
            "uint level{}(uint x) {{ uint words[1 << 18]; words[x] = x + 1; \
             return level{n}(words[x]) + level{n}(x) + words[x + 999]; }}\n",
            n + 1
        )
    };
    let source = format!(
        "// global: 4\n// args: out:i32:4\n{}uint level0(uint x) {{ return x; }}\n{}
        kernel void k(global uint *out) {{ out[get_global_id(0)] = level6(ballast(get_global_id(0), false)); }}",
        ballast(),
        (0..6).map(|n| format!("__attribute__((noinline)) {}", level(n))).collect::<String>()
    );
    for tier in [TierPolicy::One, TierPolicy::Two] {
        assert_eq!(Case::parse("k", &source).run(&open(settings(tier))), [192, 256, 320, 384]);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn within_the_budget_only_a_large_function_with_several_calls_is_kept_by_noinline() {
    let is_vectorised = |attribute: &str, steps: usize, result: &str| {
        let source = format!(
            "// global: 64\n// args: out:i32:64\n{attribute} uint f(uint x) {{ {} return x; }}
            kernel void k(global uint *out) {{ uint x = get_global_id(0); out[x] = {result}; }}",
            "x = x * 77 + (x >> 3);".repeat(steps)
        );
        let trace = Trace::start();
        Case::parse("k", &source).run(&open(settings(TierPolicy::Two)));
        trace.values("compiled", "lanes") != ["1"]
    };
    let noinline = "__attribute__((noinline))";
    assert!(!is_vectorised(noinline, 700, "f(f(x))"));
    assert!(is_vectorised("", 700, "f(f(x))"));
    assert!(is_vectorised(noinline, 700, "f(x)"));
    assert!(is_vectorised(noinline, 10, "f(f(x))"));
}
