//! Buffers and images, and the commands that move their bytes.
//!
//! An image is a buffer with a shape and a format, and every read, write and copy is one copy between boxes of
//! bytes. `storage` keeps the host's copy of the memory in step with devices' own.

mod allocation;
mod buffer;
mod external;
mod format;
mod image;
mod mapping;
mod place;
mod sampler;
mod scope;
mod shared;
mod storage;
mod transfer;
mod usage;

pub(crate) use allocation::Recycler;
pub use buffer::Buffer;
pub(crate) use buffer::BufferRegion;
pub use external::ExternalMemory;
pub use format::{ChannelOrder, ChannelType, Format};
pub use image::{Image, ImageShape};
pub use mapping::{Mapped, MappedMut};
pub(crate) use place::CheckedBox;
pub use place::Place;
pub use sampler::{Addressing, Filter, Sampler};
pub(crate) use scope::LoanTerms;
pub use scope::{Borrowed, Scope};
pub(crate) use shared::{Pointer, SharedAllocations};
pub use shared::{SharedMemory, Sharing};
pub(crate) use storage::{Residence, Storage};
pub use usage::Intent;
pub(crate) use usage::{TransferLocks, Use};
