//! When a compile kills the process, its own connection is told why. Other connections only see the process end, and
//! their compiles are asked for again.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use cruller_abi::CompileError;
use cruller_host::helper::{self, Stream};
use cruller_wire::{Reply, frame};

const FAULTS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT];
const HANDLER_STACK_SIZE: usize = 64 << 10;

/// The replies are encoded in advance, since a signal handler may not allocate.
struct Replies {
    crashed: Vec<u8>,
    out_of_memory: Vec<u8>,
}

static REPLIES: OnceLock<Replies> = OnceLock::new();

thread_local! {
    static CONNECTION: Cell<Option<c_int>> = const { Cell::new(None) };
    /// The handler needs a stack of its own, as the fault may be that the thread's own stack is full.
    static HANDLER_STACK: Box<[u8]> = vec![0; HANDLER_STACK_SIZE].into();
}

pub fn prepare_process() {
    let reply = |error| frame(&Reply::Answer(Err(error)));
    REPLIES.get_or_init(|| Replies {
        crashed: reply(CompileError::Internal("the compiler crashed".into())),
        out_of_memory: reply(CompileError::TooLarge("the compiler ran out of memory".into())),
    });
    cruller_jit::on_fatal_error(report_fatal_error);
    // SAFETY: the handler calls only what is safe in one.
    unsafe {
        let handler = report_fault as extern "C" fn(c_int) as usize;
        let action =
            libc::sigaction { sa_sigaction: handler, sa_flags: libc::SA_ONSTACK, ..std::mem::zeroed() };
        for signal in FAULTS {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

pub fn prepare_thread() {
    let start = HANDLER_STACK.with(|stack| stack.as_ptr().cast_mut().cast());
    // SAFETY: the memory lives as long as the thread, and nothing else uses it.
    unsafe {
        libc::sigaltstack(
            &libc::stack_t { ss_sp: start, ss_flags: 0, ss_size: HANDLER_STACK_SIZE },
            std::ptr::null_mut(),
        )
    };
}

/// A crash of this thread is reported to `stream` while the result lives.
pub fn send_to(stream: &Stream) -> impl Drop {
    struct Listening;
    impl Drop for Listening {
        fn drop(&mut self) {
            CONNECTION.set(None);
        }
    }
    CONNECTION.set(Some(stream.as_raw_fd()));
    Listening
}

extern "C" fn report_fault(_signal: c_int) {
    // A failed allocation leads straight to an abort or to the use of a null pointer, so `errno` still tells of it.
    let lacks_memory = std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
    let replies = REPLIES.get().expect("they are made before the handler is set");
    reply_and_exit(if lacks_memory { &replies.out_of_memory } else { &replies.crashed })
}

extern "C" fn report_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    reply_and_exit(&frame(&Reply::Answer(Err(CompileError::Internal(reason.into())))))
}

fn reply_and_exit(reply: &[u8]) -> ! {
    if let Some(connection) = CONNECTION.get() {
        // SAFETY: the bytes are valid for the call, and the descriptor is open while it is noted.
        unsafe { libc::write(connection, reply.as_ptr().cast(), reply.len()) };
    }
    helper::end()
}
