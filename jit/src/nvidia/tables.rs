//! Copies small `constant` tables that are looked up by data to shared memory, once for each of its banks.
//!
//! The cache has 32 banks too. When a warp looks up 32 words at random, three or four fall in the same bank, and take
//! turns. PTX's constant space is worse, with a turn for each word. Here each lane has a bank to itself.

use cruller_abi::nvidia::LOCAL_MEMORY;
use cruller_abi::{KnownArg, Specialisation};
use inkwell::module::Module;

use super::shared;
use crate::ir::{Address, Builder, Flow, Function, Op, Value, space};
use crate::kernel::{Hook, LOCAL_MEM_FENCE, Query};

const WORD: u64 = 4;
/// With half as many copies as banks, two lanes at most take turns.
const COPIES: [u64; 2] = [32, 16];
/// The words that one store fills.
const WORDS_AT_ONCE: u64 = 4;
/// Fewer lookups for each work-item would not pay for the copying. One in a loop counts as this many.
const LEAST_LOOKUPS: usize = 16;
/// How far back an index is followed.
const DEPTH: u32 = 6;

pub struct Tables<'c> {
    tables: Vec<ConstantTable<'c>>,
    copies: u64,
}

struct ConstantTable<'c> {
    /// A parameter or a variable.
    start: Value<'c>,
    words: u64,
    lookups: Vec<Lookup<'c>>,
}

struct Lookup<'c> {
    load: Value<'c>,
    address: Address<'c>,
    offset: i64,
}

impl<'c> Tables<'c> {
    /// The tables that are worth copying, if there are any and all fit.
    pub fn of(kernel: Function<'c>, facts: &Specialisation) -> Option<Self> {
        let flow = Flow::of(kernel)?;
        let parameters = kernel.parameters();
        let bytes_in = |start: Value<'c>| match parameters.iter().position(|&each| each == start) {
            Some(index) => facts.arg(index).and_then(KnownArg::bytes),
            None => start.is_global_variable().then(|| kernel.layout().size(start.held_type())),
        };
        let mut tables: Vec<ConstantTable<'c>> = Vec::new();
        for lookup in kernel.instructions().filter_map(|load| Lookup::of(kernel, load)) {
            let start = lookup.address.root;
            if let Some(table) = tables.iter_mut().find(|table| table.start == start) {
                table.lookups.push(lookup);
            } else if let Some(bytes) =
                bytes_in(start).filter(|&bytes| bytes > 0 && bytes.is_multiple_of(WORD))
            {
                tables.push(ConstantTable { start, words: bytes / WORD, lookups: vec![lookup] });
            }
        }
        let is_in_loop =
            |lookup: &Lookup<'c>| flow.number(lookup.load.block()).and_then(|at| flow.loop_of[at]).is_some();
        tables.retain(|table| table.lookups.len() >= LEAST_LOOKUPS || table.lookups.iter().any(is_in_loop));
        let bytes: u64 = tables.iter().map(|table| table.room() * WORD).sum();
        let copies = COPIES.into_iter().find(|&copies| (1..=LOCAL_MEMORY / copies).contains(&bytes))?;
        Some(Self { tables, copies })
    }

    /// Notes the sizes of the tables that are arguments.
    pub fn rely_on_sizes(&self, kernel: Function<'c>, relied_on: &mut Specialisation) {
        for (parameter, fact) in kernel.parameters().into_iter().zip(&mut relied_on.args) {
            if let Some(table) = self.tables.iter().find(|table| table.start == parameter) {
                *fact = Some(KnownArg::Bytes(table.words * WORD));
            }
        }
    }

    /// The kernel must run in blocks of this shape afterwards.
    pub fn copy(self, module: &Module<'c>, kernel: Function<'c>, [width, height, _]: [u32; 3]) {
        let build = Builder::new(kernel);
        let copies = self.copies as i64;
        let start = kernel.after_variables();
        let id = |axis| build.resize(Hook::Range(Query::LocalId, axis).call(build.before(start)), 32, false);
        let thread = build.add(id(0), build.scale(id(1), width.into()));
        let bank = build.scale(build.and(thread, build.i32(copies - 1)), WORD as i64);
        for table in &self.tables {
            let room = build.int_type(32).array(table.room() * self.copies);
            let copy = shared::add_variable(module, room, WORDS_AT_ONCE * WORD);
            table.fill(build.before(start), copy, self.copies, thread, width * height);
            let own = build.offset(copy, build.resize(bank, 64, false));
            for lookup in &table.lookups {
                lookup.redirect(&build, own, table.room(), copies);
            }
        }
        Hook::Barrier.call_with(build.before(start), &[build.i32(LOCAL_MEM_FENCE)]);
    }
}

impl<'c> ConstantTable<'c> {
    /// The words set aside for one copy. An index wraps round within them, since a stray one would fault in shared memory.
    fn room(&self) -> u64 {
        self.words.next_power_of_two()
    }

    /// Threads that are left over repeat the last store.
    fn fill(&self, build: &Builder<'c>, copy: Value<'c>, copies: u64, thread: Value<'c>, threads: u32) {
        let word = build.int_type(32);
        let stores_per_word = (copies / WORDS_AT_ONCE) as i64;
        let stores = self.words as i64 * stores_per_word;
        for first in (0..stores).step_by(threads as usize) {
            let store =
                build.intrinsic("umin", word, &[build.add(thread, build.i32(first)), build.i32(stores - 1)]);
            let index = build.binary(Op::UDiv, store, build.i32(stores_per_word));
            let words =
                build.splat(build.load(word, build.index(word, self.start, index)), WORDS_AT_ONCE as u32);
            build.store(words, build.index(words.ty(), copy, store));
        }
    }
}

impl<'c> Lookup<'c> {
    fn of(kernel: Function<'c>, load: Value<'c>) -> Option<Self> {
        let is_within_a_word = || kernel.layout().size(load.ty()) <= load.align().min(WORD);
        let reads_a_constant = load.op() == Op::Load
            && load.is_plain_access()
            && load.pointer().ty().address_space() == Some(space::CONSTANT);
        let (address, offset) = (reads_a_constant && is_within_a_word())
            .then(|| Address::of(load.pointer(), |_| None, &|_| false))?;
        address.terms.iter().any(|term| is_data(term.value, DEPTH)).then_some(Self { load, address, offset })
    }

    /// `own` is the thread's copy of the first word.
    fn redirect(&self, build: &Builder<'c>, own: Value<'c>, room: u64, copies: i64) {
        let build = build.before(self.load);
        let terms = self
            .address
            .terms
            .iter()
            .map(|term| build.scale(build.resize(term.value, 32, term.signed), term.scale));
        let bytes = terms.fold(build.i32(self.offset), |sum, term| build.add(sum, term));
        let [word, byte] = [(room - 1) * WORD, WORD - 1].map(|mask| build.and(bytes, build.i32(mask as i64)));
        let place = build.resize(build.or(build.scale(word, copies), byte), 64, false);
        self.load.set_operand(0, build.offset(own, place));
        self.load.set_align(self.load.align().min(WORD));
    }
}

/// Whether `value` follows from something that was loaded, and not just from counters and ids.
fn is_data(value: Value<'_>, depth: u32) -> bool {
    value.op() == Op::Load
        || value.is_instruction()
            && depth > 0
            && value.operands().take(2).any(|operand| is_data(operand, depth - 1))
}
