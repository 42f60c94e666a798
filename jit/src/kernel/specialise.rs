//! Writes what is known of a launch into a clone: constants, the ranges of ids, and `noalias`.

use cruller_abi::{KnownArg, Specialisation};

use super::pointers::reaches_buffers_by_name;
use super::{Hook, Query, hook_calls};
use crate::ir::{Builder, Function, Op, Value, space};

/// Above any device's largest work-group.
const LOCAL_SIZE_LIMIT: u64 = 1 << 16;

/// Gives the facts that still need a guard. Those about unused arguments are left out, and so are buffers' sizes.
pub fn specialise(kernel: Function<'_>, facts: &Specialisation) -> Specialisation {
    let mut relied_on = facts.clone();
    let parameters = kernel.parameters();
    for (fact, parameter) in relied_on.args.iter_mut().zip(&parameters) {
        fact.take_if(|fact| matches!(fact, KnownArg::Bytes(_)) || !parameter.is_used());
    }
    let synchronises = kernel.instructions().any(|access| access.is_atomic() || access.is_volatile())
        || hook_calls(kernel).into_iter().any(|(hook, _)| hook.synchronises());
    fold_hooks(kernel, &parameters, facts);
    // `noalias` tells LLVM that nothing else touches the memory during the call. Across a barrier, an atomic or
    // a volatile flag, other work-items do.
    relied_on.disjoint_buffers &= !synchronises && reaches_buffers_by_name(kernel);
    let build = Builder::new(kernel);
    for (index, &parameter) in parameters.iter().enumerate() {
        match facts.arg(index) {
            Some(KnownArg::Integer(bits)) => parameter.replace_uses(parameter.ty().int(bits as i64)),
            Some(KnownArg::Sampler(bits)) => {
                parameter.replace_uses(build.cast(Op::IntToPtr, build.i64(bits.into()), parameter.ty()))
            }
            _ if kernel.by_value_type(index).is_some() => {
                // The body works on its own copy, which LLVM may then leave out.
                ["noalias", "readonly"]
                    .into_iter()
                    .for_each(|name| kernel.add_parameter_attribute(index, name, 0));
            }
            _ if relied_on.disjoint_buffers
                && parameter.ty().address_space().is_some_and(|own| own != space::LOCAL) =>
            {
                kernel.add_parameter_attribute(index, "noalias", 0);
            }
            _ => {}
        }
    }
    relied_on
}

/// Replaces each hook whose answer is known with a constant, and gives the others their ranges.
fn fold_hooks<'c>(kernel: Function<'c>, parameters: &[Value<'c>], facts: &Specialisation) {
    for (hook, call) in hook_calls(kernel) {
        let known = match hook {
            Hook::WorkDim => facts.dimensions.map(u64::from),
            Hook::Range(query, axis) => range_query(call, query, axis, facts),
            Hook::SubGroupId => sub_group_id(call, facts),
            Hook::SubGroupLane => {
                if let Some(size) = call.operand(0).as_int() {
                    call.set_range(size as u64);
                }
                None
            }
            Hook::ImageWord => image_word(call, parameters, facts),
            _ => None,
        };
        if let Some(value) = known {
            call.replace_with(call.ty().int(value as i64));
        }
    }
}

/// Gives the answer if it is known. Otherwise the call is marked with the tightest range that is known.
fn range_query(call: Value<'_>, query: Query, axis: usize, facts: &Specialisation) -> Option<u64> {
    let local = facts.local_size.map(|size| u64::from(size[axis]));
    let global = facts.global_size[axis];
    let groups = global.zip(local).map(|(global, local)| global / local);
    let small = facts.small_range.then_some(Specialisation::SMALL_RANGE);
    let (exact, end) = match query {
        Query::LocalSize => (local, Some(LOCAL_SIZE_LIMIT)),
        Query::GlobalSize => (global, small.map(|limit| limit + 1)),
        Query::NumGroups => (groups, small.map(|limit| limit + 1)),
        Query::GlobalOffset => (facts.zero_offset.then_some(0), small),
        Query::LocalId => (None, local.or(Some(LOCAL_SIZE_LIMIT))),
        Query::GroupId => (None, groups.or(small)),
        Query::GlobalId => (None, global.filter(|_| facts.zero_offset).or(small)),
    };
    match end {
        Some(1) => return Some(0),
        Some(end) => call.set_range(end),
        None => {}
    }
    exact
}

fn sub_group_id(call: Value<'_>, facts: &Specialisation) -> Option<u64> {
    let items: u32 = facts.local_size?.into_iter().product();
    let count = items.div_ceil(call.operand(0).as_int()? as u32);
    call.set_range(count.into());
    (count == 1).then_some(0)
}

fn image_word<'c>(call: Value<'c>, parameters: &[Value<'c>], facts: &Specialisation) -> Option<u64> {
    let image = parameters.iter().position(|&parameter| parameter == call.operand(0))?;
    let KnownArg::ImageFormat { channel_order, channel_type, texel_size } = facts.arg(image)? else {
        return None;
    };
    match call.operand(1).as_int()? {
        0 => Some(channel_order.into()),
        1 => Some(channel_type.into()),
        5 => Some(texel_size.into()),
        _ => None,
    }
}
