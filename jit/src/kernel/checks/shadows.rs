//! Keeps the bounds of the pointers that lie in private arrays and structs.
//!
//! A variable that can hold a pointer is followed by shadows, each as large as itself. Where the variable has a pointer,
//! the first shadow has the same pointer, and the others have its bounds. The bounds count only while the two
//! pointers agree, so bytes that were written in any other way, as through a union, never meet stale bounds.
//!
//! A pointer's own bounds lead to the shadows of what it points to, so this works across calls too.

use inkwell::module::Module;

use super::bounds::{Bounds, Tracker};
use super::{bytes_accessed, if_then};
use crate::ir::{Builder, IntTest, ModuleExt, Op, Type, TypeKind, Value, space};

/// In a [subject](Bounds::subject), says that the variable has shadows.
pub const FLAG: u64 = 1 << 32;
const SHADOWS: usize = 1 + Bounds::WORDS;
/// A larger variable would take too much of a GPU's private memory.
const MOST_BYTES: u64 = 16 << 10;
/// Each round moves one more level of structs that point to structs to registers.
const FOLD: &str = "function(instsimplify,simplifycfg,adce,sroa)";
const ROUNDS: usize = 3;

pub fn are_needed(module: &Module<'_>) -> bool {
    module.instructions().any(is_shadowed)
}

pub fn is_shadowed(instruction: Value<'_>) -> bool {
    let suits = |ty| holds_pointers(ty) && instruction.block().function().layout().size(ty) <= MOST_BYTES;
    instruction.op() == Op::Alloca && suits(instruction.held_type())
}

pub fn holds_pointers(ty: Type<'_>) -> bool {
    match ty.kind() {
        TypeKind::Struct => ty.members().into_iter().any(holds_pointers),
        TypeKind::Array(_) => holds_pointers(ty.element()),
        _ => ty.is_pointer(),
    }
}

pub fn make_room(variable: Value<'_>) {
    let larger =
        Builder::new(variable.block().function()).variable(variable.held_type().array(1 + SHADOWS as u64));
    variable.replace_with(larger.set_align(variable.align()));
}

/// Moves to registers the variables that would be there without their shadows. Private memory must already be cleared.
pub fn fold_shadows(module: &Module<'_>) -> Result<(), String> {
    let has_variables = || module.instructions().any(|each| each.op() == Op::Alloca);
    for _ in 0..ROUNDS {
        if !has_variables() {
            break;
        }
        module.optimise(FOLD, None)?;
    }
    Ok(())
}

/// An address, with the bounds that lead to its shadows.
#[derive(Clone, Copy)]
struct ShadowedAddress<'c> {
    address: Value<'c>,
    bounds: Bounds<'c>,
}

impl<'c> ShadowedAddress<'c> {
    /// `None` if the memory at `address` is sure to have no shadows.
    fn at(tracker: &mut Tracker<'_, 'c>, address: Value<'c>) -> Option<Self> {
        let is_private = matches!(address.ty().address_space(), Some(space::PRIVATE | space::GENERIC));
        let bounds = (tracker.has_shadows() && is_private).then(|| tracker.bounds(address))?;
        let may_have_shadows = bounds.subject.as_int().is_none_or(|subject| subject as u64 & FLAG != 0);
        may_have_shadows.then_some(Self { address, bounds })
    }

    fn has_shadows(self, build: &Builder<'c>) -> Value<'c> {
        build.compare(IntTest::UGE, self.bounds.subject, build.i64(FLAG as i64))
    }

    /// The same place in each shadow. For memory without shadows, each is the address itself.
    fn shadows(self, build: &Builder<'c>) -> [Value<'c>; SHADOWS] {
        let distance = build.select(self.has_shadows(build), self.bounds.capacity, build.i64(0));
        std::array::from_fn(|at| build.offset(self.address, build.scale(distance, at as i64 + 1)))
    }
}

/// Has the shadows follow what a store or a copy writes. The access's checks must already be in place.
pub fn update<'c>(tracker: &mut Tracker<'_, 'c>, access: Value<'c>) {
    match (access.op(), access.intrinsic()) {
        (Op::Store, _) if access.operand(0).ty().is_pointer() => remember(tracker, access),
        // A struct that a function returns is loaded and stored whole.
        (Op::Store, _) if access.operand(0).op() == Op::Load && holds_pointers(access.accessed_type()) => {
            copy(tracker, access, [access.pointer(), access.operand(0).pointer()])
        }
        (_, Some("memcpy" | "memmove")) => copy(tracker, access, [access.operand(0), access.operand(1)]),
        _ => {}
    }
}

fn remember<'c>(tracker: &mut Tracker<'_, 'c>, store: Value<'c>) {
    let Some(slot) = ShadowedAddress::at(tracker, store.pointer()) else { return };
    let build = Builder::new(store.block().function());
    let pointer = store.operand(0);
    let contents = [pointer].into_iter().chain(tracker.bounds(pointer).words());
    if_then(store, slot.has_shadows(build.before(store)), |build| {
        for (shadow, value) in slot.shadows(build).into_iter().zip(contents) {
            build.store(value, shadow).set_align(store.align().min(8));
        }
    });
}

fn copy<'c>(tracker: &mut Tracker<'_, 'c>, access: Value<'c>, addresses: [Value<'c>; 2]) {
    let [Some(to), Some(from)] = addresses.map(|address| ShadowedAddress::at(tracker, address)) else {
        return;
    };
    let build = Builder::new(access.block().function());
    let size = bytes_accessed(build.before(access), access);
    if_then(access, build.and(to.has_shadows(&build), from.has_shadows(&build)), |build| {
        for (to, from) in to.shadows(build).into_iter().zip(from.shadows(build)) {
            let name = access.intrinsic().unwrap_or("memmove");
            build.intrinsic(name, build.void_type(), &[to, from, size, build.bool(false)]);
        }
    });
}

/// The bounds of a pointer that is loaded, by itself or as a member of a struct.
pub fn recall<'c>(tracker: &mut Tracker<'_, 'c>, pointer: Value<'c>) -> Bounds<'c> {
    let function = pointer.block().function();
    let (mut load, mut offset) = (pointer, 0);
    while load.op() == Op::ExtractValue {
        let mut ty = load.operand(0).ty();
        for &index in load.member_path() {
            offset += function.layout().member_offset(ty, index);
            ty = ty.try_member(index).expect("the path is valid");
        }
        load = load.operand(0);
    }
    let slot = (load.op() == Op::Load).then(|| ShadowedAddress::at(tracker, load.pointer())).flatten();
    let build = Builder::new(function);
    let unknown = Bounds::unknown(build.after(pointer), pointer);
    let Some(slot) = slot else { return unknown };

    let shadows = slot.shadows(&build);
    let read = |ty, at: usize| {
        let align = (load.align() | offset | 8).trailing_zeros();
        build.load(ty, build.offset_by(shadows[at], offset as i64)).set_align(1 << align)
    };
    let agrees = build.compare(IntTest::EQ, read(pointer.ty(), 0), pointer);
    let kept = Bounds::from_fn(|at| read(build.int_type(64), 1 + at));
    Bounds::select(&build, build.and(slot.has_shadows(&build), agrees), kept, unknown)
}
