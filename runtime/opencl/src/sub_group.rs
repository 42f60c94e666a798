//! The queries about sub-groups.

use cruller_abi::DeviceKind;
use opencl_sys as cl;

use crate::device::Device;
use crate::entry::status;
use crate::failure::{Result, failure};
use crate::handle::{Handle, Shared};
use crate::kernel::Kernel;
use crate::pointer::Out;
use crate::query::{Answer, list, size, uint, unknown};

pub fn describe_device(device: DeviceKind, name: u32) -> Option<Answer> {
    let sub_groups = device.sub_groups();
    Some(match name {
        cl::CL_DEVICE_MAX_NUM_SUB_GROUPS => uint(sub_groups.most),
        cl::CL_DEVICE_SUB_GROUP_SIZES_INTEL => {
            list(&sub_groups.sizes.iter().map(|&size| size as usize).collect::<Vec<_>>())
        }
        _ => return None,
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetKernelSubGroupInfo(
    kernel: Handle<Kernel>,
    device: Handle<Device>,
    name: u32,
    input_bytes: usize,
    input: *const usize,
    room: usize,
    value: Out<u8>,
    needed: Out<usize>,
) -> i32 {
    status(kernel, || {
        let count = input_bytes / size_of::<usize>();
        let is_whole = !input.is_null() && input_bytes.is_multiple_of(size_of::<usize>());
        // SAFETY: the caller has passed `input_bytes` of input.
        let input = if is_whole { unsafe { std::slice::from_raw_parts(input, count) } } else { &[] };
        let answer = describe_kernel(&kernel.get()?, device, name, input, room / size_of::<usize>())?;
        // SAFETY: `room` is the size of `value`.
        unsafe { answer.give(room, value, needed) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetKernelSubGroupInfoKHR(
    kernel: Handle<Kernel>,
    device: Handle<Device>,
    name: u32,
    input_bytes: usize,
    input: *const usize,
    room: usize,
    value: Out<u8>,
    needed: Out<usize>,
) -> i32 {
    // SAFETY: the caller's promises are the same.
    unsafe { clGetKernelSubGroupInfo(kernel, device, name, input_bytes, input, room, value, needed) }
}

/// A local size is given back with as many `dimensions` as there is room for.
fn describe_kernel(
    kernel: &Shared<Kernel>,
    device: Handle<Device>,
    name: u32,
    input: &[usize],
    dimensions: usize,
) -> Result<Answer> {
    let (device, info) = kernel.on_device(device)?;
    let sub_group_size = info.sub_group_size(device.kind()) as usize;
    let most_items = kernel.core.limits(device)?.max_work_group_size as usize;
    let required_items = info.required_local_size.map(|size| size.iter().product::<u32>() as usize);
    let work_items = || match input.len() {
        1..=3 => Ok(input.iter().fold(1usize, |product, &size| product.saturating_mul(size))),
        _ => Err(failure!(CL_INVALID_VALUE, "the input must be a local size of 1 to 3 dimensions")),
    };
    Ok(match name {
        cl::CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE => size(work_items().map(|_| sub_group_size)?),
        cl::CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE => size(work_items()?.div_ceil(sub_group_size)),
        cl::CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT => {
            let &[count] = input else {
                return Err(failure!(CL_INVALID_VALUE, "the input must be one count"));
            };
            let local = match info.required_local_size {
                Some(local) if required_items.map(|items| items.div_ceil(sub_group_size)) == Some(count) => {
                    local.map(|size| size as usize)
                }
                None if (1..=most_items / sub_group_size).contains(&count) => [count * sub_group_size, 1, 1],
                _ => [0; 3],
            };
            list(&local[..if dimensions == 0 { 3 } else { dimensions.min(3) }])
        }
        cl::CL_KERNEL_MAX_NUM_SUB_GROUPS => {
            size(required_items.unwrap_or(most_items).div_ceil(sub_group_size))
        }
        cl::CL_KERNEL_COMPILE_NUM_SUB_GROUPS => size(info.required_sub_groups.unwrap_or(0) as usize),
        cl::CL_KERNEL_COMPILE_SUB_GROUP_SIZE_INTEL => {
            size(info.required_sub_group_size.unwrap_or(0) as usize)
        }
        _ => return Err(unknown(name)),
    })
}
