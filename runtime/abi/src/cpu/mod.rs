//! How the CPU device calls compiled code.

mod target;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

pub use self::target::{Architecture, Isa, System, Target};
use crate::{ArgKind, KernelInfo};

/// The one function that a kernel's object file exports: `fn(args, geometry, scratch, first: u64, end: u64)`, in the
/// ABI that Linux has on its architecture. It runs the tiles `first..end`, numbered along x, then y, then z, unless the
/// [`Layout`] says otherwise.
///
/// `args` is laid out by [`arg_offsets`]. `scratch` is this thread's alone, aligned to
/// [`SCRATCH_ALIGN`], and holds the `local` arguments of a tile's groups, then [`Code::scratch_size`] bytes from
/// [`Geometry::scratch_offset`] on.
pub const ENTRY_SYMBOL: &str = "cruller_entry";
/// Starts the name of a function that stays a real call, so that none collides with a routine that LLVM calls.
pub const CALL_PREFIX: &str = "cruller.call.";
/// A `u64` in the object file of a kernel with real calls: the most stack that their variables take at once.
pub const CALL_STACK_SYMBOL: &str = "cruller_call_stack";

/// The alignment of OpenCL C's largest type, `long16`.
pub const SCRATCH_ALIGN: u64 = 128;

pub const MAX_GROUP_SIZE: u32 = 4096;

/// The most work-items that one call of vectorised code runs side by side.
pub const MAX_LANES: u32 = 64;

/// A launch's range, cut into tiles.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Geometry {
    pub offset: [u64; 3],
    pub global: [u64; 3],
    pub tile_size: [u64; 3],
    pub tiles: [u64; 3],
    pub dimensions: u64,
    pub printf_buffer: u64,
    pub scratch_offset: u64,
}

/// How a launch is cut up. It depends on the kernel alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tiling {
    /// A tile is a work-group, or [several](Layout::groups_in_tile).
    Groups,
    /// The kernel cannot tell where its work-groups are, so a tile is any run of work-items along one axis.
    /// Each but the last in a row is a whole number of packs long.
    Rows,
}

/// Which work-items run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// Neighbours along an axis. With [`Tiling::Rows`], tiles run along that axis too, and are numbered along it first.
    AlongX,
    AlongY,
    AlongZ,
    /// Neighbours in the order of their linear local ids, so that a pack may span several rows.
    AcrossRows,
    /// No work-items do. The work-item's own loops and vectors are vectorised instead.
    Single,
    /// Those with the same local id in groups that are neighbours along x. A tile is one pack's worth of groups.
    AcrossGroups,
}

impl Layout {
    pub const ALL: [Self; 6] =
        [Self::AlongX, Self::AlongY, Self::AlongZ, Self::AcrossRows, Self::AcrossGroups, Self::Single];

    /// The axis that changes fastest.
    pub fn axis(self) -> usize {
        match self {
            Self::AlongY => 1,
            Self::AlongZ => 2,
            Self::AlongX | Self::AcrossRows | Self::AcrossGroups | Self::Single => 0,
        }
    }

    /// All the axes, the fastest first. It only swaps two of them, so the permutation is its own inverse.
    pub fn axes(self) -> [usize; 3] {
        let mut axes = [0, 1, 2];
        axes.swap(0, self.axis());
        axes
    }

    /// How many groups make a tile, for packs of so many `lanes`.
    pub fn groups_in_tile(self, lanes: u32) -> u64 {
        if self == Self::AcrossGroups { lanes.into() } else { 1 }
    }

    /// How many work-items of one group share a pack of so many `lanes`.
    pub fn members_in_pack(self, lanes: u32) -> u64 {
        u64::from(lanes) / self.groups_in_tile(lanes)
    }

    /// A tile's size in the order of [`Self::axes`]. Where packs span rows, the whole tile counts as one row.
    pub fn rows(self, size: [u64; 3]) -> [u64; 3] {
        if self == Self::AcrossRows {
            [size.iter().product(), 1, 1]
        } else {
            self.axes().map(|axis| size[axis])
        }
    }
}

/// One way to compile tier 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub layout: Layout,
    /// How many work-items run side by side, unless the compiler chooses.
    pub lanes: Option<u32>,
}

/// One kernel, compiled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Code {
    /// An ELF relocatable file.
    #[serde(with = "serde_bytes")]
    pub object: Vec<u8>,
    pub tiling: Tiling,
    /// Work-items that run side by side as one pack; 1 in scalar code.
    pub lanes: u32,
    /// Scratch bytes for `local` variables, and for what all packs share.
    pub scratch_fixed: u64,
    /// Scratch bytes for each pack's state across barriers.
    pub scratch_per_pack: u64,
    pub layout: Layout,
    /// Other candidates that may be faster, the likeliest first.
    pub others: Vec<Candidate>,
}

impl Code {
    /// The axis along which tiles are numbered first.
    pub fn tile_axis(&self) -> usize {
        if self.tiling == Tiling::Rows { self.layout.axis() } else { 0 }
    }

    pub fn scratch_size(&self, tile_size: [u64; 3]) -> u64 {
        let [row, rows, slices] = self.layout.rows(tile_size);
        let packs = row.div_ceil(self.layout.members_in_pack(self.lanes)) * rows * slices;
        self.scratch_fixed + self.scratch_per_pack * packs
    }
}

/// Where each argument lies in the argument block. Values are packed without alignment. A buffer is its
/// address, a sampler its bits and a `local` argument its offset in scratch, each a `u64`; an image is
/// its whole descriptor.
pub fn arg_offsets(kernel: &KernelInfo) -> impl Iterator<Item = u64> {
    kernel.args.iter().scan(0, |end, arg| {
        let size = match arg.kind {
            ArgKind::Value { size, .. } => size.into(),
            ArgKind::Image(..) => size_of::<crate::ImageDescriptor>() as u64,
            ArgKind::Pointer(_) | ArgKind::Sampler => 8,
        };
        Some(std::mem::replace(end, *end + size))
    })
}
