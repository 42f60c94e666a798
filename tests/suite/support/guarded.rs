//! Buffers between pages that cannot be touched, so that a stray access is a crash and not a matter of luck.

use std::ptr::NonNull;

use cruller::{Buffer, Context};
use memmap2::{MmapOptions, MmapRaw};

/// The end of a buffer that lies against its guard. Few sizes let both.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    Start,
    End,
}

/// A buffer that holds `bytes`. It is aligned to any element of which it has a whole number.
pub fn guarded_buffer(context: &Context, bytes: &[u8], edge: Edge) -> Buffer<u8> {
    let page = cruller_host::memory::page_size();
    let room = bytes.len().next_multiple_of(page);
    let mut pages = MmapOptions::new().len(page + room + page).map_anon().unwrap();
    let start = match edge {
        Edge::Start => page,
        Edge::End => page + room - bytes.len(),
    };
    pages[start..][..bytes.len()].copy_from_slice(bytes);
    let pages = MmapRaw::from(pages);
    let at = |offset| pages.as_mut_ptr().wrapping_add(offset);
    for guard in [0, page + room] {
        // SAFETY: the page is in our mapping, and nothing refers to it.
        assert_eq!(unsafe { libc::mprotect(at(guard).cast(), page, libc::PROT_NONE) }, 0);
    }
    // SAFETY: the mapping lives until the buffer is freed, and only the buffer uses it.
    let buffer = unsafe { context.buffer_in(NonNull::new(at(start)).unwrap(), bytes.len()) }.unwrap();
    buffer.on_free(move || drop(pages));
    buffer
}
