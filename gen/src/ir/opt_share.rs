//! Finds the uniform values, lifts them out of loops, and computes equal values once (value numbering).
//!
//! A uniform value is written without the execution mask. Gen12LP fuses threads in pairs, and drags each through
//! the blocks that only its partner needs. There such a write would advance a loop counter that should stand still. So no
//! phi is uniform, and no uniform value is computed in a loop: each is written once, and a needless write is
//! harmless. A masked counter takes one instruction; guarding a scalar one would take three.

use rustc_hash::FxHashMap;

use super::opt_dead::phi_inputs;
use super::{Exit, Function, Instruction, Op, Space, Value};

pub(super) fn share(function: &mut Function) {
    let mut replacement = trivial_phis(function);
    let mut uniform: Vec<_> = function.values.iter().map(|instruction| instruction.op.is_given()).collect();
    let mut known = FxHashMap::<Instruction, (usize, Value)>::default();

    for block in 0..function.blocks.len() {
        for value in std::mem::take(&mut function.blocks[block].instructions) {
            if replacement[value.index()] != value {
                continue;
            }
            for operand in &mut function[value].operands {
                *operand = resolve(&replacement, *operand);
            }
            // A phi may have turned out to be a constant. Its users must then be folded. Otherwise selection would
            // absorb a negation or an extension into the operand, and an immediate cannot carry one.
            if let Some(bits) = function.fold(function[value].op, &function[value].operands) {
                function[value] = Instruction { op: Op::Constant(bits), operands: Default::default() };
                uniform[value.index()] = true;
                continue;
            }
            let instruction = &function[value];
            uniform[value.index()] = instruction.operands.iter().all(|operand| uniform[operand.index()])
                && match instruction.op {
                    Op::Load { space, is_volatile, .. } => {
                        !is_volatile && space != Space::Private && function.layout.depth[block] == 0
                    }
                    op => !op.varies(),
                };
            let home = if uniform[value.index()] { function.layout.outside_loops(block) } else { block };
            if instruction.op.is_pure() {
                if let Some(&(earlier_block, earlier)) = known.get(instruction)
                    && function.layout.dominates(earlier_block, home)
                {
                    replacement[value.index()] = earlier;
                    continue;
                }
                known.insert(instruction.clone(), (home, value));
            }
            function.blocks[home].instructions.push(value);
        }
    }
    for block in &mut function.blocks {
        block.exports.retain(|&(phi, _)| replacement[phi.index()] == phi);
        for (_, value) in &mut block.exports {
            *value = resolve(&replacement, *value);
        }
        if let Exit::Branch(condition, _) = &mut block.exit {
            *condition = resolve(&replacement, *condition);
        }
    }
    function.uniform = uniform;
}

fn resolve(replacement: &[Value], mut value: Value) -> Value {
    while replacement[value.index()] != value {
        value = replacement[value.index()];
    }
    value
}

/// Maps each phi that can only ever hold one other value to that value, and all else to itself.
fn trivial_phis(function: &Function) -> Vec<Value> {
    let mut replacement: Vec<_> = (0..function.value_count() as u32).map(Value).collect();
    let inputs = phi_inputs(function);
    let mut phis: Vec<_> = function.instructions().filter(|&value| function[value].op == Op::Phi).collect();
    loop {
        let count = phis.len();
        phis.retain(|&phi| {
            let mut others =
                inputs[&phi].iter().map(|&input| resolve(&replacement, input)).filter(|&input| input != phi);
            let sole = others.next().filter(|&first| others.all(|other| other == first));
            replacement[phi.index()] = sole.unwrap_or(phi);
            sole.is_none()
        });
        if phis.len() == count {
            return replacement;
        }
    }
}
