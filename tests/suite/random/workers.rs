//! Seeds run in worker processes, so that one which crashes or hangs is named, and the rest still run.
//!
//! A worker reads seeds from its input. For each it prints what it starts, what went wrong, and that it is done.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Stdio};
use std::sync::mpsc;

use cruller::Settings;
use cruller::settings::TierPolicy;
use parking_lot::Mutex;

use super::keep;
use super::kernel::Subject;
use super::kinds::{MEETINGS, WAITS};
use super::launch::{Role, first_difference};
use super::planted::Planted;
use super::rivals::{Rivals, describe, is_cpu};
use crate::support::{Trace, keep_file, open, own_process, settings};

/// Sets a worker's reports apart from what the test harness prints.
const MARK: &str = "@worker ";

#[derive(Default)]
pub struct Verdict {
    pub seed: u64,
    pub failures: Vec<String>,
    /// The rungs that ran out of registers.
    pub falls: Vec<String>,
}

/// Gives `take` the verdict on each seed, as they come in. `RAYON_NUM_THREADS` sets the number of workers.
pub fn judge_all(seeds: Range<u64>, rivals: Rivals, take: impl FnMut(Verdict)) {
    let (waiting, (sender, receiver)) = (&Mutex::new(seeds), mpsc::channel());
    std::thread::scope(|scope| {
        for sender in vec![sender; rayon::current_num_threads()] {
            scope.spawn(move || {
                let mut worker = Worker::start(rivals);
                for seed in std::iter::from_fn(|| waiting.lock().next()) {
                    sender.send(worker.judge(seed)).unwrap();
                }
            });
        }
        receiver.into_iter().for_each(take);
    });
}

struct Worker {
    rivals: Rivals,
    process: Child,
    reports: BufReader<ChildStdout>,
}

impl Worker {
    fn start(rivals: Rivals) -> Self {
        let mut command = own_process("random::workers::serve", &[("RIVALS", &format!("{rivals:?}"))]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { rivals, reports: BufReader::new(process.stdout.take().unwrap()), process }
    }

    /// Starts another process if this seed is the end of the present one.
    fn judge(&mut self, seed: u64) -> Verdict {
        writeln!(self.process.stdin.as_ref().unwrap(), "{seed}").unwrap();
        let mut verdict = Verdict { seed, ..Verdict::default() };
        let mut running = String::new();
        for line in (&mut self.reports).lines().map(Result::unwrap) {
            match line.split_once(MARK).and_then(|(_, report)| report.split_once(' ')) {
                Some(("starts", rival)) => running = rival.into(),
                Some(("fails", reason)) => verdict.failures.push(format!("{running}: {reason}")),
                Some(("falls", rung)) => verdict.falls.push(rung.into()),
                Some(("ends", _)) => return verdict,
                _ => {}
            }
        }
        let status = self.process.wait().unwrap();
        verdict.failures.push(match status.signal() {
            Some(libc::SIGALRM) => format!("{running}: it hangs"),
            _ => format!("{running}: the process ends with {status}"),
        });
        *self = Self::start(self.rivals);
        verdict
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // This closes the worker's input first, which tells it to leave.
        self.process.wait().unwrap();
    }
}

fn report(what: &str, detail: &str) {
    println!("{MARK}{what} {}", detail.replace('\n', " "));
}

/// Ends the process unless it is called again within `seconds`, or with 0.
fn watchdog(seconds: u32) {
    // SAFETY: it only sets a timer, which nothing else in a worker uses.
    unsafe { libc::alarm(seconds) };
}

#[test]
#[ignore = "run by the tests of random kernels"]
fn serve() {
    let Ok(name) = std::env::var("RIVALS") else { return };
    let rivals = Rivals::ALL.into_iter().find(|rivals| format!("{rivals:?}") == name).unwrap();
    let patience = std::env::var("PATIENCE").map_or(60, |seconds| seconds.parse().unwrap());
    std::panic::set_hook(Box::new(|panic| report("fails", &panic.to_string())));
    let mut contexts = HashMap::new();
    let mut start = |settings: &Settings| {
        report("starts", &describe(settings));
        watchdog(patience);
        contexts.entry(describe(settings)).or_insert_with(|| open(settings.clone())).clone()
    };
    for seed in std::io::stdin().lines() {
        let subject = Subject::new(seed.unwrap().parse().unwrap());
        keep(&subject.name, subject.source.as_bytes());
        let reference = start(&settings(TierPolicy::One));
        let mut planted = None;
        let expected = subject.run(&reference, Role::Reference);
        let written: Vec<_> = expected.iter().map(|buffer| &buffer.bytes[..]).collect();
        keep_file(&format!("{}.bytes", subject.name), &written.concat());
        for rival in rivals.of(&subject) {
            let (trace, context) = (Trace::start(), start(&rival));
            if let Some(difference) = first_difference(&subject.run(&context, Role::Rival), &expected) {
                report("fails", &difference);
            }
            if rival.check {
                let planted = planted.get_or_insert_with(|| Planted::new(subject.seed, &reference));
                keep(&format!("{}_planted", subject.name), planted.source().as_bytes());
                planted.misreport(&start(&rival)).inspect(|mistake| report("fails", mistake));
            }
            report_falls(&trace, &subject, &rival);
        }
        if let Some(rival) = rivals.with_debug_info(&subject) {
            let trace = Trace::start();
            if let Some(difference) =
                first_difference(&subject.run(&start(&rival), Role::Debugged), &expected)
            {
                report("fails", &format!("with -g, {difference}"));
            }
            report_falls(&trace, &subject, &rival);
        }
        watchdog(0);
        report("ends", "");
    }
}

/// A step down the ladder gives right results too, and would hide a fault of the rung above. Only a GPU may run
/// out of registers, and only a kernel that waits may be refused.
fn report_falls(trace: &Trace, subject: &Subject, rival: &Settings) {
    for fall in trace.named("rung failed") {
        let rung = &fall.fields["rung"];
        let reason = &fall.fields["reason"];
        let is_allowed = if is_cpu(rival) {
            subject.has(&WAITS) || subject.has(&MEETINGS)
        } else {
            reason.starts_with("out of registers")
        };
        if is_allowed {
            report("falls", rung)
        } else {
            report("fails", &format!("{rung} gives way: {reason}"))
        }
    }
}
