//! Checked kernels: each access is tested before it is made, and so are barriers and assertions.
//!
//! The checks go into the untouched module, before anything can take an access to be in bounds. So every tier of every
//! device has the same ones.
//!
//! ```text
//! out[i] = x;       offset = out.offset + 4 * i;
//!                   if (offset > out.capacity - 4) stop(Write, "out", line, offset, ...);
//!                   out[i] = x;
//! ```
//!
//! | File | Its job |
//! |---|---|
//! | [`label`] | Lines and names |
//! | [`bounds`] | Follows each pointer from its buffer or array |
//! | [`shadows`] | Follows pointers through private memory |
//! | [`tables`] | Follows pointers through constant tables |
//! | [`barriers`] | Counts the work-items that reach a barrier |
//! | [`stop`] | What a failed check does |
//! | [`proofs`] | Drops the checks that cannot fail in the launches that tier 2 is for |

mod barriers;
mod bounds;
mod divergence;
pub mod label;
mod proofs;
mod shadows;
mod stop;
mod tables;

use cruller_abi::KernelInfo;
use cruller_abi::checks::{CheckKind, Texts};
use inkwell::module::Module;
use rustc_hash::FxHashMap;

use self::bounds::{Bounds, Tracker};
pub use self::proofs::drop_proved_checks;
pub use self::shadows::fold_shadows;
#[cfg(feature = "nvidia")]
pub use self::stop::define_stop;
pub use self::stop::lower_stops;
use self::stop::{FailedCheck, Stops};
pub use self::tables::pointers_in;
use super::calls::{add_parameters, callees, hoist_hooks_to_callers};
use super::root_function;
use super::waits::{sees_other_items, waiting_loops};
use crate::ir::{Builder, Flow, Function, IntTest, ModuleExt, Op, Value, space};

/// Comes before inlining, which loses the lines of calls, and folds a load from outside a constant to poison. Gives the
/// names of the constants that [`insert`] must make read-only again.
pub fn prepare(module: &Module<'_>, texts: &Texts) -> Vec<String> {
    module.definitions().into_iter().for_each(label::mark_calls);
    module.definitions().into_iter().for_each(barriers::add_before_collectives);
    let mut constants = module.variables();
    constants.retain(|&each| each.is_read_only() && texts.number_of(&label::name_of_global(each)).is_some());
    constants.iter().for_each(|constant| constant.set_read_only(false));
    constants.iter().map(|constant| constant.name().into_owned()).collect()
}

/// Comes after inlining, and before private variables move to registers.
pub fn insert(module: &Module<'_>, info: &KernelInfo, texts: &Texts, constants: &[String]) {
    let mut variables = module.variables();
    variables.retain(|variable| constants.iter().any(|name| *name == variable.name()));
    variables.into_iter().for_each(|constant| constant.set_read_only(true));

    let own_parameters = callees(module).into_iter().map(pass_bounds_to).collect();
    let checker = Checker {
        module,
        info,
        texts,
        own_parameters,
        has_shadows: shadows::are_needed(module),
        table_entries: tables::entries(module, root_function(module)),
    };
    // Each function comes after all that it calls.
    callees(module).into_iter().for_each(|callee| checker.check(callee));
    checker.check(root_function(module));
    callees(module).into_iter().for_each(hoist_hooks_to_callers);
}

/// Gives a function that stays a call more parameters: its caller's location, the bounds of each pointer that it takes,
/// and a place for those of the pointer that it returns. Gives the new function, and how many parameters it had.
fn pass_bounds_to(function: Function<'_>) -> (Function<'_>, usize) {
    let build = Builder::new(function);
    let own = function.parameters();
    let pointers = own.iter().filter(|parameter| parameter.ty().is_pointer()).count();
    let mut types = vec![build.int_type(64); 1 + Bounds::WORDS * pointers];
    types.extend(function.result_type().is_pointer().then(|| build.pointer_type(space::PRIVATE)));
    (add_parameters(function, &types), own.len())
}

/// What the checks of all functions share.
struct Checker<'a, 'c> {
    module: &'a Module<'c>,
    info: &'a KernelInfo,
    texts: &'a Texts,
    /// For each function that stays a call, how many parameters come before those of [`pass_bounds_to`].
    own_parameters: FxHashMap<Function<'c>, usize>,
    has_shadows: bool,
    table_entries: Vec<tables::TableEntry<'c>>,
}

impl<'c> Checker<'_, 'c> {
    fn check(&self, function: Function<'c>) {
        function.remove_unreachable_blocks();
        let build = Builder::new(function);
        let own_parameters = self.own_parameters.get(&function).copied();
        let of_caller = own_parameters.map_or(build.i64(0), |first| function.parameter(first));
        let locations = label::locations(function, self.texts, of_caller);
        let instructions = Vec::from_iter(function.instructions());
        let waits = self.waits(function);
        let barriers = barriers::find(function);

        let mut tracker = Tracker::new(self, function);
        let stops = Stops::new(function);
        // Last first, as each check moves all that follows it to a new block.
        for &instruction in instructions.iter().rev() {
            if let Some(&location) = locations.get(&instruction) {
                self.check_instruction(instruction, location, &mut tracker, &stops);
            } else if instruction.op() == Op::Ret && function.result_type().is_pointer() {
                tracker.pass_result(instruction);
            }
        }
        waits.into_iter().for_each(|wait| stops.if_any_has_failed(wait));
        barriers::count_arrivals(self.module, &barriers, &locations, &stops);

        tidy_up(instructions);
    }

    fn check_instruction(
        &self,
        instruction: Value<'c>,
        location: Value<'c>,
        tracker: &mut Tracker<'_, 'c>,
        stops: &Stops<'c>,
    ) {
        let build = Builder::new(instruction.block().function());
        if let Some((condition, _)) = instruction.label(label::ASSERTION) {
            let subject = build.i64(self.texts.number_of(&condition).unwrap_or(0).into());
            stops.stop(
                build.before(instruction),
                FailedCheck { subject, ..FailedCheck::new(CheckKind::Assertion, location) },
            );
        } else if let Some(callee) = instruction.defined_callee() {
            tracker.pass_arguments(instruction, location);
            if stop::may_stop(callee) {
                stops.if_any_has_failed(instruction.next().expect("a call ends no block"));
            }
        }
        check_accesses(&build, instruction, location, tracker, stops);
        shadows::update(tracker, instruction);
    }

    /// Where a work-item may wait for one that has stopped.
    fn waits(&self, function: Function<'c>) -> Vec<Value<'c>> {
        let flow = Flow::of(function);
        let mut waits = Vec::new();
        if self.info.may_wait || flow.is_none() {
            waits.extend(function.instructions().filter(|&each| sees_other_items(each)));
        }
        if let Some(flow) = flow {
            let header = |index: usize| flow.blocks[flow.loops[index].blocks.start];
            waits.extend(waiting_loops(&flow).into_iter().map(|index| header(index).terminator()));
        }
        waits
    }
}

/// Tests each address that `instruction` touches against its bounds.
fn check_accesses<'c>(
    build: &Builder<'c>,
    instruction: Value<'c>,
    location: Value<'c>,
    tracker: &mut Tracker<'_, 'c>,
    stops: &Stops<'c>,
) {
    // A copy reads before it writes.
    for operand in instruction.address_operands().rev() {
        let is_read = match instruction.op() {
            Op::Load => !is_start_of_a_partial_store(instruction),
            op => op == Op::Call && operand == 1,
        };
        let bounds = tracker.bounds(instruction.operand(operand));
        let size = bytes_accessed(build.before(instruction), instruction);
        let kind = if is_read { CheckKind::Read } else { CheckKind::Write };
        let Bounds { offset, capacity, subject } = bounds;
        let failure = FailedCheck { kind, subject, location, offset, size, capacity };
        stops.unless(instruction, holds(build, bounds, size), |_| failure);
    }
}

/// Enlarges the variables that have shadows, and removes the labels, which have done their work.
fn tidy_up(instructions: Vec<Value<'_>>) {
    for instruction in instructions {
        if shadows::is_shadowed(instruction) {
            shadows::make_room(instruction);
        } else if instruction.callee().is_some_and(label::is_holder) {
            label::remove(instruction);
        } else {
            instruction.clear_metadata(label::LINE);
        }
    }
}

/// For `vectors[i].x = 1`, Clang loads the whole vector, replaces the element, and stores the vector again.
fn is_start_of_a_partial_store(load: Value<'_>) -> bool {
    let stores_it_back = |user: &Value<'_>| user.op() == Op::Store && user.pointer() == load.pointer();
    let is_replacement = |user: &Value<'_>| {
        matches!(user.op(), Op::InsertElement | Op::Shuffle) && user.users().iter().any(stores_it_back)
    };
    load.users().iter().any(is_replacement)
}

fn bytes_accessed<'c>(build: &Builder<'c>, access: Value<'c>) -> Value<'c> {
    let ty = match access.op() {
        Op::Call => return build.resize(access.operand(2), 64, false),
        Op::AtomicRmw | Op::CmpXchg => access.operand(1).ty(),
        _ => access.accessed_type(),
    };
    // A 3-vector's padding is not touched.
    build.i64(build.function().layout().size(ty.scalar()) as i64 * i64::from(ty.lanes().unwrap_or(1)))
}

/// Whether `size` bytes lie within the bounds. All but one comparison is the same for each access to an array.
fn holds<'c>(build: &Builder<'c>, Bounds { offset, capacity, .. }: Bounds<'c>, size: Value<'c>) -> Value<'c> {
    let fits = build.compare(IntTest::UGE, capacity, size);
    let starts = build.select(fits, build.sub(capacity, build.sub(size, build.i64(1))), build.i64(0));
    let is_within = build.compare(IntTest::ULT, offset, starts);
    match size.as_int() {
        Some(1..) => is_within,
        _ => build.or(is_within, build.compare(IntTest::EQ, size, build.i64(0))),
    }
}

/// Has `body` build what runs just before `instruction` if `condition` holds. Gives the branch, if one is needed.
fn if_then<'c>(
    instruction: Value<'c>,
    condition: Value<'c>,
    body: impl FnOnce(&Builder<'c>),
) -> Option<Value<'c>> {
    let build = Builder::new(instruction.block().function());
    if let Some(known) = condition.as_int() {
        if known != 0 {
            body(build.before(instruction));
        }
        return None;
    }
    let before = instruction.block();
    let then = build.new_block();
    let after = instruction.split_block();
    before.terminator().erase();
    body(build.at_end(then));
    build.jump(after);
    Some(build.at_end(before).branch(condition, then, after))
}
