//! The threads that compile, and how they stop.
//!
//! Clang and LLVM recurse on what they are given, so they run only on our own large stacks. A caller
//! never queues behind another compile: if no thread is idle, it gets a new one.
//!
//! LLVM builds statics lazily, and `exit` destroys them before it calls any handler that was registered
//! earlier. So compiles are drained by the main thread's TLS destructor, which runs first of all, and,
//! for an `exit` on another thread, by handlers that are registered after compiles.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Address space only: pages are touched as they are needed.
const STACK_SIZE: usize = 256 << 20;
/// Enough to let the host's threads go first. Much more would starve promotions on a busy machine.
const BACKGROUND_NICENESS: i32 = 2;
const IDLE_LIFETIME: Duration = Duration::from_secs(10);
/// By this many compiles LLVM has built the statics that it will ever use.
const EXIT_HANDLERS: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Someone is waiting.
    Normal,
    Background,
}

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    jobs: VecDeque<Job>,
    idle: usize,
}

struct State {
    pools: [Pool; 2],
    unfinished: usize,
    finished: u32,
}

static STATE: Mutex<State> = Mutex::new(State {
    pools: [const { Pool { jobs: VecDeque::new(), idle: 0 } }; 2],
    unfinished: 0,
    finished: 0,
});
static WORK: [Condvar; 2] = [const { Condvar::new() }; 2];
static ALL_FINISHED: Condvar = Condvar::new();
static EXITING: AtomicBool = AtomicBool::new(false);
/// The process that the threads belong to; 0 before the first compile.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Runs `work` on a compiler thread and waits for it. A panic becomes an error.
pub fn run<T: Send>(priority: Priority, work: impl FnOnce() -> T + Send) -> Result<T, String> {
    let (span, dispatch) = (tracing::Span::current(), tracing::dispatcher::get_default(Clone::clone));
    let (sender, receiver) = sync_channel(1);
    let job: Box<dyn FnOnce() + Send + '_> = Box::new(move || {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            tracing::dispatcher::with_default(&dispatch, || span.in_scope(work))
        }));
        drop(span);
        // The receiver below waits for this.
        let _ = sender.send(outcome);
    });
    // SAFETY: only the lifetime changes. This function returns once the job has been dropped unrun, or
    // has sent its outcome, by which time it has consumed `work` and all that it borrowed.
    submit(priority, unsafe { std::mem::transmute::<Box<dyn FnOnce() + Send + '_>, Job>(job) })?;
    receiver.recv().map_err(|_| "the compiler's thread ended".to_owned())?.map_err(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("internal compiler error: {}", message.unwrap_or("a pass panicked"))
    })
}

/// Whether the process is on its way out, so that a compile should stop at its next step.
pub fn is_exiting() -> bool {
    EXITING.load(Ordering::Relaxed)
}

fn submit(priority: Priority, job: Job) -> Result<(), String> {
    match OWNER.compare_exchange(0, std::process::id(), Ordering::Relaxed, Ordering::Relaxed) {
        Ok(_) => drain_at_exit(),
        Err(owner) if owner == std::process::id() => {}
        Err(_) => {
            return Err("the compiler cannot run in a process that was forked after it had started".into());
        }
    }
    watch_main_thread();
    let mut state = STATE.lock();
    if is_exiting() {
        return Err("the process is exiting, and the compiler has shut down".into());
    }
    let pool = &mut state.pools[priority as usize];
    if pool.idle <= pool.jobs.len() {
        cruller_host::thread::spawn("cruller-compile", STACK_SIZE, move || serve(priority))
            .map_err(|error| format!("no thread for the compiler: {error}"))?;
        pool.idle += 1;
    }
    pool.jobs.push_back(job);
    state.unfinished += 1;
    drop(state);
    WORK[priority as usize].notify_one();
    Ok(())
}

fn serve(priority: Priority) {
    if priority == Priority::Background {
        // SAFETY: no memory is involved. On Linux this changes the calling thread alone.
        unsafe { libc::nice(BACKGROUND_NICENESS) };
    }
    let mut state = STATE.lock();
    loop {
        let Some(job) = state.pools[priority as usize].jobs.pop_front() else {
            let timed_out = WORK[priority as usize].wait_for(&mut state, IDLE_LIFETIME).timed_out();
            let pool = &mut state.pools[priority as usize];
            if timed_out && pool.jobs.is_empty() {
                pool.idle -= 1;
                return;
            }
            continue;
        };
        state.pools[priority as usize].idle -= 1;
        MutexGuard::unlocked(&mut state, job);
        state.pools[priority as usize].idle += 1;
        state.unfinished -= 1;
        if state.finished < EXIT_HANDLERS && !is_exiting() {
            state.finished += 1;
            drain_at_exit();
        }
        ALL_FINISHED.notify_all();
    }
}

extern "C" fn drain() {
    // A forked child has none of the threads, and may have inherited the lock while it was held.
    if OWNER.load(Ordering::Relaxed) != std::process::id() {
        return;
    }
    let mut state = STATE.lock();
    EXITING.store(true, Ordering::Relaxed);
    ALL_FINISHED.wait_while(&mut state, |state| state.unfinished > 0);
}

fn drain_at_exit() {
    // SAFETY: `drain` stays mapped, as the library is never unloaded.
    unsafe { libc::atexit(drain) };
}

extern "C" fn watch_main_thread() {
    struct DrainOnDrop;
    impl Drop for DrainOnDrop {
        fn drop(&mut self) {
            drain();
        }
    }
    thread_local!(static WATCH: DrainOnDrop = const { DrainOnDrop });
    // SAFETY: `gettid` has no preconditions.
    if unsafe { libc::gettid() } as u32 == std::process::id() {
        // This fails only once the destructor has run.
        let _ = WATCH.try_with(|_| ());
    }
}

/// An engine may never build from its main thread, but that is where libraries are loaded.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = watch_main_thread;

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn niceness() -> i32 {
        // SAFETY: no memory is involved, and adding 0 changes nothing.
        unsafe { libc::nice(0) }
    }

    #[test]
    fn background_jobs_run_only_slightly_below_the_host() {
        let host = niceness();
        assert_eq!(run(Priority::Normal, niceness), Ok(host));
        assert_eq!(run(Priority::Background, niceness), Ok((host + 2).min(19)));
        assert_eq!(run(Priority::Normal, niceness), Ok(host));
    }

    #[test]
    fn no_job_waits_for_another() {
        let priorities = [Priority::Background, Priority::Normal, Priority::Normal, Priority::Normal];
        let all_running = Barrier::new(priorities.len());
        std::thread::scope(|scope| {
            let all_running = &all_running;
            let callers = priorities
                .map(|priority| scope.spawn(move || run(priority, || all_running.wait().is_leader())));
            assert_eq!(
                callers.map(|caller| caller.join().unwrap()).iter().filter(|led| **led == Ok(true)).count(),
                1
            );
        });
    }

    #[test]
    fn a_panic_is_an_error() {
        assert_eq!(
            run(Priority::Normal, || panic!("a bug")),
            Err::<(), _>("internal compiler error: a bug".into())
        );
    }
}
