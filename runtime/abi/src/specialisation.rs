//! What tier 2 may assume about a launch.
//!
//! A specialisation is a set of facts. The compiler is given one to rely on, and the runtime runs that code only for
//! a launch that passes the guard, [`Specialisation::covers`]. Any other launch deoptimises to tier 1.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{AddressSpace, ArgKind, Argument, KernelInfo, Range, USUAL_ARGS};

/// Facts that hold for one launch or for several. Fewer facts cover more launches, and the default covers all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Specialisation {
    pub dimensions: Option<u32>,
    pub local_size: Option<[u32; 3]>,
    pub global_size: [Option<u64>; 3],
    pub zero_offset: bool,
    /// Every global id and size is at most [`Self::SMALL_RANGE`].
    pub small_range: bool,
    /// No buffer argument has over [`Self::SMALL_BUFFER`] bytes.
    pub small_buffers: bool,
    /// No two buffer or image arguments share a byte.
    pub disjoint_buffers: bool,
    /// The code may choose how the range is cut into tiles. A host that runs parts of a launch itself has fixed that.
    pub may_be_recut: bool,
    /// By argument index. Nothing is known of those past the end.
    pub args: SmallVec<[Option<KnownArg>; USUAL_ARGS]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KnownArg {
    /// An integer's bits, zero-extended.
    Integer(u64),
    ImageFormat {
        channel_order: u32,
        channel_type: u32,
        texel_size: u32,
    },
    Sampler(u32),
    /// The size of a `local` or `constant` argument.
    Bytes(u64),
}

impl KnownArg {
    pub fn bytes(self) -> Option<u64> {
        if let Self::Bytes(size) = self { Some(size) } else { None }
    }
}

impl Specialisation {
    /// Leaves room below `INT_MAX` for the idle lanes of a last, partial pack.
    pub const SMALL_RANGE: u64 = (1 << 31) - 1024;

    /// Leaves room below `INT_MAX` for the constant in an index such as `i - 1`.
    pub const SMALL_BUFFER: u64 = (1 << 31) - (1 << 24);

    /// Everything worth knowing about one launch. Floats are left out: they are what changes from frame
    /// to frame, and knowing one seldom saves work.
    pub fn of_launch(kernel: &KernelInfo, range: &Range, args: &[Argument<'_>]) -> Self {
        let known = args.iter().zip(&kernel.args).map(|(arg, info)| match *arg {
            Argument::Value(bytes) if info.is_integer => {
                Some(KnownArg::Integer(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))))
            }
            Argument::Image(image) => Some(KnownArg::ImageFormat {
                channel_order: image.channel_order,
                channel_type: image.channel_type,
                texel_size: image.texel_size,
            }),
            Argument::Sampler(bits) => Some(KnownArg::Sampler(bits)),
            Argument::Buffer { size, .. } if info.kind == ArgKind::Pointer(AddressSpace::Constant) => {
                Some(KnownArg::Bytes(size))
            }
            Argument::Local(size) => Some(KnownArg::Bytes(size)),
            _ => None,
        });
        let mut facts = Self {
            dimensions: Some(range.dimensions),
            local_size: Some(range.local),
            global_size: range.global.map(Some),
            zero_offset: range.offset == [0; 3],
            small_range: (0..3)
                .all(|axis| range.offset[axis].saturating_add(range.global[axis]) <= Self::SMALL_RANGE),
            small_buffers: !args
                .iter()
                .any(|arg| matches!(*arg, Argument::Buffer { size, .. } if size > Self::SMALL_BUFFER)),
            disjoint_buffers: are_disjoint(args),
            may_be_recut: true,
            args: SmallVec::new(),
        };
        for arg in known {
            facts.args.push(arg);
        }
        facts
    }

    /// The facts that still hold after the kernel's integer arguments have changed.
    #[must_use]
    pub fn without_integers(mut self) -> Self {
        for arg in &mut self.args {
            arg.take_if(|known| matches!(known, KnownArg::Integer(_)));
        }
        self
    }

    pub fn work_items(&self) -> Option<u64> {
        self.global_size.into_iter().try_fold(1u64, |items, size| items.checked_mul(size?))
    }

    pub fn arg(&self, index: usize) -> Option<KnownArg> {
        self.args.get(index).copied().flatten()
    }

    /// The guard: whether every fact in `self` holds in `launch`.
    pub fn covers(&self, launch: &Self) -> bool {
        fn holds<T: PartialEq>(fact: Option<T>, actual: Option<T>) -> bool {
            fact.is_none() || fact == actual
        }
        let implies = |assumed: bool, actual: bool| !assumed || actual;
        holds(self.dimensions, launch.dimensions)
            && holds(self.local_size, launch.local_size)
            && (0..3).all(|axis| holds(self.global_size[axis], launch.global_size[axis]))
            && implies(self.zero_offset, launch.zero_offset)
            && implies(self.small_range, launch.small_range)
            && implies(self.small_buffers, launch.small_buffers)
            && implies(self.disjoint_buffers, launch.disjoint_buffers)
            && implies(self.may_be_recut, launch.may_be_recut)
            && self.args.iter().enumerate().all(|(index, &fact)| holds(fact, launch.arg(index)))
    }

    /// Whether the two agree on the local size, image formats and samplers. These shape the code so
    /// much that each combination earns its own version.
    pub fn is_same_family(&self, other: &Self) -> bool {
        let shaping = |arg: Option<KnownArg>| {
            arg.filter(|arg| !matches!(arg, KnownArg::Integer(_) | KnownArg::Bytes(_)))
        };
        let count = self.args.len().max(other.args.len());
        self.local_size == other.local_size
            && (0..count).all(|i| shaping(self.arg(i)) == shaping(other.arg(i)))
    }

    /// Forgets what is not also true of `other`.
    pub fn keep_common(&mut self, other: &Self) {
        fn keep<T: PartialEq>(fact: &mut Option<T>, other: Option<T>) {
            if *fact != other {
                *fact = None;
            }
        }
        keep(&mut self.dimensions, other.dimensions);
        keep(&mut self.local_size, other.local_size);
        for (size, other) in self.global_size.iter_mut().zip(other.global_size) {
            keep(size, other);
        }
        self.zero_offset &= other.zero_offset;
        self.small_range &= other.small_range;
        self.small_buffers &= other.small_buffers;
        self.disjoint_buffers &= other.disjoint_buffers;
        self.may_be_recut &= other.may_be_recut;
        for (index, fact) in self.args.iter_mut().enumerate() {
            keep(fact, other.arg(index));
        }
    }
}

fn are_disjoint(args: &[Argument<'_>]) -> bool {
    args.iter().enumerate().all(|(index, arg)| {
        arg.extent().is_none_or(|own| {
            args[..index]
                .iter()
                .filter_map(Argument::extent)
                .all(|other| own.end <= other.start || other.end <= own.start)
        })
    })
}
