//! Copies and fills of the host's memory. One core cannot use all of its bandwidth, so the workers share large ones.

use cruller_host::processor::copy_past_the_cache;

use crate::device::{DeviceError, ExpectedTime, Turn};
use crate::pitched::{Extent, Pitched, Subdivision, merged, overlap, volume};
use crate::workers::{Help, Workers};

/// A transfer of at most this size is so quick that the thread which enqueues it may as well do it.
pub(crate) const BRIEF_BYTES: usize = 32 << 10;
/// A smaller transfer is over before a worker could join in.
const WORTH_SHARING: usize = 1 << 20;
const PIECE_BYTES: usize = 128 << 10;
/// Long enough for `memcpy` to reach its speed, and short enough to stay in the L1 cache.
const RUN_BYTES: usize = 8 << 10;

/// Begins a command that has this thread move `bytes`.
pub(crate) fn begin(turn: &Turn, bytes: usize) -> Result<(), DeviceError> {
    if bytes > BRIEF_BYTES {
        turn.may_block()?;
    }
    (turn.begin)(if bytes < WORTH_SHARING { ExpectedTime::Short } else { ExpectedTime::Long });
    Ok(())
}

/// # Safety
/// Both boxes must be valid, and no other thread may write either, or read the second.
pub(crate) unsafe fn copy(workers: &Workers, from: Pitched, to: Pitched, extent: Extent) {
    // SAFETY: the caller's promise is the same.
    unsafe { copy_with(std::ptr::copy, workers, from, to, extent) }
}

/// Like [`copy`], into staging memory that a GPU reads next. Long rows bypass the cache, as the CPU will not read them.
///
/// # Safety
/// As for [`copy`].
pub(crate) unsafe fn stage(workers: &Workers, from: Pitched, to: Pitched, extent: Extent) {
    let copy_row = if extent[0] < RUN_BYTES { std::ptr::copy } else { copy_past_the_cache };
    // SAFETY: the caller's promise, and the host has no pointer into our memory.
    unsafe { copy_with(copy_row, workers, from, to, extent) }
}

/// # Safety
/// As for [`copy`]. `copy_row` must accept each pair of rows.
unsafe fn copy_with(
    copy_row: unsafe fn(*const u8, *mut u8, usize),
    workers: &Workers,
    from: Pitched,
    to: Pitched,
    extent: Extent,
) {
    let ([from, to], extent) = merged([from, to], extent);
    let copy_piece = |origin, piece: Extent| {
        for (from, to) in from.at(origin).rows(piece).zip(to.at(origin).rows(piece)) {
            // SAFETY: each is a row of its box.
            unsafe { copy_row(from.pointer(), to.pointer(), piece[0]) };
        }
    };
    // A host may read a buffer into the very memory that it gave for that buffer. Threads would then race.
    if overlap(&from.span(extent), &to.span(extent)) {
        return copy_piece([0; 3], extent);
    }
    for_each_piece(workers, extent, PIECE_BYTES, copy_piece);
}

/// Repeats `pattern` along each row.
///
/// # Safety
/// The box must be valid, its rows must hold whole patterns, and no other thread may use it.
pub(crate) unsafe fn fill(workers: &Workers, to: Pitched, extent: Extent, pattern: &[u8]) {
    let ([to], extent) = merged([to], extent);
    let pattern = shortest_period(pattern);
    for_each_piece(workers, extent, PIECE_BYTES.next_multiple_of(pattern.len()), |origin, piece| {
        for row in to.at(origin).rows(piece) {
            // SAFETY: the piece starts and ends with a whole pattern.
            unsafe { fill_row(row.pointer(), piece[0], pattern) };
        }
    });
}

/// Halves `pattern` for as long as its halves are equal. The result fills memory with the same bytes.
pub(crate) fn shortest_period(mut pattern: &[u8]) -> &[u8] {
    while let (first, second) = pattern.split_at(pattern.len() / 2)
        && first == second
    {
        pattern = first;
    }
    pattern
}

/// # Safety
/// `row` must be valid for `width` bytes, which are a whole number of patterns.
unsafe fn fill_row(row: *mut u8, width: usize, pattern: &[u8]) {
    // SAFETY: each write ends within the row, and each copy reads only what has been written.
    unsafe {
        if let &[byte] = pattern {
            return row.write_bytes(byte, width);
        }
        row.copy_from_nonoverlapping(pattern.as_ptr(), pattern.len());
        // Each copy doubles what is filled, until its source would no longer fit in the cache.
        let mut done = pattern.len();
        let mut run = pattern.len();
        while done < width {
            row.add(done).copy_from_nonoverlapping(row, run.min(width - done));
            done += run;
            if done <= RUN_BYTES {
                run = done;
            }
        }
    }
}

fn for_each_piece(
    workers: &Workers,
    extent: Extent,
    piece_bytes: usize,
    work: impl Fn(Extent, Extent) + Sync,
) {
    if volume(extent) < WORTH_SHARING {
        return work([0; 3], extent);
    }
    let pieces = Subdivision::new(extent, piece_bytes);
    let shared = workers.share(pieces.count(), Help::AtOnce, &|batches| {
        for index in batches.flatten() {
            let (origin, piece) = pieces.get(index);
            work(origin, piece);
        }
    });
    shared.expect("only `Help::Together` can fail");
}
