//! The rules in `docs/architecture.md`, each with a test that fails when it is broken.

use std::sync::{Arc, Barrier};

use cruller::Source;
use cruller::settings::{DeviceChoice, TierPolicy};
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::large::{repeated, repeating};
use crate::support::{Case, Trace, in_own_process, open, settings};

/// Keeps each compile's connection open at every one of its phases, until the other threads' compiles have got as far.
struct Rendezvous(Arc<Barrier>);

impl<S: tracing::Subscriber> Layer<S> for Rendezvous {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        if span.metadata().name() == "phase" {
            self.0.wait();
        }
    }
}

/// If the runtime or the compiler took one compile at a time, this would never end.
#[test]
fn builds_run_side_by_side() {
    const THREADS: u32 = 4;
    let _second_subscriber = Trace::start();
    let context = open(settings(TierPolicy::Two));
    let all_there = Arc::new(Barrier::new(THREADS as usize));
    let (done, results) = std::sync::mpsc::channel();
    for thread in 0..THREADS {
        let context = context.clone();
        let all_there = all_there.clone();
        let done = done.clone();
        std::thread::spawn(move || {
            let _scope =
                tracing::subscriber::set_default(tracing_subscriber::registry().with(Rendezvous(all_there)));
            let source = format!(
                "// global: 1\n// args: out:i32:1\nkernel void own(global int *out) {{ *out = {thread}; }}"
            );
            done.send(Case::parse("own", &source).run(&context) == [thread]).unwrap();
        });
    }
    for _ in 0..THREADS {
        assert_eq!(results.recv_timeout(std::time::Duration::from_secs(60)), Ok(true));
    }
}

const DUMPED: &str = "
// global: 64
// local: 64
// args: out:f32:64
__attribute__((noinline)) float helper(float x) { return exp(x) + 0.0f * 2.0f; }
kernel void unused(global float *out) { *out = tgamma(*out); }
kernel void dumped(global float *out) {
    float x = helper(out[get_local_id(0)]);
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[63 - get_local_id(0)] = x;
}";

#[test]
#[ignore = "run by other tests, which read what it prints"]
fn print_dumps() {
    let mut settings = settings(TierPolicy::One);
    settings.set(&std::env::var("DUMP").unwrap(), "1").unwrap();
    assert_eq!(Case::parse("dumped", DUMPED).run(&open(settings)).len(), 64);
}

fn dump(variable: &str) -> String {
    let output = in_own_process("rules::print_dumps", &[("DUMP", variable)]);
    assert!(output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn builtins_are_linked_before_any_optimisation() {
    let linked = dump("OCL_OUTPUT_LLVM_AFTER_LINK");
    let line =
        |start: &str, with: &str| linked.lines().find(|line| line.starts_with(start) && line.contains(with));
    // The first pass of any pipeline would remove the variables.
    assert!(linked.contains("alloca float") && line("define", "@helper").is_some(), "{linked}");
    assert!(line("define", "@_Z3expf").is_some(), "{linked}");
    for barrier in [line("define", "@_Z7barrierj"), line("declare", "@__cruller_barrier")] {
        let group = barrier.unwrap().split_whitespace().find(|word| word.starts_with('#')).unwrap();
        assert!(line(&format!("attributes {group} "), "convergent").is_some(), "{linked}");
    }
}

#[test]
fn the_header_is_precompiled_and_parsing_it_gives_the_same_result() {
    let case = Case::parse("dumped", DUMPED);
    let results = [true, false].map(|use_pch| {
        let trace = Trace::start();
        let result = case.run(&open(settings(TierPolicy::One).use_pch(use_pch)));
        assert_eq!(trace.values("parse", "pch").last(), Some(&use_pch.to_string()));
        result
    });
    assert_eq!(results[0], results[1]);
}

#[test]
fn within_the_budget_every_call_is_inlined() {
    let given = dump("OCL_OUTPUT_LLVM_AFTER_GEN");
    assert_eq!(given.lines().filter(|line| line.starts_with("define")).count(), 1, "{given}");
    assert!(
        given.lines().filter(|line| line.contains(" call ")).all(|call| call.contains("@llvm.")),
        "{given}"
    );
}

/// Inlined, it would have over three million operations.
#[test]
fn past_the_budget_the_code_follows_the_size_of_the_source() {
    let case = repeating("x = x * 77 + (x >> 3);", 20);
    let expected = repeated(|x| x.wrapping_mul(77).wrapping_add(x >> 3), 20);
    for (tier, rung) in [(TierPolicy::One, "O1 scalar"), (TierPolicy::Two, "O2 vectorised")] {
        let trace = Trace::start();
        assert_eq!(case.run(&open(settings(tier))), expected);
        assert_eq!(trace.values("compiled", "rung"), [rung]);
        assert!(trace.values("compiled", "bytes")[0].parse::<u32>().unwrap() < 10_000);
    }
    let simulator = open(settings(TierPolicy::One).devices([DeviceChoice::GenSimulator]));
    let error = simulator.build(case.source.as_str()).err().unwrap().to_string();
    assert!(error.contains("once its calls are inlined"), "{error}");
}

#[test]
fn recursion_is_a_build_error() {
    let source = "int odd(int n); int even(int n) { return n ? odd(n - 1) : 1; } int odd(int n) { return n ? even(n - 1) : 0; }
        kernel void k(global int *p) { *p = even(*p); }";
    let error = open(settings(TierPolicy::One)).build(source).err().unwrap().to_string();
    assert!(error.contains("'even' is recursive"), "{error}");
}

#[test]
fn the_math_flag_is_set_at_link_time() {
    let case = Case::parse(
        "wave",
        "// global: 4096\n// args: out:f32:4096\nkernel void wave(global float *x) { x[get_global_id(0)] = sin(x[get_global_id(0)] * 1e6f) + log(x[get_global_id(0)]); }",
    );
    let context = open(settings(TierPolicy::One));
    let device = &context.devices()[0];
    // One compiled unit serves both links, so only the link can have chosen.
    let unit = device.compile(&Source::new(case.source.as_str())).unwrap();
    let [strict, fast] = ["", "-cl-fast-relaxed-math"].map(|options| {
        let linked = device.link(std::slice::from_ref(&unit), options.as_bytes()).unwrap();
        let kernel = cruller::Program::new(&context, vec![linked]).unwrap().kernel("wave").unwrap();
        crate::support::BuiltCase { context: context.clone(), kernel }.run(&case)
    });
    assert!(strict != fast);
    assert_eq!(strict, case.run(&context));
    assert_eq!(fast, case.run(&open(settings(TierPolicy::Two).strict_conformance(false))));
}

/// Unrolled, the loops keep all their values until the end, far more than a stack frame may spill. O1 leaves the loops
/// and their arrays alone.
#[test]
fn a_failed_o2_compile_is_tried_again_at_o1_from_a_fresh_clone() {
    let source = "
// global: 128
// args: out:i32:256
#define KEEP(name) ulong name[56]; for (int i = 0; i < 56; i++) name[i] = x = x * x + 1;
#define USE(name) for (int i = 55; i >= 0; i--) x = x * name[i] + 1;
// Unrolled, all five arrays want to be in registers.
kernel void pressure(global ulong *out) {
    ulong x = out[get_global_id(0)];
    KEEP(a) KEEP(b) KEEP(c) KEEP(d) KEEP(e) USE(e) USE(d) USE(c) USE(b) USE(a)
    out[get_global_id(0)] = x;
}";
    let case = Case::parse("pressure", source);
    let scalar = case.run(&open(settings(TierPolicy::One)));
    let trace = Trace::start();
    assert_eq!(
        case.run(&open(settings(TierPolicy::Two).simd_width(cruller::settings::SimdWidth::W64))),
        scalar
    );
    let failed = trace.named("rung failed");
    assert!(failed.len() == 1 && failed[0].fields["reason"].contains("out of registers"), "{failed:?}");
    // The failed rung had vectorised its clone and erased the kernel from it, so no retry could use that.
    assert_eq!(trace.values("compiled", "rung"), ["O1 vectorised"]);
    assert_eq!(trace.values("run", "tier"), ["2"]);
}
