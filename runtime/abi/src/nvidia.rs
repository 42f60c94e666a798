//! How the NVIDIA device launches compiled code.
//!
//! The entry point takes the kernel's arguments and then a [`Geometry`]. A buffer is its address, a sampler
//! its bits as a `u64`, a `local` argument its offset in dynamic shared memory as a `u32`, and an image its
//! whole descriptor or a [`FilteredImage`], unless the kernel [`passes_images_by_address`].

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::{AddressSpace, ArgInfo, ArgKind, ImageDescriptor};

pub const ENTRY_SYMBOL: &CStr = c"cruller_entry";

pub const MAX_GROUP_SIZE: u32 = 1024;

/// The most blocks along each axis of one grid. A larger range takes several grids.
pub const MAX_GRID: [u64; 3] = [(1 << 31) - 1, 65535, 65535];

/// The alignment of each buffer. The GPU never works on the host's own memory, which may have less.
pub const BUFFER_ALIGN: u64 = 128;

/// The alignment of dynamic shared memory, and of each `local` argument where there is room for that.
pub const LOCAL_ALIGN: u64 = 128;

/// The shared memory that every GPU gives a block without being asked, and all that variables can have.
pub const LOCAL_MEMORY: u64 = 48 << 10;

/// What PTX 7.0 allows an entry point.
const MAX_PARAMETER_BYTES: usize = 4352;

/// Whether the descriptors would overflow the parameters, so that each image is the address of one in global memory.
/// `is_filtered` is given an argument's number.
pub fn passes_images_by_address(args: &[ArgInfo], is_filtered: impl Fn(usize) -> bool) -> bool {
    let layouts = args.iter().enumerate().map(|(index, arg)| match arg.kind {
        ArgKind::Value { size, align } => (size as usize, align as usize),
        ArgKind::Image(..) => (image_size(is_filtered(index)), 8),
        ArgKind::Pointer(AddressSpace::Local) => (4, 4),
        ArgKind::Pointer(_) | ArgKind::Sampler => (8, 8),
    });
    let mut bytes = 0usize;
    for (size, align) in layouts.chain([(size_of::<Geometry>(), 8)]) {
        bytes = bytes.next_multiple_of(align) + size;
    }
    let has_images = args.iter().any(|arg| matches!(arg.kind, ArgKind::Image(..)));
    has_images && bytes > MAX_PARAMETER_BYTES
}

pub fn image_size(is_filtered: bool) -> usize {
    if is_filtered { size_of::<FilteredImage>() } else { size_of::<ImageDescriptor>() }
}

/// An image that the texture unit may filter.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct FilteredImage {
    pub descriptor: ImageDescriptor,
    /// The driver's objects for a linear filter. The first clamps to the edge, and the second to the border. The
    /// third repeats, and takes normalised coordinates.
    pub textures: [u64; 3],
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Geometry {
    pub offset: [u64; 3],
    pub groups: [u64; 3],
    /// The id of this grid's first group.
    pub first_group: [u64; 3],
    pub printf_buffer: u64,
    pub dimensions: u32,
    /// Always 0. No compiler can know that, so code mixes it into a value that must not be folded.
    pub zero: u32,
}

/// The GPU that code is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The compute capability, as in 75 for 7.5. PTX for one runs on every later one.
    pub capability: u32,
    /// Whether the driver ends a grid that runs long. A launch of any size may then come as several grids.
    pub has_watchdog: bool,
    /// One of the [`Code::others`] for the same facts, in place of the compiler's first choice.
    pub grid: Option<Grid>,
    /// Overrides the compiler's choice: each thread runs as many work-items as it can, up to this.
    pub items: Option<u32>,
}

impl Target {
    /// Maxwell, on a display. Its code suits every GPU.
    pub const OLDEST: Self = Self { has_watchdog: true, ..Self::new(50) };

    pub const fn new(capability: u32) -> Self {
        Self { capability, has_watchdog: false, grid: None, items: None }
    }
}

/// How work-items are laid out on threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    /// The size of a block, where it differs from the launch's local size.
    pub block: Option<[u32; 3]>,
    /// How many work-items one thread runs. The grid is that many times smaller along `axis`.
    pub items: u32,
    pub axis: usize,
    /// Whether each block first copies the kernel's `constant` tables to shared memory.
    pub copies_tables: bool,
}

impl Grid {
    /// A block for each group, and a thread for each work-item.
    pub const PLAIN: Self = Self { block: None, items: 1, axis: 0, copies_tables: false };
}

/// One kernel, compiled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Code {
    /// PTX from the compiler, or the machine code that the driver made of it.
    #[serde(with = "serde_bytes")]
    pub image: Vec<u8>,
    pub grid: Grid,
    /// The grids that may be faster, the likeliest first.
    pub others: Vec<Grid>,
    pub needs: LaunchNeeds,
}

/// What each launch must give the code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaunchNeeds {
    /// The numbers of the arguments that are [`FilteredImage`]s.
    pub filtered_images: Vec<usize>,
    /// The code has room of its own for the `local` arguments, and so needs no dynamic shared memory.
    pub holds_local_arguments: bool,
}

impl LaunchNeeds {
    pub fn is_filtered(&self, arg: usize) -> bool {
        self.filtered_images.contains(&arg)
    }
}
