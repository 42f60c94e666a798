//! Loads and stores a record for each lane.
//!
//! Where the lanes' records lie close together, whole vectors are moved and shuffled. Otherwise each lane
//! moves its own record in one piece. No byte that an active lane does not write is ever written, and
//! nothing is read outside the span of what the active lanes read.

mod append;
mod load;
mod mover;
mod runs;
mod store;
mod window;

use self::load::Loaded;
use self::mover::Mover;
use self::store::SpanStore;
use super::interleaved::Groups;
use super::pack::Pack;
use super::records::Record;
use super::spill::Slots;
use crate::ir::{Op, Value};

/// What is known of the kernel's memory, and a count of the accesses that are slow.
pub struct Memory<'c> {
    /// The buffers whose stores should bypass the cache.
    streamed: Vec<Value<'c>>,
    /// Whether every global id fits an `int`.
    small_range: bool,
    pub gathers: u32,
    pub scatters: u32,
}

impl<'c> Memory<'c> {
    pub fn new(streamed: Vec<Value<'c>>, small_range: bool) -> Self {
        Self { streamed, small_range, gathers: 0, scatters: 0 }
    }

    pub fn emit(
        &mut self,
        pack: &mut Pack<'_, 'c>,
        groups: &mut Groups<'c>,
        slots: &mut Slots<'c>,
        record: &Record<'c>,
    ) {
        if record.members[0].1.op() == Op::Store {
            self.store(pack, groups, slots, record);
        } else {
            self.load(pack, groups, slots, record);
        }
    }

    fn load(
        &mut self,
        pack: &mut Pack<'_, 'c>,
        groups: &mut Groups<'c>,
        slots: &mut Slots<'c>,
        record: &Record<'c>,
    ) {
        let mover = Mover::new(pack, record);
        let guess = mover.guess(self.small_range);
        let loaded = match guess.as_ref().and_then(|guess| mover.span(guess)) {
            Some(span) => mover.load(slots, &span),
            None => {
                self.gathers += 1;
                Loaded { columns: mover.gather(slots, guess), records: None }
            }
        };
        if let Some(records) = loaded.records {
            groups.define_loaded(record, records);
        }
        for (column, &(_, load)) in loaded.columns.into_iter().zip(&record.members) {
            let column = pack.build.reinterpret(column, pack.widened(load.ty()));
            pack.define(load, column);
        }
    }

    fn store(
        &mut self,
        pack: &Pack<'_, 'c>,
        groups: &Groups<'c>,
        slots: &mut Slots<'c>,
        record: &Record<'c>,
    ) {
        let mover = Mover::new(pack, record);
        let records = mover.stored_records(groups);
        let is_streamed = self.streamed.contains(&record.address.root);
        let span = mover.guess(self.small_range).and_then(|guess| mover.span(&guess));
        match span.and_then(|span| SpanStore::choose(&mover, span, records, is_streamed)) {
            Some(store) => store.emit(slots),
            None if mover.appends() => mover.append(slots, records),
            None => {
                self.scatters += 1;
                mover.scatter(slots, records);
            }
        }
    }
}
