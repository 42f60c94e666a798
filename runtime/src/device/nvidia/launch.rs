//! Puts one launch on the calling thread's stream.

use std::ffi::c_void;
use std::sync::Arc;

use cruller_abi::nvidia::{Geometry, LOCAL_ALIGN, MAX_GRID};
use cruller_abi::printf::{BUFFER_SIZE, HEADER_SIZE};
use cruller_abi::{Argument, Range};
use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;

use super::backend::Loaded;
use super::driver::{Gpu, STREAM, cuda};
use super::memory::Allocation;
use super::{LOCAL_MEMORY, NvidiaKernel};
use crate::device::{DeviceAllocation, DeviceError, Started};

/// # Safety
/// As for [`DeviceKernel::run`](crate::device::DeviceKernel::run), until the launch has ended.
pub(super) unsafe fn start(
    kernel: &NvidiaKernel,
    range: &Range,
    args: &[Argument<'_>],
) -> Result<Started, DeviceError> {
    let (gpu, info) = (kernel.gpu.clone(), kernel.code.info());
    let printed = (!info.printf.calls.is_empty()).then(|| printf_buffer(&gpu)).transpose()?;
    let mut run = kernel.code.start(range, args)?;
    let _span = tracing::info_span!("run", kernel = info.name, tier = run.version().tier() as u8).entered();
    // The tiers time a launch by the host's clock, so such a launch must have the stream to itself.
    if run.is_timed() {
        gpu.drain()?;
        run.restart_clock();
    }
    let printf_buffer = printed.as_ref().map_or(0, Allocation::address);
    // SAFETY: the caller's promise is the same.
    gpu.begin(|| unsafe { submit(&run.version().code, info.local_memory, range, args, printf_buffer) })?;
    if !run.is_timed() && printed.is_none() {
        return Ok(Started::InFlight(Box::new(move || {
            let _code_stays_loaded = run;
            gpu.drain()
        })));
    }
    gpu.drain()?;
    run.finish(range.work_items());
    printed.map_or(Ok(Vec::new()), |buffer| records_in(&buffer)).map(Started::Done)
}

fn printf_buffer(gpu: &Arc<Gpu>) -> Result<Allocation, DeviceError> {
    let buffer = Allocation::zeroed(gpu, HEADER_SIZE + BUFFER_SIZE)?;
    buffer.upload(4, &(BUFFER_SIZE as u32).to_le_bytes()).map(|()| buffer)
}

fn records_in(buffer: &Allocation) -> Result<Vec<u8>, DeviceError> {
    let mut reserved = [0; 4];
    buffer.download(0, &mut reserved)?;
    let mut records = vec![0; (u32::from_le_bytes(reserved) as usize).min(BUFFER_SIZE)];
    buffer.download(HEADER_SIZE, &mut records).map(|()| records)
}

/// # Safety
/// The GPU's context must be current, and `args` must suit `code`.
unsafe fn submit(
    code: &Loaded,
    declared_local: u64,
    range: &Range,
    args: &[Argument<'_>],
    printf_buffer: u64,
) -> Result<(), DeviceError> {
    let mut dynamic_local = 0u64;
    let numbers = args.iter().map(|arg| match *arg {
        Argument::Buffer { address, .. } => address,
        Argument::Sampler(bits) => bits.into(),
        Argument::Local(size) => {
            let offset = dynamic_local.next_multiple_of(LOCAL_ALIGN);
            // The kernel clears it a word at a time.
            dynamic_local = offset + size.next_multiple_of(4);
            offset
        }
        Argument::Value(_) | Argument::Image(_) => 0,
    });
    let numbers: Vec<u64> = numbers.collect();
    let pointers = args.iter().zip(&numbers).map(|(arg, number)| match arg {
        Argument::Value(bytes) => bytes.as_ptr().cast::<c_void>(),
        Argument::Image(image) => std::ptr::from_ref(image).cast(),
        _ => std::ptr::from_ref(number).cast(),
    });
    let mut pointers: Vec<_> = pointers.chain([std::ptr::null()]).collect();

    // Only alignment can take a launch past the limit that it was checked against.
    if dynamic_local > 0 && declared_local.next_multiple_of(LOCAL_ALIGN) + dynamic_local > LOCAL_MEMORY {
        // SAFETY: the function is loaded.
        unsafe {
            cuda!(cuFuncSetAttribute(
                code.function,
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                dynamic_local as i32
            ))
        }?;
    }
    let range = Range { local: code.grid.block.unwrap_or(range.local), ..*range };
    let (groups, [width, height, depth]) = (range.groups(), range.local);
    let mut blocks = groups;
    blocks[code.grid.axis] /= u64::from(code.grid.items);
    let starts = |axis: usize| (0..blocks[axis]).step_by(MAX_GRID[axis] as usize);
    for first_group in starts(2).flat_map(|z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])))
    {
        let geometry = Geometry {
            offset: range.offset,
            groups,
            first_group,
            printf_buffer,
            dimensions: range.dimensions,
            zero: 0,
        };
        pointers[args.len()] = (&raw const geometry).cast();
        let [x, y, z] =
            std::array::from_fn(|axis| (blocks[axis] - first_group[axis]).min(MAX_GRID[axis]) as u32);
        let (shared, parameters) = (dynamic_local as u32, pointers.as_mut_ptr().cast());
        // SAFETY: there is one pointer for each parameter, to at least its size, and the driver copies them now.
        unsafe {
            cuda!(cuLaunchKernel(
                code.function,
                x,
                y,
                z,
                width,
                height,
                depth,
                shared,
                STREAM,
                parameters,
                std::ptr::null_mut()
            ))
        }?;
    }
    Ok(())
}
