//! Buffers and images, and the commands that move their bytes.
//!
//! An image is a buffer with a shape and a format, and every read, write and copy is one copy between boxes of
//! bytes. All of it works on the host's copy of the memory; `storage` keeps that in step with devices' own.

mod allocation;
mod buffer;
mod format;
mod image;
mod place;
mod sampler;
mod storage;
mod transfer;

pub use buffer::Buffer;
pub(crate) use buffer::Region;
pub use format::{ChannelOrder, ChannelType, Format};
pub use image::{Image, ImageShape};
pub use place::Place;
pub use sampler::{Addressing, Filter, Sampler};
pub use storage::Intent;
