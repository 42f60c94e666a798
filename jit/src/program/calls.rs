//! Walks the call graph to learn what each kernel will need, and refuses what no back
//! end could compile. LLVM would treat most of these as fatal errors, and take the host with it.

use cruller_abi::{DeviceKind, Inlining, Language};
use rustc_hash::{FxHashMap, FxHashSet};

use super::atomics::Atomics;
use super::describe::required_sub_group_size;
use super::types::Types;
use crate::frontend::absent_feature;
use crate::ir::{Function, Op, Value, space};
use crate::kernel::{INLINING_BUDGET, Planner, is_barrier, is_collective};

/// Cutting a kernel at its barriers takes quadratic time.
const MAX_INLINED_BARRIERS: u64 = 2048;
const MAX_PRIVATE_BYTES: u64 = 16 << 20;

/// The starts of the names of the builtins whose answers for a part of a launch are not those for the whole.
const ABOUT_THE_WHOLE_RANGE: [&str; 6] = [
    "get_enqueued_",
    "get_global_linear_id",
    "get_global_offset",
    "get_global_size",
    "get_group_id",
    "get_num_groups",
];

/// What Clang emits for OpenCL C, and for those of its `__builtin` functions that are exact on any device. Two
/// more hold the labels of checks.
const INTRINSICS: &[&str] = &[
    "abs",
    "assume",
    "bitreverse",
    "bswap",
    "ceil",
    "copysign",
    "ctlz",
    "ctpop",
    "cttz",
    "expect",
    "expect.with.probability",
    "fabs",
    "floor",
    "fma",
    "fmuladd",
    "fshl",
    "fshr",
    "is.constant",
    "is.fpclass",
    "launder.invariant.group",
    "lifetime.end",
    "lifetime.start",
    "maxnum",
    "memcpy",
    "memmove",
    "memset",
    "minnum",
    "objectsize",
    "prefetch",
    "rint",
    "sadd.sat",
    "sadd.with.overflow",
    "sideeffect",
    "smax",
    "smin",
    "smul.with.overflow",
    "sqrt",
    "ssub.sat",
    "ssub.with.overflow",
    "trap",
    "trunc",
    "uadd.sat",
    "uadd.with.overflow",
    "umax",
    "umin",
    "umul.with.overflow",
    "usub.sat",
    "usub.with.overflow",
];

/// What a function needs, together with all that it calls.
#[derive(Clone, Default)]
pub struct Requirements<'c> {
    operations: u64,
    barriers: u64,
    pub private_bytes: u64,
    pub local_variables: FxHashSet<Value<'c>>,
    pub prints: bool,
    pub atomics: Atomics,
    pub has_collectives: bool,
    pub asks_about_the_whole_range: bool,
    /// The variables that it names, apart from the `local` ones.
    pub variables: FxHashSet<Value<'c>>,
}

impl Requirements<'_> {
    fn add_callee(&mut self, callee: Self) {
        self.operations = self.operations.saturating_add(callee.operations);
        self.barriers = self.barriers.saturating_add(callee.barriers);
        self.private_bytes = self.private_bytes.saturating_add(callee.private_bytes);
        self.local_variables.extend(callee.local_variables);
        self.prints |= callee.prints;
        self.atomics.add(callee.atomics);
        self.has_collectives |= callee.has_collectives;
        self.asks_about_the_whole_range |= callee.asks_about_the_whole_range;
        self.variables.extend(callee.variables);
    }

    fn add_builtin(&mut self, builtin: Function<'_>) -> Result<(), String> {
        let name = builtin.source_name();
        let Some(size) = cruller_stdlib::operations_in(&builtin.name()) else {
            return Err(
                absent_feature(&name).map_or_else(|| format!("undefined function '{name}'"), String::from)
            );
        };
        self.operations = self.operations.saturating_add(size as u64);
        self.barriers = self.barriers.saturating_add(is_barrier(builtin).into());
        self.has_collectives |= is_collective(builtin);
        self.asks_about_the_whole_range |= ABOUT_THE_WHOLE_RANGE.iter().any(|start| name.starts_with(start));
        Ok(())
    }
}

pub struct CallGraph<'c> {
    device: DeviceKind,
    /// `None` while the function's own calls are being walked.
    walked: FxHashMap<Function<'c>, Option<Requirements<'c>>>,
    checked_variables: FxHashSet<Value<'c>>,
    types: Types<'c>,
    planner: Planner<'c>,
}

impl<'c> CallGraph<'c> {
    pub fn new(device: DeviceKind) -> Self {
        Self {
            device,
            walked: FxHashMap::default(),
            checked_variables: FxHashSet::default(),
            types: Types::default(),
            planner: Planner::new(if device.language().real_calls { Inlining::Least } else { Inlining::All }),
        }
    }

    pub fn needs_of_kernel(&mut self, kernel: Function<'c>) -> Result<Requirements<'c>, String> {
        let (mut needs, name) = (self.walk(kernel)?, kernel.name());
        let qualifiers = kernel.metadata("kernel_arg_type_qual").unwrap_or_default();
        if qualifiers.iter().any(|qualifier| qualifier.metadata_text().contains("pipe")) {
            return Err(format!("kernel '{name}' takes a pipe, and no device has pipes"));
        }
        let sizes = self.device.sub_groups().sizes;
        if let Some(size) = required_sub_group_size(kernel).filter(|size| !sizes.contains(size)) {
            return Err(format!(
                "kernel '{name}' requires sub-groups of {size}, and the device's sizes are {sizes:?}"
            ));
        }
        // A small kernel needs no plan yet. If it keeps a call after all, it only takes less memory.
        if needs.operations > INLINING_BUDGET {
            needs.private_bytes = self.planner.plan(kernel)?.private_bytes;
        }
        if needs.barriers > MAX_INLINED_BARRIERS {
            return Err(format!(
                "kernel '{name}' has over {MAX_INLINED_BARRIERS} barriers once its calls are inlined"
            ));
        }
        if needs.private_bytes > MAX_PRIVATE_BYTES {
            let bytes = needs.private_bytes;
            return Err(format!(
                "kernel '{name}' needs {bytes} bytes of private memory, and the limit is {MAX_PRIVATE_BYTES}"
            ));
        }
        Ok(needs)
    }

    fn walk(&mut self, function: Function<'c>) -> Result<Requirements<'c>, String> {
        match self.walked.get(&function) {
            Some(Some(needs)) => return Ok(needs.clone()),
            Some(None) => {
                return Err(format!(
                    "'{}' is recursive, which OpenCL C does not allow",
                    function.source_name()
                ));
            }
            None => self.walked.insert(function, None),
        };
        let mut needs = Requirements::default();
        for instruction in function.instructions() {
            if let Err(reason) = self.visit(instruction, &mut needs) {
                // Only the innermost function is named.
                let names_a_function = reason.contains(", in '");
                return Err(if names_a_function {
                    reason
                } else {
                    format!("{reason}, in '{}'", function.source_name())
                });
            }
        }
        self.walked.insert(function, Some(needs.clone()));
        Ok(needs)
    }

    fn visit(&mut self, instruction: Value<'c>, needs: &mut Requirements<'c>) -> Result<(), String> {
        needs.operations = needs.operations.saturating_add(instruction.operations());
        let op = instruction.op();
        self.types.check_instruction(instruction)?;
        needs.atomics.note(instruction);
        let data_operands = instruction.operands().len() - usize::from(op == Op::Call);
        for operand in instruction.operands().take(data_operands).filter(|operand| operand.is_constant()) {
            self.visit_constant(operand, instruction.block().function(), needs)?;
        }
        match op {
            Op::Other => Err(unsupported_builtin(&format!("{instruction:?}"))),
            Op::Alloca if instruction.operand(0).as_int() != Some(1) => {
                Err("private memory must have a fixed size".into())
            }
            Op::Alloca => {
                let bytes = instruction.block().function().layout().size(instruction.held_type());
                needs.private_bytes = needs.private_bytes.saturating_add(bytes);
                Ok(())
            }
            Op::Call => self.visit_call(instruction, needs),
            _ if instruction.is_atomic() && op != Op::Fence => self.check_atomic(instruction),
            _ => Ok(()),
        }
    }

    fn visit_call(&mut self, call: Value<'c>, needs: &mut Requirements<'c>) -> Result<(), String> {
        let callee = call.callee().ok_or("inline assembly and calls through pointers are not supported")?;
        if !callee.is_declaration() {
            if !callee.accepts(call) {
                return Err(format!(
                    "'{}' is called with other types than it is defined with",
                    callee.source_name()
                ));
            }
            needs.add_callee(self.walk(callee)?);
            return Ok(());
        }
        let name = callee.name();
        needs.prints |= name == "printf";
        match callee.intrinsic() {
            Some(intrinsic) if INTRINSICS.contains(&intrinsic) => Ok(()),
            Some(_) => Err(unsupported_builtin(&name)),
            None if name == "printf" => Ok(()),
            None => needs.add_builtin(callee),
        }
    }

    fn check_atomic(&self, atomic: Value<'c>) -> Result<(), String> {
        let ty = match atomic.op() {
            Op::Load | Op::Store => atomic.accessed_type(),
            _ => atomic.operand(1).ty(),
        };
        let fits =
            ty.is_scalar() && (ty.bits() == 32 || ty.bits() == 64 && self.device.language().int64_atomics);
        let is_aligned = fits && atomic.align() * 8 >= ty.bits().into();
        if !is_aligned {
            return Err("the device has no atomic operation of this size and alignment".into());
        }
        Ok(())
    }

    fn visit_constant(
        &mut self,
        constant: Value<'c>,
        user: Function<'c>,
        needs: &mut Requirements<'c>,
    ) -> Result<(), String> {
        if let Some(function) = constant.as_function() {
            if function.name().contains("_block_invoke") {
                return Err("no device has blocks or device-side enqueue".into());
            }
            return Err(format!(
                "the address of '{}' is taken, which OpenCL C does not allow",
                function.source_name()
            ));
        }
        self.types.check(constant.ty())?;
        if !constant.is_global_variable() {
            return constant.operands().try_for_each(|part| self.visit_constant(part, user, needs));
        }
        if constant.ty().address_space() == Some(space::LOCAL) {
            needs.local_variables.insert(constant);
            return Ok(());
        }
        needs.variables.insert(constant);
        if self.checked_variables.insert(constant) {
            let name = constant.name();
            self.types.check(constant.held_type())?;
            let initializer = constant.initializer().ok_or_else(|| format!("undefined variable '{name}'"))?;
            let most = Language::MAX_VARIABLE_BYTES;
            if user.layout().size(constant.held_type()) > most {
                return Err(format!(
                    "'{name}' is over the limit of {most} bytes for a constant or a variable"
                ));
            }
            self.visit_constant(initializer, user, needs)?;
        }
        Ok(())
    }
}

/// The builtin's own name is lost by now, so `code` is what Clang made of it.
fn unsupported_builtin(code: &str) -> String {
    format!("the compiler builtin behind '{code}' is not supported; use OpenCL C's own")
}
