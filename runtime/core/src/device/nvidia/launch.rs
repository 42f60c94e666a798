//! Puts one launch on the calling thread's stream.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Instant;

use cruller_abi::nvidia::{Geometry, LOCAL_ALIGN, LOCAL_MEMORY, passes_images_by_address};
use cruller_abi::printf::{BUFFER_SIZE, HEADER_SIZE};
use cruller_abi::{Argument, ImageDescriptor, Range};
use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;

use super::backend::Loaded;
use super::driver::{Gpu, STREAM};
use super::grids::{Pace, Part};
use super::memory::Allocation;
use super::{NvidiaKernel, cuda, shared};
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
    let images = passes_images_by_address(&info.args).then(|| image_table(&gpu, args)).transpose()?;
    let mut run = kernel.code.start(range, args)?;
    let _span = tracing::info_span!("run", kernel = info.name, tier = run.version().tier() as u8).entered();
    // The tiers time a launch by the host's clock, so such a launch must have the stream to itself.
    if run.is_timed() {
        gpu.drain()?;
        run.restart_clock();
    }
    let [printf_buffer, image_table] =
        [&printed, &images].map(|memory| memory.as_ref().map(Allocation::address));
    let submission =
        Submission { kernel, code: &run.version().code, range, args, printf_buffer, image_table };
    // SAFETY: the caller's promise is the same.
    gpu.begin(|| unsafe { submission.submit() })?;
    if !run.is_timed() && printed.is_none() && images.is_none() {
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

/// The descriptor of each image, at the number of its argument.
fn image_table(gpu: &Arc<Gpu>, args: &[Argument<'_>]) -> Result<Allocation, DeviceError> {
    let descriptor =
        |arg: &Argument<'_>| if let Argument::Image(image) = *arg { image } else { Default::default() };
    let descriptors: Vec<ImageDescriptor> = args.iter().map(descriptor).collect();
    let table = Allocation::zeroed(gpu, size_of_val(&*descriptors))?;
    table.upload(0, bytemuck::cast_slice(&descriptors)).map(|()| table)
}

struct Submission<'a> {
    kernel: &'a NvidiaKernel,
    code: &'a Loaded,
    range: &'a Range,
    args: &'a [Argument<'a>],
    printf_buffer: Option<u64>,
    image_table: Option<u64>,
}

impl Submission<'_> {
    /// # Safety
    /// The GPU's context must be current, and the arguments must suit the code.
    unsafe fn submit(&self) -> Result<(), DeviceError> {
        let numbers = self.args.iter().enumerate().map(|(index, arg)| match *arg {
            Argument::Buffer { address, .. } => address,
            Argument::Sampler(bits) => bits.into(),
            Argument::Image(_) => {
                self.image_table.map_or(0, |table| table + (index * size_of::<ImageDescriptor>()) as u64)
            }
            Argument::Value(_) | Argument::Local(_) => 0,
        });
        let mut numbers: Vec<u64> = numbers.collect();
        let places = self.reserve_shared_memory()?;
        places.offsets.iter().for_each(|&(index, offset)| numbers[index] = offset);
        let pointers = self.args.iter().zip(&numbers).map(|(arg, number)| match arg {
            Argument::Value(bytes) => bytes.as_ptr().cast::<c_void>(),
            Argument::Image(image) if self.image_table.is_none() => std::ptr::from_ref(image).cast(),
            _ => std::ptr::from_ref(number).cast(),
        });
        let mut pointers: Vec<_> = pointers.chain([std::ptr::null()]).collect();

        let grid = self.code.grid;
        let range = Range { local: grid.block.unwrap_or(self.range.local), ..*self.range };
        let (groups, [width, height, depth]) = (range.groups(), range.local);
        let mut blocks = groups;
        blocks[grid.axis] /= u64::from(grid.items);
        for_each_grid(blocks, (width * height * depth).into(), self.kernel.pace.as_ref(), |part| {
            let geometry = Geometry {
                offset: range.offset,
                groups,
                first_group: part.first,
                printf_buffer: self.printf_buffer.unwrap_or(0),
                dimensions: range.dimensions,
                zero: 0,
            };
            pointers[self.args.len()] = (&raw const geometry).cast();
            let [x, y, z] = part.size.map(|size| size as u32);
            let (function, shared) = (self.code.function, places.size as u32);
            let (parameters, extra) = (pointers.as_mut_ptr().cast(), std::ptr::null_mut());
            // SAFETY: there is one pointer for each parameter, to at least its size, and the driver copies them now.
            unsafe {
                cuda::cuLaunchKernel(
                    function, x, y, z, width, height, depth, shared, STREAM, parameters, extra,
                )
            }
        })
    }

    fn reserve_shared_memory(&self) -> Result<shared::Places, DeviceError> {
        let declared = self.code.static_shared_memory.next_multiple_of(LOCAL_ALIGN);
        let room = self.kernel.most_shared_memory.saturating_sub(declared);
        let places = shared::place(&self.kernel.code.info().args, self.args, room)?;
        // Only alignment can take a launch past the limit that it was checked against.
        if places.size > 0 && declared + places.size > LOCAL_MEMORY {
            let attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded.
            unsafe { cuda::cuFuncSetAttribute(self.code.function, attribute, places.size as i32) }?;
        }
        Ok(places)
    }
}

/// Under a watchdog, each grid of a launch that needs several is waited for, and its time sets the size of the next.
fn for_each_grid(
    blocks: [u64; 3],
    threads_in_block: u64,
    pace: Option<&Pace>,
    mut launch: impl FnMut(Part) -> Result<(), DeviceError>,
) -> Result<(), DeviceError> {
    // SAFETY: the driver checks that a context is current.
    let wait = || unsafe { cuda::cuStreamSynchronize(STREAM) }.map(|()| Instant::now());
    let mut next = Some([0; 3]);
    while let Some(first) = next {
        let part =
            Part::starting_at(first, blocks, pace.map_or(u64::MAX, |pace| pace.threads() / threads_in_block));
        match pace.filter(|_| part.size != blocks) {
            Some(pace) => {
                let start = wait()?;
                launch(part)?;
                pace.record(part.size.iter().product::<u64>() * threads_in_block, wait()? - start);
            }
            None => launch(part)?,
        }
        next = part.end(blocks);
    }
    Ok(())
}
