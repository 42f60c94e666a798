//! Gathers a block's neighbouring accesses into records.
//!
//! The scalariser has split every `float4` into four floats. Four loads whose addresses differ only by
//! constants are one record again here, and so are a struct's fields or `p[3 * i]` to `p[3 * i + 2]`.

use rustc_hash::{FxHashMap, FxHashSet};

use super::shape::Shapes;
use crate::ir::{Address, Block, Op, Value, space};

/// A cache line.
const MAX_RECORD_BYTES: i64 = 64;
/// Loads further apart than this do not share a record.
const MAX_GAP_BYTES: i64 = 16;
/// The most batches that may wait for more neighbours. This keeps huge blocks linear.
const MAX_OPEN_BATCHES: usize = 32;

/// The same few elements, for each lane at its own address.
pub struct Record<'c> {
    pub address: Address<'c>,
    pub offset: i64,
    pub element_bytes: u32,
    /// Elements from the first to the last, gaps included. Stores have no gaps.
    pub length: u32,
    /// Each load or store, with its element's index.
    pub members: Vec<(u32, Value<'c>)>,
}

impl Record<'_> {
    /// Whether it has several elements, and one member for each.
    pub fn is_whole(&self) -> bool {
        self.length > 1 && self.members.iter().map(|&(index, _)| index).eq(0..self.length)
    }
}

#[derive(Default)]
pub struct Records<'c> {
    /// By the instruction whose place the record takes: the first load, or the last store.
    pub by_position: FxHashMap<Value<'c>, Record<'c>>,
    pub members: FxHashSet<Value<'c>>,
}

impl<'c> Records<'c> {
    fn close(&mut self, batches: impl IntoIterator<Item = Batch<'c>>) {
        for batch in batches {
            batch.cut_into(self);
        }
    }
}

#[derive(Clone, Copy)]
struct BatchedAccess<'c> {
    instruction: Value<'c>,
    position: usize,
    offset: i64,
}

/// Accesses of one kind and size at one address but for constants, which nothing between them disturbs.
struct Batch<'c> {
    address: Address<'c>,
    is_store: bool,
    element_bytes: i64,
    accesses: Vec<BatchedAccess<'c>>,
}

pub fn records<'c>(shapes: &Shapes<'c>, block: Block<'c>) -> Records<'c> {
    let mut records = Records::default();
    let mut open: Vec<Batch<'c>> = Vec::new();
    for (position, instruction) in block.instructions().enumerate() {
        if !instruction.is_plain_access() {
            if instruction.may_read() || instruction.may_write() {
                records.close(open.drain(..));
            }
            continue;
        }
        let (address, offset) = shapes.address(instruction.pointer());
        let ty = instruction.accessed_type();
        let is_store = instruction.op() == Op::Store;
        let element_bytes = block.function().layout().size(ty) as i64;
        let is_own = |batch: &Batch<'c>| {
            batch.address == address && batch.is_store == is_store && batch.element_bytes == element_bytes
        };
        let disturbs = |batch: &mut Batch<'c>| match (batch.is_store, is_store) {
            (false, false) => false,
            // A load that is still to come would move up past this store, wherever it reads.
            (false, true) => may_share_memory(batch.address.root, address.root),
            _ if batch.address == address => batch.accesses.iter().any(|access| {
                access.offset < offset + element_bytes && offset < access.offset + batch.element_bytes
            }),
            _ => may_share_memory(batch.address.root, address.root),
        };
        records.close(open.extract_if(.., disturbs));

        let is_whole_bytes = ty.is_scalar() && matches!(ty.bits(), 8 | 16 | 32 | 64);
        if is_whole_bytes && shapes.is_varying(instruction) {
            let access = BatchedAccess { instruction, position, offset };
            match open.iter_mut().find(|batch| is_own(batch)) {
                Some(batch) => batch.accesses.push(access),
                None => open.push(Batch { address, is_store, element_bytes, accesses: vec![access] }),
            }
            if open.len() > MAX_OPEN_BATCHES {
                records.close([open.remove(0)]);
            }
        }
    }
    records.close(open);
    records
}

fn may_share_memory<'c>(a: Value<'c>, b: Value<'c>) -> bool {
    let is_own_object = |root: Value<'c>| root.op() == Op::Alloca || root.is_global_variable();
    let is_known = |root: Value<'c>| is_own_object(root) || root.is_parameter();
    let is_exclusive = |root: Value<'c>| is_own_object(root) || root.is_noalias_parameter();
    let differ = a != b && is_known(a) && is_known(b) && (is_exclusive(a) || is_exclusive(b));
    // One buffer may be passed both as `global` and as `constant`.
    let memory = |root: Value<'c>| {
        root.ty().address_space().filter(|&own| own != space::CONSTANT).unwrap_or(space::GLOBAL)
    };
    memory(a) == memory(b) && !differ
}

impl<'c> Batch<'c> {
    /// The bytes of each vector, where these are loads from an array of vectors of halves. A stencil's taps must not
    /// share a record then, since only whole vectors stay in memory's order.
    fn vector_of_halves(&self) -> Option<i64> {
        let bytes = self.address.terms.iter().map(|term| term.scale.saturating_abs()).min()?;
        let loads_halves = !self.is_store && self.accesses[0].instruction.ty().is_half();
        (loads_halves && matches!(bytes, 4 | 8 | 16 | 32)).then_some(bytes)
    }

    /// Makes a record of each run of accesses that lie close together.
    fn cut_into(mut self, records: &mut Records<'c>) {
        self.accesses.sort_by_key(|access| access.offset);
        let size = self.element_bytes;
        let reach = if self.is_store { size } else { MAX_GAP_BYTES };
        let is_near = |a: &BatchedAccess<'c>, b: &BatchedAccess<'c>| {
            b.offset - a.offset <= reach && (b.offset - a.offset) % size == 0
        };
        let most_bytes = self.vector_of_halves().unwrap_or(MAX_RECORD_BYTES);
        for mut run in self.accesses.chunk_by(is_near) {
            while let Some(first) = run.first() {
                let (taken, rest) =
                    run.split_at(run.partition_point(|access| access.offset - first.offset < most_bytes));
                self.add_record(taken, records);
                run = rest;
            }
        }
    }

    /// `accesses` are in the order of their offsets.
    fn add_record(&self, accesses: &[BatchedAccess<'c>], records: &mut Records<'c>) {
        let offset = accesses[0].offset;
        let index_of = |access: &BatchedAccess<'c>| ((access.offset - offset) / self.element_bytes) as u32;
        let record = Record {
            address: self.address.clone(),
            offset,
            element_bytes: self.element_bytes as u32,
            length: index_of(&accesses[accesses.len() - 1]) + 1,
            members: accesses.iter().map(|access| (index_of(access), access.instruction)).collect(),
        };
        let place = if self.is_store {
            accesses.iter().max_by_key(|access| access.position)
        } else {
            accesses.iter().min_by_key(|access| access.position)
        };
        records.members.extend(accesses.iter().map(|access| access.instruction));
        records.by_position.insert(place.expect("a record has a member").instruction, record);
    }
}
