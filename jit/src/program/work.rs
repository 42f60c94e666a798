//! Bounds the work of one work-item, for kernels that have no loop. Both sides of every branch are counted.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Function, Op, Value};

/// The starts of the names of builtins whose time depends on their arguments.
const UNBOUNDED: [&str; 6] = ["async_work_group", "printf", "fmod", "remainder", "remquo", "tgamma"];
/// The cost of a builtin such as `get_global_id`.
const QUERY_OPERATIONS: u64 = 8;
/// The cost for each element of any other builtin's result.
const BUILTIN_OPERATIONS: u64 = 500;
/// Clearing or copying this much memory counts as one operation.
const WORD_BYTES: u64 = 4;

#[derive(Default)]
pub struct WorkBound<'c> {
    known: FxHashMap<Function<'c>, Option<u64>>,
}

impl<'c> WorkBound<'c> {
    /// The function must have passed the checks of its calls.
    pub fn most_operations(&mut self, function: Function<'c>) -> Option<u64> {
        if let Some(&known) = self.known.get(&function) {
            return known;
        }
        let add = |sum: u64, each: Value<'c>| sum.checked_add(self.operations_in(each, function)?);
        let most = if jumps_back(function) { None } else { function.instructions().try_fold(0, add) };
        self.known.insert(function, most);
        most
    }

    fn operations_in(&mut self, instruction: Value<'c>, function: Function<'c>) -> Option<u64> {
        if instruction.op() == Op::Alloca {
            return Some(function.layout().size(instruction.held_type()).div_ceil(WORD_BYTES));
        }
        let Some(callee) = instruction.callee() else { return Some(instruction.operations()) };
        match callee.intrinsic() {
            Some("memcpy" | "memmove" | "memset") => {
                Some(u64::try_from(instruction.operand(2).as_int()?).ok()?.div_ceil(WORD_BYTES))
            }
            Some(_) => Some(instruction.operations()),
            None if !callee.is_declaration() => self.most_operations(callee),
            None => match callee.source_name() {
                name if UNBOUNDED.iter().any(|start| name.starts_with(start)) => None,
                name if name.starts_with("get_") => Some(QUERY_OPERATIONS),
                _ => Some(BUILTIN_OPERATIONS * instruction.operations()),
            },
        }
    }
}

/// Every cycle has a jump to the same block or an earlier one.
fn jumps_back(function: Function<'_>) -> bool {
    let mut passed = FxHashSet::default();
    function.blocks().any(|block| {
        passed.insert(block);
        block.successors().any(|target| passed.contains(&target))
    })
}
