//! A helper process that its host does not notice, and the private socket between the two.

use std::ffi::{OsStr, c_int, c_void};
use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::SocketAddr;
pub use std::os::unix::net::{UnixListener as Listener, UnixStream as Stream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

/// Where a helper listens. The name is in no folder, so nothing is left behind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HelperAddress(String);

impl HelperAddress {
    /// Is refused once the helper has ended.
    pub fn connect(&self) -> io::Result<Stream> {
        let stream = Stream::connect_addr(&SocketAddr::from_abstract_name(&self.0)?)?;
        // Anyone may take the name once the helper has ended. The peer that Linux reports is the process that began to
        // listen, and that was this one, even though the helper holds the listener now.
        if peer(&stream) != Some(std::process::id()) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        Ok(stream)
    }
}

/// A helper's process, which may have ended since it was started.
pub struct StartedHelper {
    /// Where it listens.
    pub address: HelperAddress,
    /// Its id.
    pub process: u32,
}

/// The process that connected, or that began to listen.
pub fn peer(stream: &Stream) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let place = (&raw mut peer).cast();
    // SAFETY: `size` is that of what `place` points to.
    let status = unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut size)
    };
    (status == 0).then_some(peer.pid as u32)
}

/// A file that can be started as a helper.
#[derive(Clone, Debug)]
pub enum HelperFile {
    /// An executable.
    Program(PathBuf),
    /// A shared library. It is preloaded into another program, and its constructor must take the process over.
    Library(PathBuf),
}

impl HelperFile {
    /// The file that holds this very code.
    pub fn own_file() -> Self {
        // SAFETY: it only reads what the kernel gave the process.
        let program = loaded_file(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
        match loaded_file(Self::own_file as *const c_void as usize) {
            Some(path) if program.as_ref() != Some(&path) => Self::Library(path),
            // This still names the running program after another has taken its place on disk.
            _ => Self::Program("/proc/self/exe".into()),
        }
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        let (Self::Program(path) | Self::Library(path)) = self;
        path
    }

    /// Starts it as `name`, with a listener as its standard input, and with `variable` set to this process's id. It
    /// inherits the calling thread's cores and priority.
    pub fn start(&self, name: &str, variable: &str) -> io::Result<StartedHelper> {
        let address =
            HelperAddress(format!("{name}-{:x}", std::hash::RandomState::new().hash_one(std::process::id())));
        let listener = Listener::bind_addr(&SocketAddr::from_abstract_name(&address.0)?)?;
        let (program, library) = match self {
            Self::Program(path) => (path.clone(), None),
            // The C library can be run as a program, and is there wherever we are.
            Self::Library(path) => {
                let libc =
                    loaded_file(libc::getauxval as *const c_void as usize).ok_or(io::ErrorKind::NotFound)?;
                (libc, Some(File::open(path)?))
            }
        };
        let mut command = Command::new(program);
        command.arg0(name).env_clear().env(variable, std::process::id().to_string());
        if let Some(folders) = std::env::var_os("LD_LIBRARY_PATH") {
            command.env("LD_LIBRARY_PATH", folders);
        }
        // The streams that the helper has no use for get the listener too, as there may be no /dev/null.
        let stream = || listener.try_clone().map(|copy| Stdio::from(OwnedFd::from(copy)));
        command.stdin(stream()?).stderr(stream()?);
        match library {
            // A path in `LD_PRELOAD` can have no space, so the library goes as a descriptor: that of standard output.
            Some(file) => command.stdout(file).env("LD_PRELOAD", "/proc/self/fd/1"),
            None => command.stdout(stream()?),
        };
        let process = match spawn_orphan(&mut command) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => spawn_child(&mut command),
            spawned => spawned,
        };
        process.map(|process| StartedHelper { address, process })
    }
}

/// The program or library that holds `address`. The loader's name for it may be relative to a folder that the host has left.
fn loaded_file(address: usize) -> Option<PathBuf> {
    std::fs::read("/proc/self/maps").ok()?.split(|&byte| byte == b'\n').find_map(|line| {
        let (range, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let mut bounds =
            str::from_utf8(range).ok()?.split(['-', ' ']).map(|hex| usize::from_str_radix(hex, 16).ok());
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        let start = bounds.next()??;
        let end = bounds.next()??;
        (start..end).contains(&address).then(|| OsStr::from_bytes(path).into())
    })
}

/// Starts `command` through a go-between that ends at once, so that it is no child of ours. Gives its id.
///
/// The go-between shares our memory, so no page table is copied. It has no exit signal, so the host gets no `SIGCHLD`
/// for it, and the host's `wait` does not see it. The command could not be such a child itself: `exec` sets that signal.
fn spawn_orphan(command: &mut Command) -> io::Result<u32> {
    struct Handover<'a> {
        command: &'a mut Command,
        /// The go-between puts the id of what it has started here.
        process: u32,
    }

    /// Its exit status is 0, or else the `errno` of the failure.
    extern "C" fn go_between(handover: *mut c_void) -> c_int {
        // SAFETY: the thread that owns the handover is suspended until this ends.
        let handover = unsafe { &mut *handover.cast::<Handover>() };
        match handover.command.spawn() {
            Ok(child) => {
                handover.process = child.id();
                0
            }
            Err(error) => error.raw_os_error().unwrap_or(libc::EINVAL),
        }
    }

    let mut handover = Handover { command, process: 0 };
    let mut stack = Vec::<u128>::with_capacity(8 << 10);
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end.cast();
    let mut status = 0;
    // SAFETY: with `CLONE_VFORK` this thread waits while the go-between uses its thread-local state, the stack and the
    // handover. All signals are blocked meanwhile, so no handler of the host's runs there.
    let ended = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let child =
            libc::clone(go_between, top, libc::CLONE_VM | libc::CLONE_VFORK, (&raw mut handover).cast());
        let ended = if child < 0 { child } else { libc::waitpid(child, &mut status, libc::__WALL) };
        let ended = if ended < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        ended
    };
    ended.and(match libc::WEXITSTATUS(status) {
        // A go-between that was killed has no code, and may have started nothing.
        0 if handover.process == 0 => Err(io::ErrorKind::BrokenPipe.into()),
        0 => Ok(handover.process),
        code => Err(io::Error::from_raw_os_error(code)),
    })
}

/// For an emulator such as QEMU, which refuses the go-between. The host then has a child, which a thread of ours awaits.
fn spawn_child(command: &mut Command) -> io::Result<u32> {
    const WAITER_STACK_SIZE: usize = 64 << 10;
    let mut child = command.spawn()?;
    let process = child.id();
    crate::thread::spawn("cruller-wait", WAITER_STACK_SIZE, move || _ = child.wait())?;
    Ok(process)
}

/// Ends a helper at once.
pub fn kill(process: u32) {
    // SAFETY: no memory is involved.
    unsafe { libc::kill(process as libc::pid_t, libc::SIGKILL) };
}

/// Makes a helper let go of all that it inherited from its host, and gives it its listener.
///
/// # Safety
/// It closes every descriptor but the standard streams, so nothing else in the process may own one.
pub unsafe fn detach(name: &str) -> Listener {
    let name = std::ffi::CString::new(name).expect("a helper's name has no NUL");
    // SAFETY: the caller vouches for the descriptors, and each pointer is to a value of the type that the call takes.
    unsafe {
        // A signal for the host's terminal or group, which the host may well survive, must not reach us.
        libc::setsid();
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        libc::chdir(c"/".as_ptr());
        if libc::syscall(libc::SYS_close_range, 3, c_int::MAX, 0) != 0 {
            for descriptor in 3..libc::sysconf(libc::_SC_OPEN_MAX).min(1 << 20) {
                libc::close(descriptor as c_int);
            }
        }
        // Writes to stderr must succeed. A failed one, as the process aborts, would replace the `errno` that tells why.
        if let Ok(null) = File::options().write(true).open("/dev/null") {
            libc::dup2(null.as_raw_fd(), libc::STDERR_FILENO);
        }
        for resource in [libc::RLIMIT_AS, libc::RLIMIT_DATA, libc::RLIMIT_NOFILE] {
            let mut limit = std::mem::zeroed();
            libc::getrlimit(resource, &mut limit);
            libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        }
        libc::signal(libc::SIGTERM, libc::SIG_DFL);
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
    }
    // When memory runs out, the kernel should take us and not the host.
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    // SAFETY: standard input is open, and nothing else uses it.
    unsafe { Listener::from_raw_fd(libc::STDIN_FILENO) }
}

/// Whether this program runs with rights that whoever started it lacks, so that its variables are not to be trusted.
pub fn is_privileged() -> bool {
    // SAFETY: it only reads what the kernel gave the process.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Ends the process without running any destructor or exit handler.
pub fn end() -> ! {
    // SAFETY: no memory is involved.
    unsafe { libc::_exit(0) }
}

/// Lowers the calling thread's priority for good.
pub fn lower_priority(by: i32) {
    // SAFETY: no memory is involved. On Linux this changes the calling thread alone.
    unsafe { libc::nice(by) };
}

/// Another process, whose end can be waited for.
pub struct WatchedProcess {
    id: libc::pid_t,
    /// Linux has these from 5.3 on.
    descriptor: Option<OwnedFd>,
}

impl WatchedProcess {
    /// Watches the process with this id.
    pub fn new(process: u32) -> Self {
        let id = process as libc::pid_t;
        // SAFETY: a result that is not negative is a new descriptor.
        let descriptor = unsafe {
            let descriptor = libc::syscall(libc::SYS_pidfd_open, id, 0) as c_int;
            (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor))
        };
        Self { id, descriptor }
    }

    /// Whether the process has ended, after a wait of at most `time`.
    pub fn ends_within(&self, time: Duration) -> bool {
        let descriptor = self.descriptor.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        poll(descriptor, libc::POLLIN, time) || self.is_gone()
    }

    fn is_gone(&self) -> bool {
        // SAFETY: signal 0 sends nothing, and only checks that the process exists.
        let status = unsafe { libc::kill(self.id, 0) };
        status != 0 && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
    }
}

/// Has Linux kill this process unless it keeps putting that off. So it ends even if a signal has stopped it.
pub struct Watchdog(c_int);

impl Watchdog {
    /// The timer is not armed until it is first put off. `None` if no timer can be had.
    pub fn new() -> Option<Self> {
        let mut timer = 0;
        // SAFETY: zeros are a valid event, and each pointer is to a value of the type that the call takes. The C
        // library has its own function only from 2.34 on.
        let status = unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_SIGNAL;
            event.sigev_signo = libc::SIGKILL;
            libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &raw mut event, &raw mut timer)
        };
        (status == 0).then_some(Self(timer))
    }

    /// Sets the end for so many seconds from now.
    pub fn put_off(&self, seconds: u32) {
        let time = |seconds: u32| libc::timespec { tv_sec: seconds.into(), tv_nsec: 0 };
        let once = libc::itimerspec { it_interval: time(0), it_value: time(seconds) };
        // SAFETY: the setting is valid for the call, and the old one is not asked for.
        unsafe {
            libc::syscall(libc::SYS_timer_settime, self.0, 0, &raw const once, std::ptr::null_mut::<c_void>())
        };
    }
}

/// Whether the other end has been closed.
pub fn has_hung_up(stream: &Stream) -> bool {
    poll(stream.as_raw_fd(), libc::POLLRDHUP, Duration::ZERO)
}

fn poll(fd: c_int, events: i16, time: Duration) -> bool {
    // SAFETY: the one record is valid for the call.
    unsafe { libc::poll(&mut libc::pollfd { fd, events, revents: 0 }, 1, time.as_millis() as c_int) > 0 }
}
