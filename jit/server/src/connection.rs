//! Answers the orders of one connection.

use std::io::BufReader;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use cruller_abi::{CompileError, DeviceKind, Note, Request};
use cruller_host::helper::{self, Stream};
use cruller_jit::{Client, Compiler, LlvmSession};
use cruller_wire::{Greeting, ReceivedOrder, Reply, receive, send};

use crate::{crash_report, label};

/// Enough to let the host's threads go first. Much more would starve promotions on a busy machine.
const BACKGROUND_NICENESS: i32 = 2;

struct Runtime<'a> {
    stream: &'a Stream,
    is_traced: bool,
}

impl Client for Runtime<'_> {
    fn is_wanted(&self) -> bool {
        !helper::has_hung_up(self.stream)
    }

    fn note(&self, note: Note) {
        if self.is_traced || !matches!(note, Note::PhaseStarts(_) | Note::PhaseEnds) {
            // If the runtime has gone, the compile ends at its next pass.
            send(self.stream, &Reply::Note(note)).ok();
        }
    }
}

/// Returns when the runtime hangs up.
pub fn serve(stream: &Stream) {
    send(stream, &Greeting { label: label().into() }).ok();
    let mut input = BufReader::new(stream);
    let mut orders = std::iter::from_fn(move || receive::<ReceivedOrder>(&mut input).ok()).peekable();
    if !orders.peek().is_some_and(|order| order.is_background) {
        return answer_all(stream, orders);
    }
    // A thread cannot get its priority back, and the next urgent compile may come to this one.
    std::thread::scope(|scope| {
        let in_background = || {
            crash_report::prepare_thread();
            helper::lower_priority(BACKGROUND_NICENESS);
            answer_all(stream, orders);
        };
        if let Err(error) = compile_thread().spawn_scoped(scope, in_background) {
            let reason = format!("the compiler cannot start a thread: {error}");
            send(stream, &Reply::Answer(Err(CompileError::Transient(reason)))).ok();
        }
    });
}

pub fn compile_thread() -> std::thread::Builder {
    std::thread::Builder::new().name("compile".into()).stack_size(cruller_jit::STACK_SIZE)
}

/// Sets the CPU's back end up in advance. A launch usually follows the first build, and the host's core is idle while the
/// source is parsed.
fn warm_up_once() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| _ = std::thread::Builder::new().spawn(cruller_jit::warm_up_cpu));
}

fn answer_all(stream: &Stream, orders: impl Iterator<Item = ReceivedOrder>) {
    let _reporting = crash_report::send_to(stream);
    let session = LlvmSession::new();
    let mut compiler = Compiler::new(&session);
    for ReceivedOrder { request, dumps, is_traced, .. } in orders {
        if matches!(request, Request::Build { mode, .. } if mode.device == DeviceKind::Cpu) {
            warm_up_once();
        }
        let answer = catch_unwind(AssertUnwindSafe(|| {
            compiler.answer(&request, dumps, &Runtime { stream, is_traced })
        }));
        let answer = answer.unwrap_or_else(|panic| {
            let message =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(CompileError::Internal(message.unwrap_or("a pass panicked").into()))
        });
        send(stream, &Reply::Answer(answer.map(Into::into))).ok();
    }
}
