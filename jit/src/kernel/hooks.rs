//! The functions through which the stdlib asks a device for something. Each back end lowers them.

use inkwell::module::Module;

use crate::ir::{Builder, Function, ModuleExt, Value, space};

const PREFIX: &str = "__cruller_";
const AXES: [&str; 3] = ["x", "y", "z"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hook {
    /// An `i64`, for one axis.
    Range(Query, usize),
    WorkDim,
    /// A [place](cruller_abi::UniformPart::places) along one axis. None is left in an untouched module.
    Place(usize),
    /// The address of the program's variables. None is left in an untouched module.
    Variables,
    Barrier,
    /// Like [`Self::SubGroupLane`], it takes the size of a full sub-group, and gives an `i32`.
    SubGroupId,
    SubGroupLane,
    /// Takes an `i32`, the lane whose value is wanted, and whether the whole sub-group calls.
    Shuffle,
    /// Takes an `i32`, and whether the whole sub-group calls. Gives a bit for each caller whose value is not zero.
    Ballot,
    SubGroupBarrier,
    /// The `local` memory of a work-group's collectives. None is left in an untouched module.
    CollectiveSlots,
    /// Takes an image.
    ImageData,
    /// Takes an image, and the index of a word in its descriptor.
    ImageWord,
    /// Takes an image, and the index of one of its textures. Only for a device with a texture unit.
    ImageTexture,
    /// Takes such a texture and two coordinates.
    FilterTexture,
    /// A conversion whose input is known to be in range. None is left in an untouched module.
    FloatToInt,
    /// Takes a generic pointer, and gives the number of the space that it points into. None is left in an untouched module.
    SpaceOf,
    /// Casts a generic pointer to that space. None is left in an untouched module.
    CastTo(u32),
    PrintfBuffer,
    /// On a GPU, the bytes from the first `local` argument to the end of the last one's last word, as an `i32`.
    LocalArgumentBytes,
    /// Takes a `float`. Only for a device with special functions.
    Approximate(Approximation),
    /// Takes two `i32`, and gives the sum of the products of their bytes.
    DotProduct {
        signed: [bool; 2],
    },
    /// In the CPU's vectoriser, a work-item's place in its pack, as an `i64`.
    Lane,
    /// In the CPU's vectorised code, the work-items left in the row, this pack's included, as an `i64`.
    ItemsLeft,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// Includes the offset.
    GlobalId,
    LocalId,
    GroupId,
    LocalSize,
    GlobalSize,
    NumGroups,
    GlobalOffset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Approximation {
    /// Takes a dividend and a divisor.
    Quotient,
    ReciprocalRoot,
    Root,
    Exp2,
    /// Gives 0 for a subnormal result.
    NormalExp2,
    Log2,
    Sine,
    Cosine,
}

const QUERIES: [(Query, &str); 7] = [
    (Query::GlobalId, "global_id_"),
    (Query::LocalId, "local_id_"),
    (Query::GroupId, "group_id_"),
    (Query::LocalSize, "local_size_"),
    (Query::GlobalSize, "global_size_"),
    (Query::NumGroups, "num_groups_"),
    (Query::GlobalOffset, "global_offset_"),
];

const OTHERS: &[(Hook, &str)] = &[
    (Hook::Approximate(Approximation::NormalExp2), "approx_normal_exp2"),
    (Hook::Approximate(Approximation::Quotient), "approx_divide"),
    (Hook::Approximate(Approximation::ReciprocalRoot), "approx_rsqrt"),
    (Hook::Approximate(Approximation::Root), "approx_sqrt"),
    (Hook::Approximate(Approximation::Exp2), "approx_exp2"),
    (Hook::Approximate(Approximation::Log2), "approx_log2"),
    (Hook::Approximate(Approximation::Sine), "approx_sin"),
    (Hook::Approximate(Approximation::Cosine), "approx_cos"),
    (Hook::DotProduct { signed: [false, false] }, "dot_uu"),
    (Hook::DotProduct { signed: [false, true] }, "dot_us"),
    (Hook::DotProduct { signed: [true, true] }, "dot_ss"),
    (Hook::WorkDim, "work_dim"),
    (Hook::Place(0), "place_x"),
    (Hook::Place(1), "place_y"),
    (Hook::Place(2), "place_z"),
    (Hook::Variables, "variables"),
    (Hook::Barrier, "barrier"),
    (Hook::SubGroupId, "sub_group_id"),
    (Hook::SubGroupLane, "sub_group_lane"),
    (Hook::Shuffle, "shuffle"),
    (Hook::Ballot, "ballot"),
    (Hook::SubGroupBarrier, "sub_group_barrier"),
    (Hook::CollectiveSlots, "collective_slots"),
    (Hook::ImageData, "image_data"),
    (Hook::ImageWord, "image_word"),
    (Hook::ImageTexture, "image_texture"),
    (Hook::FilterTexture, "filter_texture"),
    (Hook::FloatToInt, "float_to_int"),
    (Hook::SpaceOf, "space_of"),
    (Hook::CastTo(space::PRIVATE), "cast_to_private"),
    (Hook::CastTo(space::GLOBAL), "cast_to_global"),
    (Hook::CastTo(space::LOCAL), "cast_to_local"),
    (Hook::PrintfBuffer, "printf_buffer"),
    (Hook::LocalArgumentBytes, "local_argument_bytes"),
    (Hook::Lane, "lane"),
    (Hook::ItemsLeft, "items_left"),
];

impl Hook {
    /// The hook that `instruction` calls.
    pub fn of(instruction: Value<'_>) -> Option<Self> {
        Self::declared_as(instruction.callee()?)
    }

    pub fn is_barrier(instruction: Value<'_>) -> bool {
        Self::of(instruction) == Some(Self::Barrier)
    }

    pub fn declared_as(function: Function<'_>) -> Option<Self> {
        let name = function.name();
        let name = name.strip_prefix(PREFIX)?;
        let range = QUERIES.iter().find_map(|&(query, stem)| {
            let axis = name.strip_prefix(stem)?;
            Some(Self::Range(query, AXES.iter().position(|&each| each == axis)?))
        });
        range.or_else(|| OTHERS.iter().find(|&&(_, other)| other == name).map(|&(hook, _)| hook))
    }

    /// Whether its answer differs between the work-items of a group.
    pub fn is_varying(self) -> bool {
        let is_place = matches!(self, Self::SubGroupId | Self::SubGroupLane | Self::ItemsLeft);
        is_place || self.is_cross_lane() || matches!(self, Self::Range(Query::GlobalId | Query::LocalId, _))
    }

    /// Whether the work-items of a sub-group make the call together. It must then stay where it is.
    pub fn is_cross_lane(self) -> bool {
        matches!(self, Self::Shuffle | Self::Ballot | Self::SubGroupBarrier)
    }

    /// Whether other work-items' stores may be seen after it.
    pub fn synchronises(self) -> bool {
        matches!(self, Self::Barrier | Self::SubGroupBarrier)
    }

    /// Whether it tells a kernel how its range is cut into work-groups.
    fn shows_groups(self) -> bool {
        let is_query = matches!(
            self,
            Self::Range(Query::LocalId | Query::GroupId | Query::LocalSize | Query::NumGroups, _)
        );
        is_query
            || self.is_cross_lane()
            || matches!(self, Self::Barrier | Self::SubGroupId | Self::SubGroupLane)
    }

    /// Whether it asks nothing about the launch, so that any function may call it.
    pub fn is_launch_independent(self) -> bool {
        matches!(
            self,
            Self::Approximate(_)
                | Self::DotProduct { .. }
                | Self::FilterTexture
                | Self::SpaceOf
                | Self::CastTo(_)
        )
    }

    pub fn call<'c>(self, build: &Builder<'c>) -> Value<'c> {
        self.call_with(build, &[])
    }

    pub fn call_with<'c>(self, build: &Builder<'c>, arguments: &[Value<'c>]) -> Value<'c> {
        let result = match self {
            Self::PrintfBuffer | Self::Variables => build.pointer_type(space::GLOBAL),
            Self::Approximate(_) => build.float_type(),
            Self::Barrier => build.void_type(),
            Self::LocalArgumentBytes => build.int_type(32),
            _ => build.int_type(64),
        };
        let parameters: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        let function = build.function().sibling(&self.symbol(), result.function(&parameters));
        let attributes: &[_] = match self {
            Self::Barrier => &["convergent", "nounwind"],
            // `memory` with no argument is `memory(none)`.
            _ => &["memory", "nounwind", "willreturn", "speculatable"],
        };
        attributes.iter().for_each(|name| function.add_attribute(name));
        build.call(function, arguments)
    }

    fn symbol(self) -> String {
        fn name_in<K: PartialEq>(table: &[(K, &'static str)], key: K) -> &'static str {
            table.iter().find(|(each, _)| *each == key).expect("each hook has a name").1
        }
        match self {
            Self::Range(query, axis) => format!("{PREFIX}{}{}", name_in(&QUERIES, query), AXES[axis]),
            other => format!("{PREFIX}{}", name_in(OTHERS, other)),
        }
    }
}

/// Every call to a hook in `function`.
pub fn calls<'c>(function: Function<'c>) -> Vec<(Hook, Value<'c>)> {
    function.instructions().filter_map(|instruction| Some((Hook::of(instruction)?, instruction))).collect()
}

/// Whether a kernel could tell how its range is cut into work-groups.
pub fn sees_groups<'c>(module: &Module<'c>, kernel: Function<'c>) -> bool {
    let asks_about_groups = calls(kernel).into_iter().any(|(hook, _)| hook.shows_groups());
    let mut memory = kernel.parameters().into_iter().chain(module.variables());
    let has_local_memory = memory.any(|pointer| pointer.ty().address_space() == Some(space::LOCAL));
    asks_about_groups || has_local_memory
}
