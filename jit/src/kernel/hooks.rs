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
    Barrier,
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
    PrintfBuffer,
    /// On a GPU, the bytes from the first `local` argument to the end of the last one's last word, as an `i32`.
    LocalArgumentBytes,
    /// Takes a `float`. Only for a device with special functions.
    Approximate(Approximation),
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

const OTHERS: [(Hook, &str); 19] = [
    (Hook::Approximate(Approximation::NormalExp2), "approx_normal_exp2"),
    (Hook::Approximate(Approximation::Quotient), "approx_divide"),
    (Hook::Approximate(Approximation::ReciprocalRoot), "approx_rsqrt"),
    (Hook::Approximate(Approximation::Root), "approx_sqrt"),
    (Hook::Approximate(Approximation::Exp2), "approx_exp2"),
    (Hook::Approximate(Approximation::Log2), "approx_log2"),
    (Hook::Approximate(Approximation::Sine), "approx_sin"),
    (Hook::Approximate(Approximation::Cosine), "approx_cos"),
    (Hook::WorkDim, "work_dim"),
    (Hook::Barrier, "barrier"),
    (Hook::ImageData, "image_data"),
    (Hook::ImageWord, "image_word"),
    (Hook::ImageTexture, "image_texture"),
    (Hook::FilterTexture, "filter_texture"),
    (Hook::FloatToInt, "float_to_int"),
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

    pub fn declared_as(function: Function<'_>) -> Option<Self> {
        let name = function.name();
        let name = name.strip_prefix(PREFIX)?;
        let range = QUERIES.iter().find_map(|&(query, stem)| {
            let axis = name.strip_prefix(stem)?;
            Some(Self::Range(query, AXES.iter().position(|&each| each == axis)?))
        });
        range.or_else(|| OTHERS.iter().find(|&&(_, other)| other == name).map(|&(hook, _)| hook))
    }

    /// Whether it asks nothing about the launch, so that any function may call it.
    pub fn is_an_instruction(self) -> bool {
        matches!(self, Self::Approximate(_) | Self::FilterTexture)
    }

    pub fn call<'c>(self, build: &Builder<'c>) -> Value<'c> {
        self.call_with(build, &[])
    }

    pub fn call_with<'c>(self, build: &Builder<'c>, arguments: &[Value<'c>]) -> Value<'c> {
        let result = match self {
            Self::PrintfBuffer => build.pointer_type(space::GLOBAL),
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
            other => format!("{PREFIX}{}", name_in(&OTHERS, other)),
        }
    }
}

/// Every call to a hook in `function`.
pub fn calls<'c>(function: Function<'c>) -> Vec<(Hook, Value<'c>)> {
    function.instructions().filter_map(|instruction| Some((Hook::of(instruction)?, instruction))).collect()
}

/// Whether a kernel could tell how its range is cut into work-groups.
pub fn sees_groups<'c>(module: &Module<'c>, kernel: Function<'c>) -> bool {
    let asks_about_groups = calls(kernel).into_iter().any(|(hook, _)| {
        matches!(
            hook,
            Hook::Barrier
                | Hook::Range(Query::LocalId | Query::GroupId | Query::LocalSize | Query::NumGroups, _)
        )
    });
    let mut memory = kernel.parameters().into_iter().chain(module.variables());
    let has_local_memory = memory.any(|pointer| pointer.ty().address_space() == Some(space::LOCAL));
    asks_about_groups || has_local_memory
}
