//! The commands that are on one device's streams, and have not ended yet.
//!
//! The device tells nobody when it has done one. A thread that waits or polls finds out and ends it. For the rest, one
//! watcher polls the streams: seldom if that only frees memory, and closely if a callback or another device waits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard, ReentrantMutex};

use super::node::{Node, Nodes};
use super::runners::IDLE_TICKS;
use super::start;
use super::state::QueueState;
use crate::command::Command;
use crate::device::{DeviceError, Stream, StreamPoint};
use crate::{Error, Result};

const LONGEST_PAUSE: Duration = Duration::from_micros(500);
/// Polling slows a thread that is adding to the stream, so a growing stream is polled only once it has this many
/// commands.
const WORTH_RETIRING: usize = 256;
/// A close watch backs off: each pause is the time that the watch has lasted, divided by this.
const PAUSES_PER_WAIT: u32 = 16;
/// No sleep is shorter than this, so a shorter pause only yields.
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(crate) struct InFlight {
    state: Mutex<InFlightState>,
    /// Wakes the watcher.
    awaited: Condvar,
    /// Held while commands are ended, so that they end in order. Ending one may run a callback that waits for another.
    retiring: ReentrantMutex<()>,
}

#[derive(Default)]
struct InFlightState {
    /// Only streams that have a command in flight.
    streams: Vec<BusyStream>,
    has_watcher: bool,
    /// While someone waits for a command, the position up to which streams are polled closely, and since when.
    close_watch: Option<(u64, Instant)>,
}

struct BusyStream {
    stream: Arc<dyn Stream>,
    commands: VecDeque<InFlightCommand>,
    /// The position of the last command that is not small.
    last_large: u64,
    /// Whether a command has come since the watcher last looked.
    is_growing: bool,
}

struct InFlightCommand {
    position: u64,
    node: Arc<Node>,
    /// Keeps the buffers and the code alive.
    command: Box<Command>,
    started: Result<()>,
}

/// The first command of a stream, once it has an outcome.
struct Done {
    stream: usize,
    position: u64,
    outcome: Result<(), DeviceError>,
}

impl InFlightState {
    fn index_of(&self, stream: &Arc<dyn Stream>) -> Option<usize> {
        self.streams.iter().position(|busy| Arc::ptr_eq(&busy.stream, stream))
    }

    /// The oldest command of each stream that the watcher should poll now.
    fn due(&mut self) -> Vec<StreamPoint> {
        let is_close = self.close_watch.is_some();
        let mut due = Vec::new();
        for BusyStream { stream, commands, is_growing, .. } in &mut self.streams {
            let has_grown = std::mem::take(is_growing);
            if !has_grown || is_close || commands.len() > WORTH_RETIRING {
                due.push(StreamPoint { stream: stream.clone(), position: commands[0].position });
            }
        }
        due
    }

    /// Removes the oldest command that the device is known to have done, and returns it with its outcome.
    fn take_done(&mut self) -> Option<(InFlightCommand, Result<()>)> {
        // Outcomes arrive while the streams are scanned. So a scan may miss a command and yet find a later one that
        // waited for it on another stream. Scanning until nothing older turns up keeps them in order.
        let mut found = self.oldest_done()?;
        while self.streams.len() > 1
            && let Some(older) = self.oldest_done().filter(|older| older.position < found.position)
        {
            found = older;
        }
        let Done { stream: index, outcome, .. } = found;
        let command = self.streams[index].commands.pop_front()?;
        if self.streams[index].commands.is_empty() {
            self.streams.swap_remove(index);
        }
        Some((command, outcome.map_err(Error::from)))
    }

    fn oldest_done(&self) -> Option<Done> {
        let done = self.streams.iter().enumerate().filter_map(|(index, busy)| {
            let position = busy.commands[0].position;
            Some(Done { stream: index, position, outcome: busy.stream.outcome(position)? })
        });
        done.min_by_key(|done| done.position)
    }
}

impl InFlight {
    /// For each stream, how many commands would delay a new one needlessly, given that it `follows` these points
    /// anyway. If they are all small they count as none, since moving to another stream would take longer than they do.
    pub(super) fn unrelated_loads<const N: usize>(
        &self,
        streams: [Option<&Arc<dyn Stream>>; N],
        follows: &[StreamPoint],
    ) -> [usize; N] {
        let state = self.state.lock();
        let load = |stream| {
            let followed = follows.iter().find(|point| point.is_on(stream)).map_or(0, |point| point.position);
            let BusyStream { commands, last_large, .. } = &state.streams[state.index_of(stream)?];
            let unrelated = commands.partition_point(|command| command.position <= followed);
            commands
                .get(unrelated)
                .filter(|first| first.position <= *last_large)
                .map(|_| commands.len() - unrelated)
        };
        streams.map(|stream| stream.and_then(load).unwrap_or(0))
    }

    /// Must be called before a command goes on `stream`. It marks the end of the last one if anyone could wait for
    /// that, so that the wait does not include the new command.
    pub(super) fn make_way(&self, stream: &Arc<dyn Stream>) {
        let state = self.state.lock();
        let last = state.index_of(stream).and_then(|index| state.streams[index].commands.back());
        let needs_mark = last.is_some_and(|last| last.node.observers.load(Ordering::Relaxed) > 0);
        drop(state);
        if needs_mark {
            stream.mark();
        }
    }

    /// Notes a command whose work has been put on `stream`, and returns the point at which it ends.
    pub(super) fn add(
        self: &Arc<Self>,
        stream: &Arc<dyn Stream>,
        node: &Arc<Node>,
        command: Box<Command>,
        started: Result<()>,
    ) -> StreamPoint {
        let mut state = self.state.lock();
        let index = state.index_of(stream).unwrap_or_else(|| {
            state.streams.push(BusyStream {
                stream: stream.clone(),
                commands: VecDeque::new(),
                last_large: 0,
                is_growing: true,
            });
            state.streams.len() - 1
        });
        let point = StreamPoint::end_of(stream);
        let busy = &mut state.streams[index];
        busy.is_growing = true;
        if !command.is_small() {
            busy.last_large = point.position;
        }
        busy.commands.push_back(InFlightCommand {
            position: point.position,
            node: node.clone(),
            command,
            started,
        });
        if !state.has_watcher {
            state.has_watcher = true;
            drop(state);
            let in_flight = self.clone();
            node.context().runners().watch(move |_| in_flight.watch());
        }
        point
    }

    pub(super) fn watch_closely(&self, position: u64) {
        let mut state = self.state.lock();
        let until = state.close_watch.map_or(position, |(until, _)| until.max(position));
        state.close_watch = Some((until, Instant::now()));
        self.awaited.notify_one();
    }

    /// Ends the commands that the device is known to have done, and returns those that this makes ready.
    pub(super) fn retire(&self) -> Nodes {
        let _in_order = self.retiring.lock();
        let mut ready = Nodes::new();
        let take_done = || self.state.lock().take_done();
        while let Some((InFlightCommand { node, command, started, .. }, outcome)) = take_done() {
            start::end(&node, command, started.and(outcome), &mut ready);
        }
        ready
    }

    /// Like [`Self::retire`], but leaves them to a thread that is at it already.
    pub(super) fn try_retire(&self) -> Nodes {
        self.retiring.try_lock().map_or_else(Nodes::new, |_held| self.retire())
    }

    /// The watcher's job.
    fn watch(&self) {
        let mut state = self.state.lock();
        let mut idle_ticks = 0;
        while idle_ticks < IDLE_TICKS || !state.streams.is_empty() {
            idle_ticks = if state.streams.is_empty() { idle_ticks + 1 } else { 0 };
            let first = state.streams.iter().map(|busy| busy.commands[0].position).min();
            state.close_watch.take_if(|(until, _)| first.is_none_or(|first| first > *until));
            let pause =
                state.close_watch.map_or(LONGEST_PAUSE, |(_, since)| since.elapsed() / PAUSES_PER_WAIT);
            if pause < SHORTEST_SLEEP {
                MutexGuard::unlocked(&mut state, std::thread::yield_now);
            } else {
                self.awaited.wait_for(&mut state, pause.min(LONGEST_PAUSE));
            }
            let oldest = state.due();
            MutexGuard::unlocked(&mut state, || {
                oldest.into_iter().for_each(|point| point.stream.poll(point.position));
                QueueState::run_now(self.try_retire());
            });
        }
        state.has_watcher = false;
    }
}
