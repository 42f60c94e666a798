//! Where a kernel's pointers come from.

use rustc_hash::FxHashSet;

use super::Hook;
use crate::ir::{Function, Op, Value, space};

fn is_buffer_pointer(value: Value<'_>) -> bool {
    matches!(value.ty().address_space(), Some(space::GLOBAL | space::CONSTANT))
}

/// Whether the kernel reaches each buffer through that buffer's own parameter alone. A pointer that it loads, or
/// makes from an integer, may point into any of them, and so may one that a real call uses.
pub fn reaches_buffers_by_name(kernel: Function<'_>) -> bool {
    let addresses =
        kernel.instructions().flat_map(|access| access.address_operands().map(move |at| access.operand(at)));
    let mut pending: Vec<_> = addresses.filter(|&address| is_buffer_pointer(address)).collect();
    let mut seen = FxHashSet::default();
    while let Some(pointer) = pending.pop() {
        if !seen.insert(pointer) {
            continue;
        }
        match pointer.operation() {
            Op::Gep | Op::Phi | Op::Select | Op::Freeze => {
                pending.extend(pointer.operands().filter(|&operand| is_buffer_pointer(operand)));
            }
            // A parameter, a variable or null.
            Op::None => {}
            Op::Call if matches!(Hook::of(pointer), Some(Hook::ImageData | Hook::PrintfBuffer)) => {}
            _ => return false,
        }
    }
    // The distance between two buffers, as an index, leads from one to the other.
    let takes_address = |cast: Value<'_>| {
        cast.op() == Op::PtrToInt && cast.operand(0).ty().address_space() == Some(space::GLOBAL)
    };
    !kernel.instructions().any(takes_address) && !kernel.has_real_calls()
}
