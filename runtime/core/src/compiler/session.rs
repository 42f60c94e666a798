//! One compile's talk with the compiler. Each request holds all that it needs, so a new compiler can take it up.

use std::fmt::Display;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use cruller_abi::{CompileError, Note, Request};
use cruller_host::helper::Stream;
use cruller_tiers::Urgency;
use cruller_wire::{CompileOrder, Greeting, Reply, receive, send};
use serde::de::DeserializeOwned;
use tracing::span::EnteredSpan;

use super::installed::Installed;
use super::{CompileEvent, CompilerClient};

/// How often a compile that is under way is asked whether it is still wanted.
const TICK: Duration = Duration::from_millis(2);
/// The compiler may end under a request that is not at fault: another compile has crashed, or someone has killed it. So
/// the request is made again, but not for ever, since the system's out-of-memory killer may be what ends it each time.
const MOST_LOSSES: u32 = 100;
const MOST_TIME_LOST: Duration = Duration::from_secs(30);
/// The errors that mean that the compiler's process has ended.
const ENDINGS: [ErrorKind; 4] = [
    ErrorKind::UnexpectedEof,
    ErrorKind::ConnectionReset,
    ErrorKind::ConnectionRefused,
    ErrorKind::BrokenPipe,
];

pub(crate) struct Session<'a> {
    compiler: &'a CompilerClient,
    urgency: Urgency,
    wanted: &'a dyn Fn() -> bool,
    connection: Option<Connection>,
}

struct Connection {
    stream: Stream,
    has_greeted: bool,
}

impl Drop for Connection {
    /// Closing would not do, as a child that the host has forked may hold the descriptor too.
    fn drop(&mut self) {
        self.stream.shutdown(Shutdown::Both).ok();
    }
}

impl<'a> Session<'a> {
    pub(super) fn new(compiler: &'a CompilerClient, urgency: Urgency, wanted: &'a dyn Fn() -> bool) -> Self {
        Self { compiler, urgency, wanted, connection: None }
    }

    /// `T` is what the request says that it gives.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request<'_>) -> Result<T, CompileError> {
        let installed = self.compiler.installed()?;
        let began = Instant::now();
        let mut losses = 0;
        let answer = loop {
            let error = match self.exchange(installed, request, began + self.compiler.deadline) {
                Ok(answer) => break answer?,
                Err(error) => error,
            };
            let has_greeted = self.connection.take().is_some_and(|connection| connection.has_greeted);
            let cannot_run = |why: &dyn Display| {
                CompileError::Transient(format!("cannot run {}: {why}", installed.path().display()))
            };
            losses += 1;
            match error.kind() {
                _ if !(self.wanted)() => return Err(CompileError::Abandoned),
                ErrorKind::TimedOut => {
                    installed.give_up();
                    let reason =
                        format!("the compiler passed OCL_COMPILE_DEADLINE, of {:?}", self.compiler.deadline);
                    return Err(CompileError::TooLarge(reason));
                }
                kind if !ENDINGS.contains(&kind) => return Err(cannot_run(&error)),
                _ if losses < MOST_LOSSES && (losses == 1 || began.elapsed() < MOST_TIME_LOST) => {
                    tracing::debug!("the compiler has ended, so it is asked again");
                }
                // A compiler that never sent its greeting has not seen this kernel, so the kernel is not at fault.
                _ if !has_greeted => {
                    return Err(cannot_run(&"it ends as it starts, so it is damaged or memory is short"));
                }
                _ => {
                    let reason =
                        format!("the compiler ended {losses} times before it answered; memory may be short");
                    return Err(CompileError::TooLarge(reason));
                }
            }
        };
        postcard::from_bytes(&answer).map_err(|error| CompileError::Internal(error.to_string()))
    }

    /// The outer error is the connection's, and the inner one the compiler's.
    fn exchange(
        &mut self,
        installed: &'static Installed,
        request: &Request<'_>,
        deadline: Instant,
    ) -> io::Result<Result<Vec<u8>, CompileError>> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection { stream: installed.connect()?, has_greeted: false },
        };
        let Connection { stream, has_greeted } = self.connection.insert(connection);
        stream.set_read_timeout(Some(TICK))?;
        stream.set_write_timeout(Some(TICK))?;
        let mut polling = PollingStream { stream, deadline, wanted: self.wanted };
        let is_traced = tracing::enabled!(tracing::Level::DEBUG);
        let is_background = self.urgency == Urgency::Background;
        // The order is sent before the greeting is read, which saves a round trip. If that fails, the greeting may tell
        // why.
        let sent = send(
            &mut polling,
            &CompileOrder { request, dumps: self.compiler.dumps, is_traced, is_background },
        );
        let mut replies = BufReader::new(polling);
        if !*has_greeted {
            let greeting: Greeting = receive(&mut replies)?;
            if greeting.label != installed.label {
                let reason = format!(
                    "{} has been replaced by another release since it was found",
                    installed.path().display()
                );
                return Ok(Err(CompileError::NoCompiler(reason)));
            }
            *has_greeted = true;
        }
        sent?;

        let mut phases = Phases::default();
        loop {
            match receive(&mut replies)? {
                Reply::Answer(answer) => return Ok(answer.map(|bytes| bytes.into_vec())),
                Reply::Note(Note::Dump(text)) => self.compiler.tell(CompileEvent::Dump(&text)),
                Reply::Note(Note::UsesPch(uses_pch)) => {
                    phases.outermost.record("pch", uses_pch);
                }
                Reply::Note(Note::PhaseStarts(name)) => {
                    phases.open.push(tracing::debug_span!("phase", name).entered())
                }
                Reply::Note(Note::PhaseEnds) => drop(phases.open.pop()),
                Reply::Note(Note::Remark(remark)) => tracing::info!("{remark}"),
            }
        }
    }
}

/// The spans of the compiler's phases.
struct Phases {
    outermost: tracing::Span,
    open: Vec<EnteredSpan>,
}

impl Default for Phases {
    fn default() -> Self {
        Self { outermost: tracing::Span::current(), open: Vec::new() }
    }
}

impl Drop for Phases {
    /// A compiler that dies leaves some open, and the innermost must end first.
    fn drop(&mut self) {
        self.open.drain(..).rev().for_each(drop);
    }
}

/// Reads and writes for as long as the compile is wanted and within its deadline.
struct PollingStream<'a> {
    stream: &'a Stream,
    deadline: Instant,
    wanted: &'a dyn Fn() -> bool,
}

impl PollingStream<'_> {
    fn retry(&self, mut attempt: impl FnMut(&Stream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            match attempt(self.stream) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                moved => return moved,
            }
            if !(self.wanted)() || Instant::now() > self.deadline {
                return Err(ErrorKind::TimedOut.into());
            }
        }
    }
}

impl Read for PollingStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(|mut stream| stream.read(buffer))
    }
}

impl Write for PollingStream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
