//! Ways in which a runtime with a compiler could harm its host: hostile sources, an exit during a compile, and a launch
//! that waits for one. `jit/server/tests/` has what may become of the compiler's own process.

use std::time::Duration;

use cruller::Tier;
use cruller::settings::TierPolicy;

use crate::support::{Case, in_own_process, open, settings, wait_for_promotions};

#[test]
fn sources_that_would_kill_the_host_are_build_errors() {
    let doubling = |body: &str| {
        (0..40)
            .map(|level| format!("#define M{} {}\n", level + 1, body.replace('M', &format!("M{level}"))))
            .collect::<String>()
    };
    let calls: String = (0..40)
        .map(|level| format!("int f{}(int x) {{ return f{level}(x) + f{level}(x + 1); }}\n", level + 1))
        .collect();
    let in_kernel = |body: &str| format!("kernel void k(global float *p) {{ {body} }}");
    let context = open(settings(TierPolicy::One));
    for (source, reason) in [
        (format!("#define M0 !\n{}{}", doubling("M M"), in_kernel("*p = M40 1;")), "error"),
        (in_kernel("*p = __nvvm_read_ptx_sreg_tid_x();"), "error"),
        (in_kernel("*p = __builtin_sinf(*p);"), "llvm.sin"),
        (in_kernel("*p = __builtin_fmodf(*p, p[1]);"), "frem"),
        (in_kernel("__asm__ volatile(\"nop\");"), "assembly"),
        (in_kernel("float big[1 << 28]; big[(int)*p] = 1; *p = big[(int)p[1]];"), "private memory"),
        (
            format!("float missing(float);\n{}", in_kernel("*p = missing(*p);")),
            "undefined function 'missing', in 'k'",
        ),
        (
            format!("extern constant float missing;\n{}", in_kernel("*p = missing;")),
            "undefined variable 'missing'",
        ),
        (
            format!(
                "int f0(int x) {{ if (!x) __builtin_trap(); return x; }}\n{calls}{}",
                in_kernel("*p = f40(*p);")
            ),
            "once its calls are inlined",
        ),
        (
            format!(
                "int f0(int x) {{ if (!x) __builtin_trap(); return tgamma((double16)x).s7; }}\n{calls}{}",
                in_kernel("*p = f12(*p);")
            ),
            "once its calls are inlined",
        ),
    ] {
        let error =
            context.build(source.as_str()).err().unwrap_or_else(|| panic!("built:\n{source}")).to_string();
        assert!(error.contains(reason), "{source}\ngave\n{error}");
    }
    assert!(context.build(format!("#pragma clang __debug crash\n{}", in_kernel("")).as_str()).is_ok());
}

#[test]
#[ignore = "run by the next test, which reads its exit status"]
fn exit_with_a_promotion_under_way() {
    let case = Case::all_in("benches/kernels").into_iter().find(|case| case.name == "motion_search").unwrap();
    let context = open(settings(TierPolicy::Auto).hot_threshold(Duration::ZERO));
    let built = case.build(&context);
    built.run(&case);
    std::thread::sleep(Duration::from_millis(std::env::var("DELAY").unwrap().parse().unwrap()));
    match std::env::var("FROM").unwrap().as_str() {
        "this thread" => std::process::exit(0),
        // The harness's main thread exits when the test returns.
        _ => std::mem::forget(built),
    }
}

#[test]
fn exit_is_clean_with_a_compile_under_way() {
    for from in ["this thread", "the main thread"] {
        for delay in ["0", "3", "10", "25", "60", "120"] {
            let output =
                in_own_process("traps::exit_with_a_promotion_under_way", &[("DELAY", delay), ("FROM", from)]);
            assert!(output.status.success(), "exit from {from} after {delay} ms: {output:?}");
        }
    }
}

#[test]
fn a_launch_never_waits_on_a_held_promotion() {
    let context = open(settings(TierPolicy::Auto).hot_threshold(Duration::ZERO));
    let hold = context.platform().hold_promotions();
    let cases = Case::all_in("tests/kernels");
    let built: Vec<_> = cases[..3].iter().map(|case| case.build(&context)).collect();
    for (built, case) in built.iter().zip(&cases) {
        assert_eq!(built.run(case), built.run(case));
        assert_eq!(built.kernel.tier(), Some(Tier::One));
    }
    assert_eq!(context.platform().pending_promotions(), 3);
    drop(hold);
    wait_for_promotions(&context);
    assert!(built.iter().all(|built| built.kernel.tier() == Some(Tier::Two)));
}
