//! Checked kernels: what is reported, on every device and tier, and what is not. `random/` plants many more faults.

pub mod api;

use cruller::Context;
use cruller::settings::{DeviceChoice, TierPolicy};

use crate::kernels::expected;
use crate::support::{BuiltCase, Case, Programs, RUNNING_DEVICES, Trace, open, settings};

pub fn both_tiers(device: DeviceChoice) -> [Context; 2] {
    [TierPolicy::One, TierPolicy::Two].map(|tier| open(settings(tier).devices([device]).check(true)))
}

fn cases_in(folder: &str, options: &str) -> impl Iterator<Item = Case> {
    let with_options =
        move |case: Case| Case { source: format!("{}// options: {options}\n", case.source), ..case };
    Case::all_in(folder).into_iter().map(with_options)
}

/// A file of `tests/faults` has one launch in its first comments, and kernels that each go wrong in it. A comment that
/// starts with `fails:` gives the report for its line, in which `*` stands for ids that may vary.
pub fn assert_faults_are_reported(context: &Context, options: &str) {
    let mut wrong = Vec::new();
    for file in cases_in("tests/faults", options) {
        let reports = file
            .source
            .lines()
            .zip(1..)
            .filter_map(|(text, line)| Some((line, text.split_once("// fails: ")?.1)));
        let program =
            context.program(Case::with_options(&(file.source.clone() + &crate::calls::ballast()))).unwrap();
        let reports: Vec<_> = reports.collect();
        assert_eq!(reports.len(), program.kernels().len(), "{}", file.name);
        for (line, report) in reports {
            let (name, rest) = report.split_once(' ').unwrap();
            let outcome = BuiltCase::new(context, &program, name).try_run(&file);
            let got = outcome.map_or_else(|error| error.to_string(), |_| "no report".into());
            let wanted = format!("program.cl:{line}: kernel {name}, work-item {rest}");
            let (start, end) = wanted.split_once("(*)").unwrap_or((&wanted, &wanted));
            if !got.starts_with(start) || !got.ends_with(end) {
                wrong.push(format!("{}: {got}\n    is not {wanted}", file.name));
            }
        }
    }
    assert!(wrong.is_empty(), "at {:?}:\n{}", context.platform().settings().tier, wrong.join("\n"));
}

pub fn assert_right_kernels_pass(context: &Context, options: &str) {
    for case in cases_in("tests/kernels", options) {
        let outcome = case
            .build(context)
            .try_run(&case)
            .map_err(|error| error.fault().map(|fault| fault.cause.clone()));
        let is_undefined = case.name == "return_before_barrier";
        let wanted = if is_undefined { Err(Some(cruller::Cause::Barrier)) } else { Ok(expected(&case)) };
        assert_eq!(outcome, wanted, "{}", case.name);
    }
}

#[test]
fn faults_are_reported_on_the_cpu() {
    both_tiers(DeviceChoice::Cpu).iter().for_each(|context| assert_faults_are_reported(context, ""));
}

/// At tier 1, this keeps every variable in memory.
#[test]
fn code_for_a_debugger_is_checked_alike() {
    for context in &both_tiers(DeviceChoice::Cpu) {
        assert_faults_are_reported(context, "-g");
        assert_right_kernels_pass(context, "-g");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn faults_are_reported_on_gen() {
    both_tiers(DeviceChoice::GenSimulator).iter().for_each(|context| assert_faults_are_reported(context, ""));
}

#[test]
fn right_kernels_give_their_stated_results() {
    for context in RUNNING_DEVICES.iter().copied().flat_map(both_tiers) {
        assert_right_kernels_pass(&context, "");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn benchmark_kernels_stay_vectorised_and_write_the_same_bits() {
    let [_, checked] = both_tiers(DeviceChoice::Cpu);
    let unchecked = open(settings(TierPolicy::One));
    for case in Case::all_in("benches/kernels") {
        let expected = case.run(&unchecked);
        let trace = Trace::start();
        assert!(case.run(&checked) == expected, "{}", case.name);
        trace.assert_vectorised_at_o2(&case.name);
    }
}
