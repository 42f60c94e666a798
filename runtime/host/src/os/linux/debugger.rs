//! Tells a debugger about generated code, through gdb's JIT interface.
//!
//! The debugger finds a list of symbol files by the name of its head, and breaks in a function that is called after each
//! change. So it costs next to nothing without one, and serves one that attaches later or reads a core dump.

use std::ptr::null_mut;

use parking_lot::Mutex;

use super::process::is_forked_child;

// Another generator of code in the same program has these symbols too. So ours are weak, which Rust cannot say.
std::arch::global_asm!(
    ".pushsection .data.cruller_debugger, \"aw\"",
    ".balign 8",
    ".weak __jit_debug_descriptor",
    "__jit_debug_descriptor: .long 1, 0",
    ".quad 0, 0",
    ".popsection",
    ".pushsection .text.cruller_debugger, \"ax\"",
    ".balign 4",
    ".weak __jit_debug_register_code",
    "__jit_debug_register_code: ret",
    ".popsection",
);

#[expect(improper_ctypes, reason = "a debugger reads only the start of an entry")]
unsafe extern "C" {
    static mut __jit_debug_descriptor: JitDescriptor;
    safe fn __jit_debug_register_code();
}

/// An empty entry that stays in the list for good, with all of ours behind it. Other JITs in the process add their
/// entries at the head, under locks of their own, so they and we never write the same link. This lock guards ours.
static ANCHOR: Mutex<Option<Registration>> = Mutex::new(None);

/// gdb's `jit_descriptor`.
#[repr(C)]
struct JitDescriptor {
    version: u32,
    action: u32,
    changed: *mut CodeEntry,
    first: *mut CodeEntry,
}

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

/// gdb's `jit_code_entry`, and then the owner of its bytes.
#[repr(C)]
struct CodeEntry {
    next: *mut CodeEntry,
    previous: *mut CodeEntry,
    start: *const u8,
    size: u64,
    file: Vec<u8>,
}

impl CodeEntry {
    /// Puts a new entry where `link` points.
    ///
    /// # Safety
    /// `link` must be the `next` of `previous`, or the list's `first` if that is null, and the lock must be held.
    unsafe fn insert(file: Vec<u8>, previous: *mut Self, link: *mut *mut Self) -> *mut Self {
        let start = file.as_ptr();
        let size = file.len() as u64;
        // SAFETY: each entry lives for as long as it is in the list.
        unsafe {
            let next = *link;
            let entry = Box::into_raw(Box::new(Self { next, previous, start, size, file }));
            if !next.is_null() {
                (*next).previous = entry;
            }
            *link = entry;
            entry
        }
    }
}

/// A symbol file, which debuggers know of until this is dropped.
pub struct Registration(*mut CodeEntry);

// SAFETY: the entry's links are touched only under the lock.
unsafe impl Send for Registration {}
// SAFETY: a shared reference gives access only to the file.
unsafe impl Sync for Registration {}

impl Registration {
    /// `file` is a 64-bit ELF executable whose addresses are those of the code in memory.
    ///
    /// # Safety
    /// The code must be a whole [allocation](super::executable::allocate), and outlive the result.
    pub unsafe fn new(file: Vec<u8>, _code: &[u8]) -> Self {
        let mut anchor = ANCHOR.lock();
        // SAFETY: the lock is held, and the anchor is never freed.
        unsafe {
            let first = &raw mut __jit_debug_descriptor.first;
            let anchor =
                anchor.get_or_insert_with(|| Self(CodeEntry::insert(empty_like(&file), null_mut(), first))).0;
            let entry = CodeEntry::insert(file, anchor, &raw mut (*anchor).next);
            notify(REGISTER, entry);
            Self(entry)
        }
    }

    /// The bytes that it was made from.
    pub fn file(&self) -> &[u8] {
        // SAFETY: the entry lives as long as this, and only its links ever change.
        unsafe { &(*self.0).file }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // The lock may be held by a thread that did not survive the fork.
        if is_forked_child() {
            return;
        }
        let _guard = ANCHOR.lock();
        // SAFETY: the lock is held. The entry came from a box, and lies behind the anchor.
        unsafe {
            let CodeEntry { next, previous, .. } = *self.0;
            (*previous).next = next;
            if !next.is_null() {
                (*next).previous = previous;
            }
            notify(UNREGISTER, self.0);
            drop(Box::from_raw(self.0));
        }
    }
}

/// # Safety
/// The lock must be held.
unsafe fn notify(action: u32, entry: *mut CodeEntry) {
    // SAFETY: only a debugger reads these two.
    unsafe {
        __jit_debug_descriptor.action = action;
        __jit_debug_descriptor.changed = entry;
    }
    __jit_debug_register_code();
}

/// An empty ELF file for the same machine as `file`. It is only a header, with its kind, version and size filled in.
fn empty_like(file: &[u8]) -> Vec<u8> {
    const KIND_AND_VERSION: usize = 24;
    const SIZE_FIELD: usize = 52;
    const SIZE: u8 = 64;
    let mut header = file[..KIND_AND_VERSION].to_vec();
    header.resize(SIZE.into(), 0);
    header[SIZE_FIELD] = SIZE;
    header
}

/// Whether a debugger, or another tracer such as `strace`, is attached to the process now.
pub fn is_attached() -> bool {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    let tracer = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"TracerPid:"));
    tracer.is_some_and(|id| id.trim_ascii() != b"0")
}
