//! Finds whether a kernel's results depend on the order in which its work-items reach their atomics.
//!
//! They do not if all the atomics of an address space are one commutative update of integers, and no work-item looks at
//! the value that it replaced. A histogram is such a kernel. A sum of floats or an appended list is not.

use cruller_abi::ItemOrder;

use crate::ir::{Op, Value, space};

/// The atomics of a function and of all that it calls.
#[derive(Clone, Default)]
pub struct Atomics {
    local: Updates,
    global: Updates,
}

/// The atomics of one address space.
#[derive(Clone, Default, PartialEq)]
enum Updates {
    #[default]
    None,
    Commuting(CommutingUpdate),
    /// OpenCL C 1.x has no other atomic load or store, so these count as such beside any update.
    Volatile,
    Ordered,
}

/// An update that commutes with others of its kind.
#[derive(Clone, PartialEq)]
enum CommutingUpdate {
    /// Additions, subtractions, increments and decrements of integers with so many bits.
    Sum { bits: u32 },
    /// Calls of the builtin with this symbol, which tells a signed minimum from an unsigned one.
    Builtin(String),
}

impl Atomics {
    /// Takes any instruction of a program that has not been linked with the builtins.
    pub fn note(&mut self, instruction: Value<'_>) {
        let Some((pointer, updates)) = as_atomic(instruction) else { return };
        match pointer.ty().address_space() {
            Some(space::PRIVATE) => {}
            Some(space::LOCAL) => self.local.add(updates),
            Some(space::GLOBAL) => self.global.add(updates),
            _ => self.add(Self { local: updates.clone(), global: updates }),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.local.add(other.local);
        self.global.add(other.global);
    }

    pub fn order(&self) -> ItemOrder {
        match (&self.global, &self.local) {
            (Updates::Ordered, _) => ItemOrder::Total,
            (_, Updates::Ordered) => ItemOrder::WithinGroups,
            _ => ItemOrder::Any,
        }
    }
}

impl Updates {
    fn add(&mut self, other: Self) {
        if *self == Self::None {
            *self = other;
        } else if other != Self::None && other != *self {
            *self = Self::Ordered;
        }
    }
}

/// The pointer of an atomic access, and what the access does.
fn as_atomic(instruction: Value<'_>) -> Option<(Value<'_>, Updates)> {
    if instruction.op() != Op::Call {
        let is_access = instruction.op() != Op::Fence && instruction.is_atomic();
        let updates = if is_access { Updates::Ordered } else { Updates::Volatile };
        return (is_access || instruction.is_volatile()).then(|| (instruction.pointer(), updates));
    }
    let builtin = instruction.callee().filter(|callee| callee.is_declaration())?;
    let name = builtin.source_name();
    let verb = ["atomic_fetch_", "atomic_", "atom_"].iter().find_map(|start| name.strip_prefix(start))?;
    let pointer = *instruction.arguments().first()?;
    let is_blind_update = instruction.ty().is_integer() && !instruction.is_used();
    let updates = match verb.trim_end_matches("_explicit") {
        "init" | "work_item_fence" => return None,
        "add" | "sub" | "inc" | "dec" if is_blind_update => {
            Updates::Commuting(CommutingUpdate::Sum { bits: instruction.ty().bits() })
        }
        "min" | "max" | "and" | "or" | "xor" if is_blind_update => {
            Updates::Commuting(CommutingUpdate::Builtin(builtin.name().into_owned()))
        }
        _ => Updates::Ordered,
    };
    Some((pointer, updates))
}
