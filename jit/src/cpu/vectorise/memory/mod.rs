//! Loads and stores a record for each lane.
//!
//! Where the lanes' records lie close together, whole vectors are moved and shuffled. Otherwise each lane
//! moves its own record in one piece. No byte that an active lane does not write is ever written, and
//! nothing outside local memory is read beyond the span of what the active lanes read.

mod append;
mod lines;
mod load;
mod mover;
mod pieces;
mod runs;
mod store;
mod window;

use self::mover::Mover;
use self::pieces::Pieces;
use self::store::SpanStore;
use super::interleaved::ShortVectors;
use super::pack::Pack;
use super::records::Record;
use super::spill::SpillSlots;
use super::tickets::enqueues;
use crate::ir::{Op, Value};

/// A kernel's further scatters are loops, which keeps its compile short.
const MOST_UNROLLED_SCATTERS: u32 = 32;

/// What is known of the kernel's memory, and a count of the accesses that are slow.
pub struct MemoryEmitter<'c> {
    /// The buffers whose stores should bypass the cache.
    streamed: Vec<Value<'c>>,
    /// Whether every global id fits an `int`.
    small_range: bool,
    pub gathers: u32,
    pub scatters: u32,
}

impl<'c> MemoryEmitter<'c> {
    pub fn new(streamed: Vec<Value<'c>>, small_range: bool) -> Self {
        Self { streamed, small_range, gathers: 0, scatters: 0 }
    }

    pub fn emit(
        &mut self,
        pack: &mut Pack<'_, 'c>,
        short_vectors: &mut ShortVectors<'c>,
        slots: &mut SpillSlots<'c>,
        record: &Record<'c>,
    ) {
        if record.members[0].1.op() == Op::Store {
            self.store(pack, short_vectors, slots, record);
        } else {
            self.load(pack, short_vectors, slots, record);
        }
    }

    fn load(
        &mut self,
        pack: &mut Pack<'_, 'c>,
        short_vectors: &mut ShortVectors<'c>,
        slots: &mut SpillSlots<'c>,
        record: &Record<'c>,
    ) {
        let mover = Mover::new(pack, record, self.small_range);
        let loaded = match mover.likely_span() {
            Some(span) => mover.load(slots, &span),
            None => {
                self.gathers += 1;
                mover.gather(slots)
            }
        };
        if let Some(records) = loaded.records {
            short_vectors.define_loaded(record, records);
        }
        for (column, &(_, load)) in loaded.columns.into_iter().zip(&record.members) {
            let column = pack.build.reinterpret(column, pack.widened(load.ty()));
            pack.define(load, column);
        }
    }

    fn store(
        &mut self,
        pack: &Pack<'_, 'c>,
        short_vectors: &ShortVectors<'c>,
        slots: &mut SpillSlots<'c>,
        record: &Record<'c>,
    ) {
        let mover = Mover::new(pack, record, self.small_range);
        let records = mover.stored_records(short_vectors);
        let is_streamed = self.streamed.contains(&record.address.root);
        match mover.likely_span().and_then(|span| SpanStore::choose(&mover, span, records, is_streamed)) {
            Some(store) => store.emit(slots),
            None if enqueues(record.members[0].1) => mover.enqueue(slots, records),
            None if mover.appends() => mover.append(slots, records),
            None => {
                self.scatters += 1;
                let pieces = Pieces::ways(&mover).next();
                if !pack.is_steady || self.scatters > MOST_UNROLLED_SCATTERS {
                    mover.scatter(slots, records);
                } else if let Some(pieces) = pieces {
                    pack.do_if_likely(
                        pieces.guesses_hold(),
                        || pieces.store(records),
                        || mover.scatter(slots, records),
                    );
                } else {
                    mover.scatter_unrolled(slots, records);
                }
            }
        }
    }
}
