//! How checks are turned on, and how a fault reaches the host.

use cruller::settings::{ByteSize, DeviceChoice, TierPolicy};
use cruller::{Arg, AsArg, Cause, Context, ErrorKind, Program, Result, Settings, Source, Tier};

use super::both_tiers;
use crate::support::{
    Programs, RUNNING_DEVICES, in_own_process, lines_of, open, settings, wait_for_promotions,
};

const POKE: &str = "kernel void poke(global int *out, int at) {\n    out[at] = 7;\n}";

fn checked() -> Context {
    open(settings(TierPolicy::Auto).check(true))
}

fn poke(context: &Context, program: &Program, out: &dyn AsArg, at: i32) -> Result<()> {
    // SAFETY: each test gives memory that goes on past `at`, or else checks the kernel.
    unsafe { context.queue().launch(&program.kernel("poke")?, 1, &[out, &at]) }?.wait()
}

fn write_outside(offset: i64, capacity: u64) -> Cause {
    Cause::OutOfBounds { is_write: true, name: Some("out".into()), offset, size: 4, capacity }
}

#[track_caller]
fn cause(outcome: Result<()>) -> Cause {
    outcome.unwrap_err().fault().unwrap().cause.clone()
}

/// Pokes just past the first half of a buffer, through a sub-buffer. Says whether that was reported, or else made.
fn is_caught(context: &Context, program: &Program) -> bool {
    let whole = context.buffer::<i32>(64).unwrap();
    let outcome = poke(context, program, &whole.part(0..32).unwrap(), 32);
    assert_eq!(context.queue().read(&whole).unwrap()[32], if outcome.is_ok() { 7 } else { 0 });
    outcome.is_err()
}

pub fn assert_memory_has_its_own_bounds(context: &Context) {
    let program = context.program(POKE).unwrap();
    let whole = context.buffer::<i32>(96).unwrap();
    let middle = whole.part(32..64).unwrap();
    for at in [-1, 32] {
        assert_eq!(cause(poke(context, &program, &middle, at)), write_outside(4 * i64::from(at), 128));
    }
    assert_eq!(context.queue().read(&whole).unwrap(), [0; 96]);
    assert_eq!(cause(poke(context, &program, &Arg::null(), 0)), write_outside(0, 0));

    let shared = context.shared_memory(64).unwrap();
    let inside = Arg::pointer(shared.as_ptr().wrapping_add(16));
    [-4, 11].into_iter().for_each(|at| poke(context, &program, &inside, at).unwrap());
    assert_eq!(cause(poke(context, &program, &inside, -5)), write_outside(-4, 64));
    assert_eq!(cause(poke(context, &program, &inside, 12)), write_outside(64, 64));
}

pub fn assert_a_replay_ends_at_its_fault(context: &Context) {
    let kernel = context.program(POKE).unwrap().kernel("poke").unwrap();
    let queue = context.queue();
    let long = context.buffer::<i32>(8).unwrap();
    let short = context.buffer::<i32>(2).unwrap();
    let mut frame = queue.command_buffer();
    // SAFETY: the kernel is checked.
    let step = unsafe { frame.launch(&kernel, 1, &[&long, &5]) }.unwrap();
    frame.fill(&short, 1).unwrap();
    // SAFETY: as above.
    let mut replay_on = |buffer: &dyn AsArg| unsafe {
        frame.set_arg(step, 0, buffer).unwrap();
        queue.replay(&frame).unwrap().wait()
    };
    assert_eq!(cause(replay_on(&short)), write_outside(20, 8));
    assert_eq!(queue.read(&short).unwrap(), [0, 0]);
    (0..40).for_each(|_| replay_on(&long).unwrap());
    assert_eq!(cause(replay_on(&short)), write_outside(20, 8));
}

#[test]
fn sub_buffers_and_shared_memory_have_their_own_bounds() {
    both_tiers(DeviceChoice::Cpu).iter().for_each(assert_memory_has_its_own_bounds);
}

#[test]
fn a_replay_ends_at_its_fault() {
    both_tiers(DeviceChoice::Cpu).iter().for_each(assert_a_replay_ends_at_its_fault);
}

#[test]
fn the_host_s_own_memory_has_no_bounds() {
    let (context, mut words) = (checked(), [0i32; 4]);
    poke(&context, &context.program(POKE).unwrap(), &Arg::pointer(words.as_mut_ptr().wrapping_add(2)), -1)
        .unwrap();
    assert_eq!(words, [0, 7, 0, 0]);
}

#[test]
fn the_error_has_every_field_and_names_the_header() {
    let context = checked();
    let program = context.program(Source::new("#include \"poke.h\"").header("poke.h", POKE)).unwrap();
    let error = poke(&context, &program, &context.buffer::<i32>(3).unwrap(), 3).unwrap_err();
    let (fault, location) = error.fault().map(|fault| (fault, fault.location.as_ref().unwrap())).unwrap();
    assert_eq!((error.kind(), fault.kernel.as_str(), fault.work_item), (ErrorKind::Fault, "poke", [0; 3]));
    assert!(location.file.ends_with("/poke.h") && location.line == 2, "{location:?}");
    assert_eq!(fault.cause, write_outside(12, 12));
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_report_gives_the_source_s_name() {
    let context = checked();
    for name in ["poke.cl", "shaders/poke.cl", "/game/shaders/poke.cl"] {
        let program = context.build(Source::new(POKE).name(name)).unwrap();
        let report = poke(&context, &program, &Arg::null(), 0).unwrap_err().to_string();
        assert!(report.starts_with(&format!("{name}:2: ")), "{report}");
    }
}

#[test]
fn a_prepared_launch_is_checked_against_its_present_arguments() {
    let context = checked();
    let long = context.buffer::<i32>(8).unwrap();
    let short = context.buffer::<i32>(2).unwrap();
    let kernel = context.program(POKE).unwrap().kernel("poke").unwrap();
    let mut prepared = context.prepare_launch(&kernel, 1, &[&long, &5]).unwrap();
    wait_for_promotions(&context);
    assert_eq!(prepared.tier() == Tier::Two, cruller::HAS_COMPILER);
    for (buffer, expected) in [(&long, None), (&short, Some(write_outside(20, 8))), (&long, None)] {
        prepared.set_arg(0, buffer).unwrap();
        // SAFETY: the kernel is checked.
        let outcome = unsafe { prepared.run() };
        assert_eq!(outcome.err().map(|error| cause(Err(error))), expected);
    }
}

#[test]
#[ignore = "run by the next test, which reads what it prints"]
fn print_and_fail() {
    let source =
        POKE.replace("out[at] = 7;", r#"printf("before %d\n", at); out[at] = 7; printf("after\n");"#);
    for context in RUNNING_DEVICES.iter().copied().flat_map(both_tiers) {
        poke(&context, &context.program(source.as_str()).unwrap(), &Arg::null(), 3).unwrap_err();
    }
}

#[test]
fn what_was_printed_is_kept_and_the_report_goes_to_stderr() {
    let output = in_own_process("checks::api::print_and_fail", &[]);
    let [stdout, stderr] = [output.stdout, output.stderr].map(lines_of);
    let launches = 2 * RUNNING_DEVICES.len();
    assert_eq!(
        (stdout.matches("before 3\n").count(), stdout.matches("after").count()),
        (launches, 0),
        "{stdout}"
    );
    assert_eq!(
        stderr.matches("cruller: program.cl:2: kernel poke, work-item (0, 0, 0): ").count(),
        launches,
        "{stderr}"
    );
}

#[test]
fn the_debug_profile_checks() {
    let mut settings = Settings::default();
    assert!(!settings.check);
    assert_eq!(settings.apply_profile("debug"), []);
    assert!(settings.check);
}

#[test]
fn checked_and_unchecked_code_share_no_cache_entry() {
    let folder = tempfile::tempdir().unwrap();
    for is_checked in [false, true, false, true] {
        let cached = settings(TierPolicy::Two)
            .cache_dir(Some(folder.path().join("cache")))
            .cache_size(ByteSize(1 << 24));
        let context = open(cached.check(is_checked));
        assert_eq!(is_caught(&context, &context.program(POKE).unwrap()), is_checked);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_binary_is_checked_if_the_context_that_loads_it_is() {
    let contexts = [open(settings(TierPolicy::One)), checked()];
    let source = POKE.replace("out[at]", "assert(at < 40); out[at]");
    for maker in &contexts {
        let binary = maker.build(source.as_str()).unwrap().modules()[0].binary().unwrap().to_vec();
        let [plain, with_checks] = contexts.each_ref().map(|loader| loader.load(&binary).unwrap());
        assert!(!is_caught(&contexts[0], &plain) && is_caught(&contexts[1], &with_checks));
        poke(&contexts[0], &plain, &contexts[0].buffer::<i32>(64).unwrap(), 50).unwrap();

        let error = poke(&contexts[1], &with_checks, &Arg::null(), 0).unwrap_err();
        assert_eq!(error.fault().unwrap().location.is_some(), *maker == contexts[1]);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn linked_objects_are_checked() {
    let context = checked();
    let device = &context.devices()[0];
    let parts = [
        "void put(global int *to);\nkernel void poke(global int *out, int at) { put(out + at); }",
        "\n\n\nvoid put(global int *to) { *to = 7; }",
    ];
    let objects = parts.map(|part| device.compile(&part.into()).unwrap());
    let program = Program::new(&context, vec![device.link(&objects, b"").unwrap()]).unwrap();
    let error = poke(&context, &program, &context.buffer::<i32>(1).unwrap(), 1).unwrap_err();
    assert_eq!(error.fault().unwrap().location.as_ref().unwrap().line, 4);
}

#[test]
fn an_assertion_is_not_evaluated_without_checks_or_with_ndebug() {
    let source = "kernel void poke(global int *out, int at) { assert(++*out == at); }";
    for (context, options) in [(open(settings(TierPolicy::One)), "-Werror"), (checked(), "-Werror -DNDEBUG")]
    {
        let program = context.program(Source::new(source).options(options)).unwrap();
        let out = context.buffer(1).unwrap();
        poke(&context, &program, &out, 5).unwrap();
        assert_eq!(context.queue().read::<i32>(&out).unwrap(), [0]);
    }
}

#[test]
fn a_source_keeps_its_own_assert() {
    let context = checked();
    for (own, body) in [
        ("#define assert(x) *out = 3", "assert(at);"),
        ("#ifndef assert\n#define assert(x) *out = 3\n#endif", "assert(at);"),
        ("int assert(int x) { return x + 3; }", "*out = assert(at);"),
        ("constant int assert = 3;", "*out = assert;"),
    ] {
        let source = format!("{own}\nkernel void poke(global int *out, int at) {{ {body} }}");
        let program = context.program(Source::new(source).options("-Werror")).unwrap();
        let out = context.buffer(1).unwrap();
        poke(&context, &program, &out, 0).unwrap();
        assert_eq!(context.queue().read::<i32>(&out).unwrap(), [3], "{own}");
    }
}
