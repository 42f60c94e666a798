//! The walker's indirect data: what all threads share, and then the local ids of each thread in a group.

use cruller_abi::{Argument, ImageDescriptor};

use super::{DispatchError, LaunchParameters};
use crate::kernel::{
    Content, Kernel, LOCAL_ID_BYTES, LaunchValue, MAX_GROUP_SIZE, MAX_LOCAL_MEMORY, payload_size,
};

pub(super) struct Payload {
    pub indirect_data: Vec<u8>,
    /// An image argument points to one of these.
    pub images: Vec<ImageDescriptor>,
    pub threads_in_group: u32,
    /// The channels of a group's last thread that have a work-item.
    pub last_thread_mask: u32,
    pub local_memory: u32,
}

pub(super) fn build(
    kernel: &Kernel,
    launch: &LaunchParameters,
    images_address: u64,
) -> Result<Payload, DispatchError> {
    let range = launch.range;
    let too_large = |what: String| Err(DispatchError::OutOfResources(format!("{}: {what}", kernel.name)));
    if (0..3).any(|axis| range.offset[axis].saturating_add(range.global[axis]) > u32::MAX.into()) {
        return too_large("global ids on Gen12LP have 32 bits".into());
    }
    let group_size = range.local.iter().fold(1u32, |product, &size| product.saturating_mul(size));
    if group_size > MAX_GROUP_SIZE {
        return too_large(format!("a work-group of {group_size} items, of at most {MAX_GROUP_SIZE}"));
    }

    let mut indirect_data = vec![0; payload_size(&kernel.payload) as usize];
    let mut images = Vec::new();
    let mut local_memory = 0u64;
    for field in &kernel.payload {
        let triple = |values: [u64; 3]| values.map(|value| (value as u32).to_le_bytes()).concat();
        let mismatch = || DispatchError::Failed(format!("{} was compiled for other arguments", kernel.name));
        let arg = |index: u32| launch.args.get(index as usize).copied().ok_or_else(mismatch);
        let bytes = match field.content {
            Content::Implicit(LaunchValue::GlobalOffset) => triple(range.offset),
            Content::Implicit(LaunchValue::LocalSize) => triple(range.local.map(u64::from)),
            Content::Implicit(LaunchValue::GlobalSize) => triple(range.global),
            Content::Implicit(LaunchValue::GroupCount) => triple(range.groups()),
            Content::Implicit(LaunchValue::Dimensions) => range.dimensions.to_le_bytes().into(),
            Content::Implicit(LaunchValue::PrintfBuffer) => {
                (launch.printf_buffer.as_ptr() as u64).to_le_bytes().into()
            }
            Content::Value(index) | Content::GlobalPointer(index) | Content::LocalPointer { index, .. } => {
                match (arg(index)?, field.content) {
                    (Argument::Value(bytes), Content::Value(_)) => bytes.into(),
                    (Argument::Sampler(bits), _) => u64::from(bits).to_le_bytes().into(),
                    (Argument::Buffer { address, .. }, Content::GlobalPointer(_)) => {
                        address.to_le_bytes().into()
                    }
                    (Argument::Image(image), Content::GlobalPointer(_)) => {
                        let address = images_address + size_of_val(&images[..]) as u64;
                        images.push(image);
                        address.to_le_bytes().into()
                    }
                    (Argument::Local(size), Content::LocalPointer { alignment, .. }) => {
                        let offset = local_memory.next_multiple_of(alignment.into());
                        local_memory = offset + size.min(u32::MAX.into()).next_multiple_of(4);
                        let ends = [offset, local_memory].map(|at| (at as u32).to_le_bytes());
                        ends.into_iter().flatten().take(field.size as usize).collect()
                    }
                    _ => return Err(mismatch()),
                }
            }
        };
        if bytes.len() != field.size as usize {
            return Err(mismatch());
        }
        indirect_data[field.offset as usize..][..bytes.len()].copy_from_slice(&bytes);
    }
    local_memory += u64::from(kernel.local_memory);
    if local_memory > MAX_LOCAL_MEMORY.into() {
        return too_large(format!("{local_memory} bytes of local memory, of at most {MAX_LOCAL_MEMORY}"));
    }

    let simd = u32::from(kernel.simd);
    for first in (0..group_size).step_by(simd as usize) {
        let ids = local_ids(first..group_size.min(first + simd), range.local);
        indirect_data.extend(bytemuck::bytes_of(&ids));
    }
    indirect_data.resize(indirect_data.len().next_multiple_of(64), 0);
    Ok(Payload {
        indirect_data,
        images,
        threads_in_group: group_size.div_ceil(simd),
        last_thread_mask: match group_size % simd {
            0 => (1 << simd) - 1,
            rest => (1 << rest) - 1,
        },
        local_memory: local_memory as u32,
    })
}

/// For each axis, the local id in each channel of the thread that runs `items`, which are linear local ids.
fn local_ids(
    items: std::ops::Range<u32>,
    [width, height, _]: [u32; 3],
) -> [[u16; LOCAL_ID_BYTES as usize / 6]; 3] {
    let mut ids = [[0; _]; 3];
    for (channel, item) in items.enumerate() {
        ids[0][channel] = (item % width) as u16;
        ids[1][channel] = (item / width % height) as u16;
        ids[2][channel] = (item / width / height) as u16;
    }
    ids
}
