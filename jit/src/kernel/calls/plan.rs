//! Chooses the functions that stay real calls.
//!
//! Only a kernel with every call inlined can be vectorised, but its size can be exponential in the source's. So a
//! kernel within [`BUDGET`] is inlined whole, and one past it inlines only what adds little.

use cruller_abi::Inlining;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Function, Op, Value, space};
use crate::kernel::waits::sees_other_items;

/// All sizes are in scalar operations. The budget is the largest kernel that the CPU would vectorise.
pub const BUDGET: u64 = 200_000;
/// The most that is ever compiled for one kernel.
const LIMIT: u64 = 2_000_000;
/// A function of up to this size is hardly larger than a call to it.
const SMALL: u64 = 60;
/// Past the budget, a function that is larger stays a call even if it has one caller. Within the budget,
/// `noinline` is heeded only on a function that is larger.
const LARGE: u64 = 2000;

/// How one kernel is compiled.
pub struct InliningPlan<'c> {
    /// The functions that are not inlined, each after all that it calls.
    pub kept: Vec<Function<'c>>,
    /// The private memory that the deepest chain of calls takes.
    pub private_bytes: u64,
}

/// What one function's own body holds.
#[derive(Default)]
struct BodySummary<'c> {
    operations: u64,
    private_bytes: u64,
    /// A function is listed once for each call to it.
    callees: Vec<Function<'c>>,
    must_be_inlined: bool,
}

/// A function with its inlined callees.
#[derive(Clone, Copy, Default)]
struct Size {
    operations: u64,
    frame: u64,
    /// The most private memory that its real calls take.
    deepest_call: u64,
    must_be_inlined: bool,
}

/// Remembers what it finds in each function, as kernels share them. The builtins need not have been linked.
pub struct Planner<'c> {
    inlining: Inlining,
    bodies: FxHashMap<Function<'c>, BodySummary<'c>>,
}

impl<'c> Planner<'c> {
    pub fn new(inlining: Inlining) -> Self {
        Self { inlining, bodies: FxHashMap::default() }
    }

    /// The kernel must have passed the check for recursion.
    pub fn plan(&mut self, kernel: Function<'c>) -> Result<InliningPlan<'c>, String> {
        let mut order = Vec::new();
        let mut calls_to = FxHashMap::default();
        self.walk(kernel, &mut order, &mut calls_to);
        let is_within_budget = self.sizes(&order, |_, _| false).0[&kernel].operations <= BUDGET;
        // Clang puts the kernel's statements in a function that the kernel calls.
        let is_kernel = |function| function == kernel || self.bodies[&kernel].callees == [function];
        let (sizes, kept) = self.sizes(&order, |function, operations| {
            if is_kernel(function) {
                return false;
            }
            let is_shared = calls_to[&function] > 1;
            let is_noinline = function.has_attribute("noinline");
            if is_within_budget {
                is_noinline && is_shared && operations > LARGE
            } else {
                let most_inlined = if is_shared { SMALL } else { LARGE };
                is_noinline || operations > most_inlined
            }
        });
        let compiled = kept.iter().chain([&kernel]).map(|function| sizes[function].operations);
        if compiled.fold(0, u64::saturating_add) > LIMIT {
            let name = kernel.name();
            return Err(format!("kernel '{name}' has over {LIMIT} operations once its calls are inlined"));
        }
        let Size { frame, deepest_call, .. } = sizes[&kernel];
        Ok(InliningPlan { kept, private_bytes: frame.saturating_add(deepest_call) })
    }

    /// Adds `function` to `order` after all that it calls.
    fn walk(
        &mut self,
        function: Function<'c>,
        order: &mut Vec<Function<'c>>,
        calls_to: &mut FxHashMap<Function<'c>, usize>,
    ) {
        let calls = calls_to.entry(function).or_default();
        *calls += 1;
        if *calls == 1 {
            let body =
                self.bodies.entry(function).or_insert_with(|| BodySummary::of(function, self.inlining));
            body.callees.clone().into_iter().for_each(|callee| self.walk(callee, order, calls_to));
            order.push(function);
        }
    }

    /// Gives each function's size, and the functions that stay calls. `should_stay` decides from a function's operations.
    fn sizes(
        &self,
        order: &[Function<'c>],
        should_stay: impl Fn(Function<'c>, u64) -> bool,
    ) -> (FxHashMap<Function<'c>, Size>, Vec<Function<'c>>) {
        let (mut sizes, mut kept) = (FxHashMap::<_, Size>::default(), FxHashSet::default());
        for &function in order {
            let &BodySummary { operations, private_bytes, ref callees, must_be_inlined } =
                &self.bodies[&function];
            let mut size = Size { operations, frame: private_bytes, deepest_call: 0, must_be_inlined };
            for callee in callees {
                let mut inner = sizes[callee];
                if kept.contains(callee) {
                    inner = Size {
                        deepest_call: inner.frame.saturating_add(inner.deepest_call),
                        ..Size::default()
                    };
                }
                size.operations = size.operations.saturating_add(inner.operations);
                size.frame = size.frame.saturating_add(inner.frame);
                size.deepest_call = size.deepest_call.max(inner.deepest_call);
                size.must_be_inlined |= inner.must_be_inlined;
            }
            if !size.must_be_inlined && should_stay(function, size.operations) {
                kept.insert(function);
            }
            sizes.insert(function, size);
        }
        (sizes, order.iter().copied().filter(|function| kept.contains(function)).collect())
    }
}

impl<'c> BodySummary<'c> {
    fn of(function: Function<'c>, inlining: Inlining) -> Self {
        let mut body = Self { must_be_inlined: inlining == Inlining::All, ..Self::default() };
        if function.is_declaration() {
            body.operations = cruller_stdlib::operations_in(&function.name()).unwrap_or(0) as u64;
            body.must_be_inlined |= is_barrier(function);
            return body;
        }
        for instruction in function.instructions() {
            if instruction.op() == Op::Alloca {
                let bytes = function.layout().size(instruction.held_type());
                body.private_bytes = body.private_bytes.saturating_add(bytes);
            } else if !moves_a_variable(instruction) {
                body.operations += instruction.operations();
            }
            body.callees.extend(instruction.callee().filter(|callee| callee.intrinsic().is_none()));
            body.must_be_inlined |= belongs_in_kernel(instruction)
                || inlining == Inlining::WhatMayWait && sees_other_items(instruction);
        }
        body
    }
}

/// Whether a hook, or a builtin that is not yet linked, waits for the work-group.
pub fn is_barrier(declared: Function<'_>) -> bool {
    ["barrier", "wait_group_events"].iter().any(|stem| declared.name().contains(stem))
        || is_collective(declared)
}

/// Whether a builtin is a reduction, a scan or a broadcast of the whole work-group.
pub fn is_collective(builtin: Function<'_>) -> bool {
    let name = builtin.source_name();
    name.starts_with("work_group_") && name != "work_group_barrier"
}

/// Whether it loads or stores a private variable, which costs nothing once variables are in registers.
fn moves_a_variable(instruction: Value<'_>) -> bool {
    matches!(instruction.op(), Op::Load | Op::Store) && instruction.pointer().op() == Op::Alloca
}

/// Only the kernel can end its work-item, and only the kernel knows where its `local` variables are.
fn belongs_in_kernel(instruction: Value<'_>) -> bool {
    instruction.op() == Op::Unreachable
        || instruction.intrinsic() == Some("trap")
        || instruction.operands().any(names_local_variable)
}

fn names_local_variable(value: Value<'_>) -> bool {
    if value.is_global_variable() {
        value.ty().address_space() == Some(space::LOCAL)
    } else {
        value.is_constant() && value.as_function().is_none() && value.operands().any(names_local_variable)
    }
}
