//! Makes the driver's calls of one launch, for a stream or a graph.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use cruller_abi::nvidia::{FilteredImage, Geometry, LOCAL_ALIGN, LOCAL_MEMORY, passes_images_by_address};
use cruller_abi::printf::{HEADER_SIZE, Header};
use cruller_abi::{Argument, Range};
use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;

use super::backend::LoadedModule;
use super::calls::{DriverCall, KernelCall, LaunchConfig, Parameters, Sink};
use super::grids::Subgrid;
use super::memory::GpuAllocation;
use super::stream::{CudaStream, Deferred};
use super::textures::Filtered;
use super::{NvidiaKernel, cuda, shared, transfer};
use crate::device::{DeviceAllocation, DeviceError, ExpectedTime, Side, Stream, Turn};
use crate::pitched::Pitched;

/// Timing would add over a tenth to a launch this short.
const SHORT: Duration = Duration::from_micros(50);
const SHORT_LAUNCHES_PER_SAMPLE: u32 = 16;

/// Picks the launches that are timed for their heat. Of short ones, only a sample is.
#[derive(Default)]
pub struct TimingSampler {
    is_short: AtomicBool,
    launches: AtomicU32,
}

impl TimingSampler {
    /// How many launches the next one's time stands for, or 0 if it is not timed.
    fn weight(&self) -> u32 {
        let is_sample =
            self.launches.fetch_add(1, Ordering::Relaxed).is_multiple_of(SHORT_LAUNCHES_PER_SAMPLE);
        if self.is_short.load(Ordering::Relaxed) {
            u32::from(is_sample) * SHORT_LAUNCHES_PER_SAMPLE
        } else {
            1
        }
    }
}

/// # Safety
/// As for [`Stream::submit`].
pub(super) unsafe fn submit(
    stream: &CudaStream,
    kernel: &NvidiaKernel,
    range: &Range,
    args: &[Argument<'_>],
    turn: &Turn,
) -> Result<Vec<u8>, DeviceError> {
    let info = kernel.code.info();
    let is_plain = is_plain(kernel, range);
    if !is_plain {
        turn.may_block()?;
    }
    let run = kernel.code.start(range, args, turn)?;
    // The transfers around the kernel are not the command's own work, so they do not begin it.
    let aside = &Turn { begin: &|_| {}, ..*turn };
    let header = Header::for_kernel(info);
    let printed = header.map(|header| printf_buffer(stream, header, aside)).transpose()?;
    let code = &run.version().code;
    let filtered = Filtered::new(&kernel.gpu, &code.needs.filtered_images, args, turn)?;
    let images = passes_images_by_address(&info.args, |index| code.needs.is_filtered(index))
        .then(|| image_table(stream, args, &filtered, aside))
        .transpose()?;
    let [printf_buffer, image_table] =
        [&printed, &images].map(|memory| memory.as_ref().map(|memory| memory.address()));
    let mut grids = Grids::new(kernel, code, range, args, &filtered, printf_buffer, image_table)?;

    (turn.begin)(if is_plain { ExpectedTime::Short } else { ExpectedTime::Long });
    let tier = run.version().tier() as u8;
    let span = tracing::info_span!("run", kernel = info.name, tier, device_ns = tracing::field::Empty);
    let weight = if run.may_be_sampled() { kernel.sampler.weight() } else { run.is_timed().into() };
    let stopwatch = (weight > 0 || !span.is_disabled()).then(|| stream.start_stopwatch()).transpose()?;
    // SAFETY: the caller's promise is the same, and the deferred release below keeps the views.
    let issued = span.in_scope(|| unsafe {
        filtered.refresh(&mut |copy| stream.issue(copy))?;
        grids.issue(stream, kernel)
    });
    if !filtered.is_empty() {
        stream.defer(Deferred::Release(Box::new(filtered)), 0);
    }
    issued?;
    if let Some(stopwatch) = stopwatch {
        let work_items = range.work_items();
        let sampler = kernel.sampler.clone();
        stopwatch.stop(Box::new(move |during| {
            let spent = Duration::from_nanos(during.end - during.start);
            span.record("device_ns", during.end - during.start);
            sampler.is_short.store(spent < SHORT, Ordering::Relaxed);
            if weight > 0 {
                run.finish_in(spent * weight, work_items.saturating_mul(weight.into()));
            }
        }));
    }
    if let Some(images) = images {
        stream.defer(Deferred::Release(Box::new(images)), 0);
    }
    match printed.zip(header) {
        Some((buffer, header)) => records_in(stream, &buffer, header, aside),
        None => Ok(Vec::new()),
    }
}

/// Gives `sink` the launch's calls, for a graph, if they will be the same for every such launch from now on. The result
/// must be kept for as long as they may run.
pub(super) fn lower_if_final(
    kernel: &NvidiaKernel,
    range: &Range,
    args: &[Argument<'_>],
    turn: &Turn,
    sink: Sink,
) -> Result<Option<Filtered>, DeviceError> {
    if !is_plain(kernel, range) {
        return Ok(None);
    }
    let run = kernel.code.start(range, args, turn)?;
    if run.is_timed() {
        return Ok(None);
    }
    let code = &run.version().code;
    let filtered = Filtered::new(&kernel.gpu, &code.needs.filtered_images, args, turn)?;
    let mut grids = Grids::new(kernel, code, range, args, &filtered, None, None)?;
    filtered.refresh(sink)?;
    while let Some(call) = grids.next(u64::MAX) {
        sink(DriverCall::Kernel(call))?;
    }
    Ok(Some(filtered))
}

/// Whether the launch needs no memory of its own, whatever its code, and is not waited for on the way.
fn is_plain(kernel: &NvidiaKernel, range: &Range) -> bool {
    let info = kernel.code.info();
    let is_paced = kernel.pace.as_ref().is_some_and(|pace| range.work_items() > pace.threads());
    Header::for_kernel(info).is_none() && !passes_images_by_address(&info.args, |_| true) && !is_paced
}

/// A copy of `bytes` on the GPU.
fn upload(stream: &CudaStream, bytes: &[u8], turn: &Turn) -> Result<Arc<GpuAllocation>, DeviceError> {
    let memory = Arc::new(GpuAllocation::new(&stream.gpu, bytes.len())?);
    let extent = [bytes.len(), 1, 1];
    let [from, to] = [bytes.as_ptr().expose_provenance() as u64, memory.address()]
        .map(|start| Pitched::solid(start, extent));
    // SAFETY: pageable bytes are staged before this returns, and the deferred release keeps the memory.
    unsafe { transfer::copy(stream, Side::Host(from), Side::Device(to), extent, turn) }?;
    stream.defer(Deferred::Release(Box::new(memory.clone())), 0);
    Ok(memory)
}

fn download(stream: &CudaStream, address: u64, bytes: &mut [u8], turn: &Turn) -> Result<(), DeviceError> {
    let extent = [bytes.len(), 1, 1];
    let [from, to] =
        [address, bytes.as_mut_ptr().expose_provenance() as u64].map(|start| Pitched::solid(start, extent));
    // SAFETY: the bytes stay borrowed until the stream has passed the copy.
    let copied = unsafe { transfer::copy(stream, Side::Device(from), Side::Host(to), extent, turn) };
    stream.drain().and(copied)
}

fn printf_buffer(
    stream: &CudaStream,
    header: Header,
    turn: &Turn,
) -> Result<Arc<GpuAllocation>, DeviceError> {
    let mut empty = vec![0; HEADER_SIZE + header.capacity as usize];
    empty[..HEADER_SIZE].copy_from_slice(bytemuck::bytes_of(&header));
    upload(stream, &empty, turn)
}

fn records_in(
    stream: &CudaStream,
    buffer: &GpuAllocation,
    header: Header,
    turn: &Turn,
) -> Result<Vec<u8>, DeviceError> {
    let mut reserved = header.reserved.to_le_bytes();
    if header.reserved < header.capacity {
        download(stream, buffer.address(), &mut reserved, turn)?;
    }
    let mut records = vec![0; u32::from_le_bytes(reserved).min(header.capacity) as usize];
    if !records.is_empty() {
        download(stream, buffer.address() + HEADER_SIZE as u64, &mut records, turn)?;
    }
    Ok(records)
}

/// The parameter of each image, at the number of its argument.
fn image_table(
    stream: &CudaStream,
    args: &[Argument<'_>],
    filtered: &Filtered,
    turn: &Turn,
) -> Result<Arc<GpuAllocation>, DeviceError> {
    let images = args.iter().enumerate().map(|(index, arg)| match *arg {
        Argument::Image(image) => filtered.parameter(index, image),
        _ => FilteredImage::default(),
    });
    upload(stream, bytemuck::cast_slice(&Vec::from_iter(images)), turn)
}

/// The calls of one launch. It has several if it is too large for one grid, or might run into a watchdog.
struct Grids {
    call: KernelCall,
    geometry: Geometry,
    blocks: [u64; 3],
    /// The first block that no grid has had yet.
    next: Option<[u64; 3]>,
}

impl Grids {
    fn new(
        kernel: &NvidiaKernel,
        code: &LoadedModule,
        range: &Range,
        args: &[Argument<'_>],
        filtered: &Filtered,
        printf_buffer: Option<u64>,
        image_table: Option<u64>,
    ) -> Result<Self, DeviceError> {
        let places = reserve_shared_memory(kernel, code, args)?;
        let mut parameters = Parameters::default();
        let mut offsets = places.offsets.iter();
        for (index, arg) in args.iter().enumerate() {
            let number = match (*arg, image_table) {
                (Argument::Value(bytes), _) => {
                    parameters.push(bytes);
                    continue;
                }
                (Argument::Image(image), None) => {
                    parameters.push(bytemuck::bytes_of(&filtered.parameter(index, image)));
                    continue;
                }
                (Argument::Image(_), Some(table)) => table + (index * size_of::<FilteredImage>()) as u64,
                (Argument::Buffer { address, .. }, _) => address,
                (Argument::Sampler(bits), _) => bits.into(),
                (Argument::Local(_), _) => offsets.next().copied().unwrap_or(0),
            };
            parameters.push(&number.to_le_bytes());
        }
        let range = Range { local: code.grid.block.unwrap_or(range.local), ..*range };
        let geometry = Geometry {
            offset: range.offset,
            groups: range.groups(),
            first_group: [0; 3],
            printf_buffer: printf_buffer.unwrap_or(0),
            dimensions: range.dimensions,
            zero: 0,
        };
        parameters.push(bytemuck::bytes_of(&geometry));
        let mut blocks = geometry.groups;
        blocks[code.grid.axis] /= u64::from(code.grid.items);
        let config = LaunchConfig {
            code: code.id,
            grid: [0; 3],
            block: range.local,
            shared_memory: places.size as u32,
        };
        let call = KernelCall { function: code.function, config, parameters };
        Ok(Self { call, geometry, blocks, next: Some([0; 3]) })
    }

    /// The next grid, of at most `most_threads`.
    fn next(&mut self, most_threads: u64) -> Option<&KernelCall> {
        let threads_in_block: u32 = self.call.config.block.iter().product();
        let part = Subgrid::starting_at(self.next?, self.blocks, most_threads / u64::from(threads_in_block));
        self.next = part.end(self.blocks);
        self.call.config.grid = part.size.map(|size| size as u32);
        self.call
            .parameters
            .replace_last(bytemuck::bytes_of(&Geometry { first_group: part.first, ..self.geometry }));
        Some(&self.call)
    }

    /// Under a watchdog, each grid of a launch that needs several is waited for, and its time sets the size of the
    /// next.
    ///
    /// # Safety
    /// As for [`Stream::submit`].
    unsafe fn issue(&mut self, stream: &CudaStream, kernel: &NvidiaKernel) -> Result<(), DeviceError> {
        let pace = kernel.pace.as_ref();
        let all_blocks = self.blocks;
        while let Some(call) = self.next(pace.map_or(u64::MAX, |pace| pace.threads())) {
            let pace = pace.filter(|_| call.config.grid.map(u64::from) != all_blocks);
            let started = pace.map(|_| stream.drain().map(|()| Instant::now())).transpose()?;
            // SAFETY: the caller's promise is the same.
            unsafe { stream.issue(DriverCall::Kernel(call)) }?;
            if let Some((pace, started)) = pace.zip(started) {
                stream.drain()?;
                pace.record(call.config.threads(), started.elapsed());
            }
        }
        Ok(())
    }
}

fn reserve_shared_memory(
    kernel: &NvidiaKernel,
    code: &LoadedModule,
    args: &[Argument<'_>],
) -> Result<shared::LocalArguments, DeviceError> {
    if code.needs.holds_local_arguments {
        return Ok(shared::LocalArguments::default());
    }
    let declared = code.static_shared_memory.next_multiple_of(LOCAL_ALIGN);
    let room = kernel.most_shared_memory.saturating_sub(declared);
    let places = shared::place(&kernel.code.info().args, args, room)?;
    // Padding can take a launch past the advertised limit. A kernel must opt in to more than that.
    if places.size > 0 && declared + places.size > LOCAL_MEMORY {
        let attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function is loaded.
        kernel.gpu.enter(|| unsafe { cuda::cuFuncSetAttribute(code.function, attribute, room as i32) })?;
    }
    Ok(places)
}
