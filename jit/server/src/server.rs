//! Gives each connection a thread, and decides when the process ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cruller_host::helper::{self, Listener, Stream, Watchdog, WatchedProcess};
use parking_lot::Mutex;

use crate::{connection, crash_report};

const IDLE_LIFETIME: Duration = Duration::from_secs(10);
/// A compile that nobody wants stops at its next pass. If that takes longer than this, the pass may never end, and only
/// the end of the process can stop it. The runtime then asks again for whatever else was under way.
const TIME_TO_GIVE_UP: Duration = Duration::from_secs(2);
/// A compiler that is stopped cannot see its host end, and holds up every compile.
const MOST_SECONDS_STOPPED: u32 = 3;
/// In bytes. A thread's heap would otherwise grow by a system call for each page.
const HEAP_STEP: i32 = 8 << 20;
const TICK: Duration = Duration::from_millis(250);

struct Server {
    listener: Listener,
    host: u32,
    state: Mutex<ServerState>,
}

struct ServerState {
    /// Threads that wait for a connection. They are kept, as their stacks and heaps are then warm.
    listening: usize,
    /// Each with the moment at which the runtime was first seen to have hung up.
    connections: Vec<(Arc<Stream>, Option<Instant>)>,
    last_used: Instant,
}

pub fn serve(listener: Listener, host: u32) -> ! {
    crash_report::prepare_process();
    // SAFETY: no memory is involved.
    unsafe { libc::mallopt(libc::M_TOP_PAD, HEAP_STEP) };
    let state = ServerState { listening: 0, connections: Vec::new(), last_used: Instant::now() };
    let server: &Server = Box::leak(Box::new(Server { listener, host, state: Mutex::new(state) }));
    let host = WatchedProcess::new(host);
    let watchdog = Watchdog::new();
    let has_threads = server.add_thread(&mut server.state.lock());
    if has_threads {
        loop {
            if let Some(watchdog) = &watchdog {
                watchdog.put_off(MOST_SECONDS_STOPPED);
            }
            if host.ends_within(TICK) || !server.state.lock().is_of_use() {
                break;
            }
        }
    }
    helper::end()
}

impl Server {
    fn add_thread(&'static self, state: &mut ServerState) -> bool {
        let has_started = connection::compile_thread().spawn(|| self.listen()).is_ok();
        state.listening += usize::from(has_started);
        has_started
    }

    fn listen(&'static self) {
        crash_report::prepare_thread();
        while let Ok((stream, _)) = self.listener.accept() {
            // The compiler reads files with the host's rights, so it serves nobody else.
            if helper::peer(&stream) != Some(self.host) {
                continue;
            }
            let stream = Arc::new(stream);
            self.opened(&stream);
            connection::serve(&stream);
            let mut state = self.state.lock();
            state.connections.retain(|(other, _)| !Arc::ptr_eq(other, &stream));
            state.last_used = Instant::now();
            state.listening += 1;
        }
        helper::end()
    }

    /// Notes a new connection, and keeps a thread listening. So no compile waits for another, unless no thread can be had.
    fn opened(&'static self, stream: &Arc<Stream>) {
        let mut state = self.state.lock();
        state.connections.push((stream.clone(), None));
        state.listening -= 1;
        if state.listening == 0 {
            self.add_thread(&mut state);
        }
    }
}

impl ServerState {
    fn is_of_use(&mut self) -> bool {
        let is_stuck = |(stream, since): &mut (Arc<Stream>, Option<Instant>)| {
            helper::has_hung_up(stream) && since.get_or_insert_with(Instant::now).elapsed() > TIME_TO_GIVE_UP
        };
        let is_idle = self.connections.is_empty() && self.last_used.elapsed() > IDLE_LIFETIME;
        !is_idle && !self.connections.iter_mut().any(is_stuck)
    }
}
