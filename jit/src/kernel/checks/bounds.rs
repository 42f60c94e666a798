//! Follows each pointer from the buffer or array that it was made from, wherever it points on the way.
//!
//! A pointer's bounds are three integers, which take the same steps as the pointer: through indexing, phis, selects,
//! casts and calls. They never rest on an address, so no variable is kept from moving to registers.
//!
//! A pointer that is read from a buffer or made from an integer may point anywhere, even into the host's memory. It is
//! only tested for null.

use cruller_abi::Implicit;
use cruller_abi::checks::{FaultRecord, UNBOUNDED};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Checker, label, shadows, tables};
use crate::ir::{Builder, Function, Op, Value, space};
use crate::kernel::Hook;

/// No memory lies below this address on any device.
const NULL_PAGE: i64 = 4096;

/// Where a pointer lies in its array. Each field is an `i64`.
#[derive(Clone, Copy)]
pub struct Bounds<'c> {
    /// The bytes from the array's start to the pointer, wrapping.
    pub offset: Value<'c>,
    pub capacity: Value<'c>,
    /// A [`FaultRecord::subject`], with [`shadows::FLAG`] above it.
    pub subject: Value<'c>,
}

impl<'c> Bounds<'c> {
    pub const WORDS: usize = 3;

    pub fn words(self) -> [Value<'c>; 3] {
        [self.offset, self.capacity, self.subject]
    }

    /// Takes each field from `word`, which is given the field's index in [`Self::words`].
    pub fn from_fn(word: impl FnMut(usize) -> Value<'c>) -> Self {
        let [offset, capacity, subject] = std::array::from_fn(word);
        Self { offset, capacity, subject }
    }

    pub fn select(build: &Builder<'c>, condition: Value<'c>, then: Self, otherwise: Self) -> Self {
        Self::from_fn(|at| match (then.words()[at], otherwise.words()[at]) {
            (then, otherwise) if then == otherwise => then,
            (then, otherwise) => build.select(condition, then, otherwise),
        })
    }

    fn constant(build: &Builder<'c>, words: [u64; 3]) -> Self {
        Self::from_fn(|at| build.i64(words[at] as i64))
    }

    /// Bounds that every access passes.
    fn none(build: &Builder<'c>) -> Self {
        Self::constant(build, [UNBOUNDED[0], UNBOUNDED[1], FaultRecord::NULL.into()])
    }

    fn are_none(self) -> bool {
        self.capacity.as_int() == Some(UNBOUNDED[1] as i64)
    }

    /// All memory but the page of null.
    fn above_null(build: &Builder<'c>, address: Value<'c>) -> Self {
        Self {
            offset: build.sub(address, build.i64(NULL_PAGE)),
            capacity: build.i64(i64::MAX),
            ..Self::none(build)
        }
    }

    /// The bounds of a pointer whose origin is lost. Private and local memory may start at address 0.
    pub fn unknown(build: &Builder<'c>, pointer: Value<'c>) -> Self {
        match pointer.ty().address_space() {
            Some(space::PRIVATE | space::LOCAL) => Self::none(build),
            _ => Self::above_null(build, build.reinterpret(pointer, build.int_type(64))),
        }
    }
}

/// Builds the bounds of one function's pointers, as they are asked for.
pub struct Tracker<'a, 'c> {
    program: &'a Checker<'a, 'c>,
    function: Function<'c>,
    known: FxHashMap<Value<'c>, Bounds<'c>>,
    /// The integers that may lead from one array to another.
    address_derived: FxHashSet<Value<'c>>,
}

impl<'a, 'c> Tracker<'a, 'c> {
    pub(super) fn new(program: &'a Checker<'a, 'c>, function: Function<'c>) -> Self {
        let mut tracker = Self {
            program,
            function,
            known: FxHashMap::default(),
            address_derived: address_derived(function),
        };
        match program.own_parameters.get(&function) {
            Some(&own) => tracker.take_from_caller(own),
            None => tracker.take_from_launch(),
        }
        tracker
    }

    pub fn has_shadows(&self) -> bool {
        self.program.has_shadows
    }

    fn take_from_launch(&mut self) {
        let info = self.program.info;
        let kernel = self.function;
        let build = Builder::new(self.function);
        let first_implicit = info.args.len() - info.implicit_args.len();
        let implicit = |wanted| {
            let at = info.implicit_args.iter().position(|&arg| arg == wanted)?;
            Some(kernel.parameter(first_implicit + at))
        };
        for index in 0..first_implicit {
            let of_struct = || Some(build.i64(kernel.layout().size(kernel.by_value_type(index)?) as i64));
            if let Some(capacity) = implicit(Implicit::Capacity(index)).or_else(of_struct) {
                let offset = implicit(Implicit::Offset(index)).unwrap_or(build.i64(0));
                let subject = build.i64(self.subject(Some(&label::name_of_argument(info, index))) as i64);
                self.known.insert(kernel.parameter(index), Bounds { offset, capacity, subject });
            }
        }
    }

    fn take_from_caller(&mut self, own: usize) {
        let parameters = self.function.parameters();
        let pointers = parameters[..own].iter().filter(|parameter| parameter.ty().is_pointer());
        for (&pointer, words) in pointers.zip(parameters[own + 1..].chunks(Bounds::WORDS)) {
            self.known.insert(pointer, Bounds::from_fn(|at| words[at]));
        }
    }

    /// Fills in the arguments that [`super::pass_bounds_to`] has added to a real call.
    pub fn pass_arguments(&mut self, call: Value<'c>, location: Value<'c>) {
        let own = self.program.own_parameters[&call.defined_callee().expect("the call is a real one")];
        let pointers = call.operands().take(own).filter(|argument| argument.ty().is_pointer());
        let words: Vec<_> = pointers.flat_map(|pointer| self.bounds(pointer).words()).collect();
        call.set_operand(own, location);
        for (at, word) in (own + 1..).zip(words) {
            call.set_operand(at, word);
        }
        if call.ty().is_pointer() {
            // This makes the place for the result's bounds, even if nothing reads them.
            self.bounds(call);
        }
    }

    pub fn pass_result(&mut self, ret: Value<'c>) {
        let build = Builder::new(self.function);
        let bounds = self.bounds(ret.operand(0));
        let place = *self.function.parameters().last().expect("the function has a place for them");
        for (word, at) in bounds.words().into_iter().zip(0..) {
            build.before(ret).store(word, build.offset_by(place, 8 * at));
        }
    }

    /// The bounds are built just after the pointer, so they dominate all of its uses.
    pub fn bounds(&mut self, pointer: Value<'c>) -> Bounds<'c> {
        if let Some(&known) = self.known.get(&pointer) {
            return known;
        }
        let bounds = self.derive(pointer);
        self.known.insert(pointer, bounds);
        bounds
    }

    fn derive(&mut self, pointer: Value<'c>) -> Bounds<'c> {
        let build = Builder::new(self.function);
        if pointer.is_instruction() {
            build.after(pointer);
        }
        let name = pointer.label(label::NAME);
        let whole = |bytes: u64, subject: u64| Bounds::constant(&build, [0, bytes, subject]);
        let held_bytes = || build.function().layout().size(pointer.held_type());
        match pointer.operation() {
            Op::Alloca => {
                let flag = if shadows::is_shadowed(pointer) { shadows::FLAG } else { 0 };
                whole(held_bytes(), self.subject(name.as_ref().map(|(name, _)| name.as_str())) | flag)
            }
            Op::Call if let Some((name, bytes @ 1..)) = &name => whole(*bytes, self.subject(Some(name))),
            Op::Call if let Some((name, _)) = &name => {
                let bounds = self.bounds(pointer.operand(0));
                let flag = build.after(pointer).and(bounds.subject, build.i64(shadows::FLAG as i64));
                Bounds { subject: build.or(flag, build.i64(self.subject(Some(name)) as i64)), ..bounds }
            }
            Op::Freeze | Op::AddrSpaceCast => self.bounds(pointer.operand(0)),
            Op::Gep if !pointer.operands().any(|index| self.address_derived.contains(&index)) => {
                self.step(pointer)
            }
            Op::Phi => self.merge(pointer),
            Op::Select => {
                let [then, otherwise] = [1, 2].map(|at| self.bounds(pointer.operand(at)));
                Bounds::select(build.after(pointer), pointer.operand(0), then, otherwise)
            }
            Op::Load if tables::is_read_from_a_table(pointer) => {
                tables::recall(self, &self.program.table_entries, pointer)
            }
            Op::Load | Op::ExtractValue => shadows::recall(self, pointer),
            Op::Call if pointer.defined_callee().is_some() => returned_by(&build, pointer),
            Op::Call if let Some(Hook::CastTo(_)) = Hook::of(pointer) => self.bounds(pointer.operand(0)),
            // An image's texels and `printf`'s buffer are tested by the code that uses them.
            Op::Call if Hook::of(pointer).is_some() => Bounds::none(&build),
            Op::None if pointer.is_global_variable() => {
                // The builtins' own tables have no name among the program's.
                let subject = self.program.texts.number_of(&label::name_of_global(pointer));
                subject.map_or(Bounds::none(&build), |subject| whole(held_bytes(), subject.into()))
            }
            Op::None if pointer.is_parameter() => Bounds::none(&build),
            Op::None => Bounds::above_null(&build, build.i64(0)),
            _ if pointer.is_constant() => Bounds::none(&build),
            _ => Bounds::unknown(&build, pointer),
        }
    }

    fn subject(&self, name: Option<&str>) -> u64 {
        name.and_then(|name| self.program.texts.number_of(name)).unwrap_or(FaultRecord::NAMELESS).into()
    }

    fn step(&mut self, gep: Value<'c>) -> Bounds<'c> {
        let build = Builder::new(self.function);
        let base = self.bounds(gep.operand(0));
        let (constant, scaled) = self.function.layout().gep_offsets(gep);
        if gep.is_instruction() {
            build.after(gep);
        }
        if base.are_none() || gep.is_constant() && !scaled.is_empty() {
            return Bounds::none(&build);
        }
        let add = |sum, (index, scale)| build.add(sum, build.scale(build.resize(index, 64, true), scale));
        Bounds { offset: build.add(scaled.into_iter().fold(base.offset, add), build.i64(constant)), ..base }
    }

    fn merge(&mut self, phi: Value<'c>) -> Bounds<'c> {
        let build = Builder::new(self.function);
        let merged = Bounds::from_fn(|_| build.before(phi).phi(build.int_type(64), &[]));
        // The pointer may come round a loop.
        self.known.insert(phi, merged);
        let incoming: Vec<_> = phi.operands().map(|pointer| self.bounds(pointer)).collect();
        for (bounds, (_, from)) in incoming.into_iter().zip(phi.incoming()) {
            merged
                .words()
                .into_iter()
                .zip(bounds.words())
                .for_each(|(phi, word)| phi.add_incoming(word, from));
        }
        merged
    }
}

fn returned_by<'c>(build: &Builder<'c>, call: Value<'c>) -> Bounds<'c> {
    let word = build.int_type(64);
    let place = build.variable(word.array(Bounds::WORDS as u64));
    call.set_operand(call.arguments().len() - 1, place);
    Bounds::from_fn(|at| build.load(word, build.offset_by(place, 8 * at as i64)))
}

/// The integers that are computed from addresses. With one as its index, as in `a[b - a]`, a pointer may reach another
/// array. The distance within one array is not among them, and nor are an address's low bits.
fn address_derived<'c>(function: Function<'c>) -> FxHashSet<Value<'c>> {
    let stays_near = |value: Value<'c>| match value.op() {
        Op::Sub if value.operands().all(|side| side.op() == Op::PtrToInt) => {
            let [left, right] = [0, 1].map(|side| origins(value.operand(side).operand(0)));
            left.len() == 1 && left == right
        }
        Op::And | Op::URem => value.operand(1).as_int().is_some_and(|mask| (0..=NULL_PAGE).contains(&mask)),
        op => op == Op::ICmp || op != Op::Load && value.may_read(),
    };
    let mut pending: Vec<_> = function.instructions().filter(|each| each.op() == Op::PtrToInt).collect();
    let mut address_derived = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if value.ty().scalar().is_integer() && !stays_near(value) && address_derived.insert(value) {
            pending.extend(value.users());
        } else if value.op() == Op::Store {
            // What is kept in a private variable may come back in any load of it.
            let variables = origins(value.pointer()).into_iter().filter(|origin| origin.op() == Op::Alloca);
            pending.extend(variables.flat_map(Value::final_users).filter(|user| user.op() == Op::Load));
        }
    }
    address_derived
}

fn origins(pointer: Value<'_>) -> FxHashSet<Value<'_>> {
    let mut origins = FxHashSet::default();
    let mut seen = FxHashSet::default();
    let mut pending = vec![pointer];
    while let Some(pointer) = pending.pop() {
        match pointer.operation() {
            _ if !seen.insert(pointer) => {}
            Op::Gep | Op::Phi | Op::Select | Op::AddrSpaceCast => {
                pending.extend(pointer.operands().filter(|each| each.ty().is_pointer()))
            }
            Op::Load if let Some(values) = all_stored_in(pointer.pointer()) => {
                // Each variable starts as null.
                pending.extend(values.into_iter().filter(|value| !value.is_null()))
            }
            _ => {
                origins.insert(pointer);
            }
        }
    }
    origins
}

/// Every value that is stored in `variable`, if it is a plain one that is in memory only for a debugger's sake. A
/// volatile store of its address keeps it there.
fn all_stored_in<'c>(variable: Value<'c>) -> Option<Vec<Value<'c>>> {
    let mut users = (variable.op() == Op::Alloca).then(|| variable.users())?;
    users.retain(|user| user.op() != Op::Load && !(user.is_volatile() && user.operand(0) == variable));
    let stored =
        |user: Value<'c>| (user.op() == Op::Store && user.pointer() == variable).then(|| user.operand(0));
    users.into_iter().map(stored).collect()
}
