//! A stand-in for the i915 kernel driver. Preloaded into a process, it answers for `/dev/dri/renderD128`, and
//! runs each submission on the simulator. Intel's OpenCL driver and Cruller's hardware device both run on it.
//! A refusal ends the process, with its reason on standard error.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `I915_STAND_IN_DEVICE_ID` | The PCI id to claim, in hexadecimal |
//! | `I915_STAND_IN_REPORT` | A file that gets one line of JSON for each submission |
//! | `I915_STAND_IN_CONTRARY` | If set, turns on all of the simulator's `SimOptions` |
//!
//! C declares `open` and `ioctl` as variadic. On x86-64 a third integer argument travels the same either way.

mod node;

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::os::fd::BorrowedFd;

use parking_lot::Mutex;

use self::node::RenderNode;

static NODE: Mutex<RenderNode> = Mutex::new(RenderNode::new());

/// The inodes of the memory files that stand for the node; a descriptor's number could be reused.
static INODES: Mutex<Vec<u64>> = Mutex::new(Vec::new());

fn inode(fd: c_int) -> Option<u64> {
    let mut status = std::mem::MaybeUninit::uninit();
    // SAFETY: `fstat` fills the structure when it succeeds.
    unsafe { (libc::fstat(fd, status.as_mut_ptr()) == 0).then(|| status.assume_init().st_ino) }
}

/// # Safety
/// As for the C library's `open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the caller passes a C string, which is handed on or replaced with a literal.
    unsafe {
        if path.is_null() || CStr::from_ptr(path) != c"/dev/dri/renderD128" {
            return libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags, mode) as c_int;
        }
        let fd = libc::memfd_create(c"i915-stand-in".as_ptr(), libc::MFD_CLOEXEC);
        INODES.lock().extend(inode(fd));
        fd
    }
}

macro_rules! aliases_of_open {
    ($($name:ident),*) => {$(
        /// # Safety
        /// As for the C library's `open`.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
            // SAFETY: the same contract.
            unsafe { open(path, flags, mode) }
        }
    )*};
}

aliases_of_open!(open64, __open_2, __open64_2);

/// # Safety
/// As for the C library's `ioctl`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the caller passes the structure that the request names.
    unsafe {
        if !inode(fd).is_some_and(|inode| INODES.lock().contains(&inode)) {
            return libc::syscall(libc::SYS_ioctl, fd, request, argument) as c_int;
        }
        let answer = NODE.lock().answer(BorrowedFd::borrow_raw(fd), request as u8, argument);
        answer.map_or_else(
            |error| {
                *libc::__errno_location() = error;
                -1
            },
            |()| 0,
        )
    }
}
