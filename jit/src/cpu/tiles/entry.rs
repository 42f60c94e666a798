//! The entry point unpacks the launch and calls the body, which takes each separate piece of memory as a
//! `noalias` parameter. Inlining the body turns that into facts that LLVM keeps.

use std::mem::offset_of;

use cruller_abi::cpu::{ENTRY_SYMBOL, Geometry, SCRATCH_ALIGN, arg_offsets};
use cruller_abi::{AddressSpace, ArgKind, KernelInfo};
use inkwell::module::Module;

use super::TileShape;
use super::scratch::{Arena, GroupScratchSize};
use crate::ir::{Builder, Function, Op, Value, space};
use crate::kernel::local_variables;

/// Structs that end past this many bytes of arguments are copied to scratch memory, and not to the stack.
const ARGUMENTS_ON_STACK: u64 = 1024;

/// The function that runs tiles, while it is being built.
pub struct Frame<'c> {
    pub body: Function<'c>,
    /// The kernel's parameters and `local` variables, each with the body's parameter for it.
    pub inputs: Vec<(Value<'c>, Value<'c>)>,
    /// The body's parameters for each piece of local memory, and for the bytes of it to clear.
    pub local_memory: Vec<(Value<'c>, Value<'c>)>,
    pub geometry: Value<'c>,
    pub first_tile: Value<'c>,
    pub end_tile: Value<'c>,
    /// Private memory that packs use in turn.
    pub reused: ScratchArea<'c>,
    /// An array with one arena for each pack of a group.
    pub per_pack: ScratchArea<'c>,
    local_variables: Vec<Value<'c>>,
    /// For each of the kernel's parameters, its alignment if it is a struct that is passed by value.
    structs: Vec<Option<u64>>,
}

/// A part of the thread's scratch memory: the body's parameter for it, and what has been placed there.
pub struct ScratchArea<'c> {
    pub base: Value<'c>,
    pub arena: Arena,
}

impl<'c> Frame<'c> {
    pub fn declare(module: &Module<'c>, kernel: Function<'c>) -> Self {
        let build = Builder::new(kernel);
        let is_local = |value: &Value<'c>| value.ty().address_space() == Some(space::LOCAL);
        let local_variables = local_variables(module);
        local_variables.iter().for_each(|variable| variable.expand_constant_users());
        let originals: Vec<_> =
            kernel.parameters().into_iter().chain(local_variables.iter().copied()).collect();
        let pointer = build.pointer_type(space::PRIVATE);
        let count = build.int_type(64);
        let sizes = originals.iter().filter(|original| is_local(original)).map(|_| count);
        let types = originals.iter().map(|value| value.ty()).chain(sizes);
        let types = types.chain([pointer, pointer, pointer, count, count]);
        let body = kernel.sibling("cruller.body", build.void_type().function(&types.collect::<Vec<_>>()));

        let parameters = body.parameters();
        let (inputs, &[geometry, reused, per_pack, first_tile, end_tile]) =
            parameters.split_last_chunk().expect("they were just declared");
        let geometry_and_scratch = inputs.len()..inputs.len() + 3;
        let (inputs, sizes) = inputs.split_at(originals.len());
        for (index, original) in originals.iter().enumerate() {
            // Unlike one work-item, the body as a whole has its groups' local memory to itself.
            if is_local(original)
                || original.is_parameter() && kernel.has_parameter_attribute(index, "noalias")
            {
                body.add_parameter_attribute(index, "noalias", 0);
            }
        }
        for index in geometry_and_scratch {
            body.add_parameter_attribute(index, "noalias", 0);
        }
        let structs = (0..kernel.parameters().len())
            .map(|index| kernel.by_value_type(index).and(kernel.parameter_align(index)));
        Self {
            body,
            inputs: originals.into_iter().zip(inputs.iter().copied()).collect(),
            local_memory: inputs.iter().copied().filter(is_local).zip(sizes.iter().copied()).collect(),
            geometry,
            first_tile,
            end_tile,
            reused: ScratchArea { base: reused, arena: Arena::default() },
            per_pack: ScratchArea { base: per_pack, arena: Arena::default() },
            local_variables,
            structs: structs.collect(),
        }
    }

    /// For each argument, the offset of its copy in scratch memory, if it is a struct that is kept off the stack.
    fn place_large_structs(&self, info: &KernelInfo, arena: &mut Arena) -> Vec<Option<u64>> {
        let mut places = Vec::new();
        for ((arg, offset), &align) in info.args.iter().zip(arg_offsets(info)).zip(&self.structs) {
            places.push(match (arg.kind, align) {
                (ArgKind::Value { size, .. }, Some(align))
                    if offset + u64::from(size) > ARGUMENTS_ON_STACK =>
                {
                    Some(arena.place(size.into(), align))
                }
                _ => None,
            });
        }
        places
    }

    /// Builds the entry point round the finished body.
    pub fn finish(self, info: &KernelInfo, shape: &TileShape<'_, 'c>) -> Result<GroupScratchSize, String> {
        let pointer = self.geometry.ty();
        let count = self.first_tile.ty();
        let void = Builder::new(self.body).void_type();
        let entry =
            self.body.sibling(ENTRY_SYMBOL, void.function(&[pointer, pointer, pointer, count, count]));
        entry.add_attribute("nounwind");
        let [args, geometry, scratch, first, end] = std::array::from_fn(|index| entry.parameter(index));
        let build = Builder::new(entry);
        build.at_end(entry.append_block());

        // Whole vectors of local memory should not straddle cache lines.
        let least_align = if shape.lanes > 1 { 64 } else { 1 };
        let mut fixed = Arena::default();
        let place = |variable: &Value<'c>| {
            fixed.place(entry.layout().size(variable.held_type()), variable.align().max(least_align))
        };
        let locals: Vec<_> = self.local_variables.iter().map(place).collect();
        let large_structs = self.place_large_structs(info, &mut fixed);
        let reused = fixed.place(self.reused.arena.stride(), self.reused.arena.align());
        let per_pack = fixed.place(0, self.per_pack.arena.align());
        let start = build.load(count, build.offset_by(geometry, offset_of!(Geometry, scratch_offset) as i64));
        let mut base = build.offset(scratch, start);
        if fixed.align() > SCRATCH_ALIGN {
            // The runtime's alignment is not enough, so the base is rounded up.
            let negated = build.sub(build.i64(0), build.cast(Op::PtrToInt, base, count));
            base = build.offset(base, build.and(negated, build.i64(fixed.align() as i64 - 1)));
        }
        let at = |offset: u64| build.offset_by(base, offset as i64);

        let mut arguments = Vec::new();
        let mut local_starts = Vec::new();
        for (index, (arg, offset)) in info.args.iter().zip(arg_offsets(info)).enumerate() {
            let ty = self.inputs[index].1.ty();
            let slot = build.offset_by(args, offset as i64);
            arguments.push(match (arg.kind, self.structs[index]) {
                (ArgKind::Value { size, .. }, Some(align)) => {
                    let on_stack = || build.variable(build.int_type(8).array(size.into())).set_align(align);
                    let copy = large_structs[index].map_or_else(on_stack, at);
                    build.intrinsic("memcpy", void, &[copy, slot, build.i64(size.into()), build.bool(false)]);
                    copy
                }
                (ArgKind::Image(..), _) => build.reinterpret(slot, ty),
                (ArgKind::Pointer(AddressSpace::Local), _) => {
                    let start = build.load(count, slot).set_align(1);
                    local_starts.push(start);
                    build.reinterpret(build.offset(scratch, start), ty)
                }
                _ => build.load(ty, slot).set_align(1),
            });
        }

        arguments.extend(
            locals.into_iter().map(|offset| build.reinterpret(at(offset), build.pointer_type(space::LOCAL))),
        );
        // Each `local` argument reaches to the next, and the last to our own part of the scratch memory.
        local_starts.push(start);
        arguments.extend(local_starts.windows(2).map(|pair| build.sub(pair[1], pair[0])));
        let cleared = |variable: &Value<'c>| match shape.cleared.iter().find(|(known, _)| known == variable) {
            Some(&(_, bytes)) => build.i64(bytes as i64),
            None => build.i64(entry.layout().size(variable.held_type()) as i64),
        };
        arguments.extend(self.local_variables.iter().map(cleared));
        arguments.extend([geometry, at(reused), at(per_pack), first, end]);
        build.call(self.body, &arguments);
        build.ret();

        entry.inline_calls()?;
        self.body.erase();
        self.local_variables.into_iter().for_each(Value::erase_global);
        Ok(GroupScratchSize { fixed: fixed.padded(), per_pack: self.per_pack.arena.stride() })
    }
}
