//! Single calls of the driver, as data. A stream issues them, and a graph makes nodes of them.

use std::ffi::c_void;
use std::ptr::null_mut;

use cruller_abi::USUAL_ARGS;
use cudarc::driver::sys::{self, CUmemorytype};
use smallvec::SmallVec;

use super::cuda;
use crate::device::{DeviceError, Side};
use crate::pitched::{Extent, Pitched, Subdivision, merged, volume};

/// The largest piece and pitch. The driver takes pitches below 2 GiB.
const MOST_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub enum DriverCall<'a> {
    Kernel(&'a KernelCall),
    /// A side that is in the host must be pinned.
    Copy(BoxCopy),
    Set(sys::CUDA_MEMSET_NODE_PARAMS),
}

/// Takes calls: a stream, or a graph that is being made.
pub type Sink<'a> = &'a mut dyn FnMut(DriverCall<'_>) -> Result<(), DeviceError>;

#[derive(Clone)]
pub struct KernelCall {
    pub function: sys::CUfunction,
    pub config: LaunchConfig,
    pub parameters: Parameters,
}

/// All of a kernel's call but its parameters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LaunchConfig {
    /// The [id](super::backend::LoadedModule::id) of the code. The function's address would not do, as another may get
    /// that once this one is unloaded.
    pub code: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_memory: u32,
}

impl LaunchConfig {
    pub fn threads(&self) -> u64 {
        self.grid.into_iter().chain(self.block).fold(1, |product, size| product.saturating_mul(size.into()))
    }
}

/// The bytes of each parameter, one after another. The driver copies them, and so asks for no alignment.
#[derive(Default, PartialEq)]
pub struct Parameters {
    bytes: SmallVec<[u8; 256]>,
    offsets: SmallVec<[u32; USUAL_ARGS]>,
}

#[derive(Clone, Copy)]
pub struct BoxCopy {
    from: Side,
    to: Side,
    extent: Extent,
}

/// A derived `clone` would copy byte by byte.
impl Clone for Parameters {
    fn clone(&self) -> Self {
        Self { bytes: SmallVec::from_slice(&self.bytes), offsets: SmallVec::from_slice(&self.offsets) }
    }
}

impl Parameters {
    pub fn push(&mut self, bytes: &[u8]) {
        self.offsets.push(self.bytes.len() as u32);
        self.bytes.extend_from_slice(bytes);
    }

    /// Replaces the last parameter with one of the same size.
    pub fn replace_last(&mut self, bytes: &[u8]) {
        let start = self.bytes.len() - bytes.len();
        self.bytes[start..].copy_from_slice(bytes);
    }
}

impl KernelCall {
    /// Gives `call` the driver's form, which points into `self`.
    pub fn describe<T>(&self, call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS_v1) -> T) -> T {
        let Parameters { bytes, offsets } = &self.parameters;
        let pointer = |&offset: &u32| bytes[offset as usize..].as_ptr().cast_mut().cast::<c_void>();
        let mut pointers: SmallVec<[_; USUAL_ARGS]> = offsets.iter().map(pointer).collect();
        call(&sys::CUDA_KERNEL_NODE_PARAMS_v1 {
            func: self.function,
            gridDimX: self.config.grid[0],
            gridDimY: self.config.grid[1],
            gridDimZ: self.config.grid[2],
            blockDimX: self.config.block[0],
            blockDimY: self.config.block[1],
            blockDimZ: self.config.block[2],
            sharedMemBytes: self.config.shared_memory,
            kernelParams: pointers.as_mut_ptr(),
            extra: null_mut(),
        })
    }
}

impl BoxCopy {
    pub fn describe(&self) -> sys::CUDA_MEMCPY3D {
        let [width, rows, slices] = self.extent;
        // The memory's type, and its pitch and its height in rows. A pitch that is never stepped may be out of range.
        let layout = |side: Side| {
            let Pitched { pitches: [row, slice], .. } = side.pitched();
            let is_solid = rows == 1 && slices == 1;
            let kind = match side {
                Side::Host(_) => CUmemorytype::CU_MEMORYTYPE_HOST,
                Side::Device(_) => CUmemorytype::CU_MEMORYTYPE_DEVICE,
            };
            (kind, if is_solid { width } else { row }, if slices == 1 { rows } else { slice / row })
        };
        let (from_kind, from_pitch, from_height) = layout(self.from);
        let (to_kind, to_pitch, to_height) = layout(self.to);
        sys::CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: from_kind,
            srcHost: self.from.pitched().pointer().cast(),
            srcDevice: self.from.pitched().start,
            srcArray: null_mut(),
            reserved0: null_mut(),
            srcPitch: from_pitch,
            srcHeight: from_height,
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: to_kind,
            dstHost: self.to.pitched().pointer().cast(),
            dstDevice: self.to.pitched().start,
            dstArray: null_mut(),
            reserved1: null_mut(),
            dstPitch: to_pitch,
            dstHeight: to_height,
            WidthInBytes: width,
            Height: rows,
            Depth: slices,
        }
    }
}

impl DriverCall<'_> {
    /// # Safety
    /// The stream's context must be current, and each address must stay valid until the stream has passed this.
    pub unsafe fn issue(&self, stream: sys::CUstream) -> Result<(), DeviceError> {
        // SAFETY: the caller's promise. The driver copies each description before it returns.
        unsafe {
            match self {
                Self::Kernel(call) => call.describe(|described| {
                    let [x, y, z] = call.config.grid;
                    let [width, height, depth] = call.config.block;
                    let shared = call.config.shared_memory;
                    let parameters = described.kernelParams;
                    cuda::cuLaunchKernel(
                        call.function,
                        x,
                        y,
                        z,
                        width,
                        height,
                        depth,
                        shared,
                        stream,
                        parameters,
                        null_mut(),
                    )
                }),
                Self::Copy(BoxCopy { from, to, extent: [size, 1, 1] }) => {
                    cuda::cuMemcpyAsync(to.pitched().start, from.pitched().start, *size, stream)
                }
                Self::Copy(copy) => cuda::cuMemcpy3DAsync_v2(&copy.describe(), stream),
                &Self::Set(sys::CUDA_MEMSET_NODE_PARAMS {
                    dst,
                    pitch,
                    value,
                    elementSize,
                    width,
                    height,
                }) => match (elementSize, height) {
                    (1, 1) => cuda::cuMemsetD8Async(dst, value as u8, width, stream),
                    (2, 1) => cuda::cuMemsetD16Async(dst, value as u16, width, stream),
                    (_, 1) => cuda::cuMemsetD32Async(dst, value, width, stream),
                    (1, _) => cuda::cuMemsetD2D8Async(dst, pitch, value as u8, width, height, stream),
                    (2, _) => cuda::cuMemsetD2D16Async(dst, pitch, value as u16, width, height, stream),
                    _ => cuda::cuMemsetD2D32Async(dst, pitch, value, width, height, stream),
                },
            }
        }
    }
}

/// Cuts a box into pieces that one call can describe. The driver counts a slice's pitch in whole rows.
fn describable(
    places: &[Pitched],
    extent: Extent,
    has_slices: bool,
) -> impl Iterator<Item = (Extent, Extent)> + use<> {
    let [width, rows, _] = extent;
    let most = if places.iter().any(|place| place.pitches[0] > MOST_BYTES) {
        width
    } else if has_slices && places.iter().all(|place| place.pitches[1].is_multiple_of(place.pitches[0])) {
        volume(extent)
    } else {
        width * rows
    };
    let pieces = Subdivision::new(extent, most.min(MOST_BYTES));
    (0..pieces.count()).map(move |index| pieces.get(index))
}

pub fn copy(from: Side, to: Side, extent: Extent, sink: Sink) -> Result<(), DeviceError> {
    let (places, extent) = merged([from.pitched(), to.pitched()], extent);
    describable(&places, extent, true).try_for_each(|(origin, extent)| {
        let (from, to) = (from.moved_to(places[0].at(origin)), to.moved_to(places[1].at(origin)));
        sink(DriverCall::Copy(BoxCopy { from, to, extent }))
    })
}

/// Whether the driver can fill the box with `pattern` by itself.
pub fn can_set(to: Pitched, pattern: &[u8]) -> bool {
    let is_aligned = |bytes: usize| bytes.is_multiple_of(pattern.len());
    matches!(pattern.len(), 1 | 2 | 4)
        && is_aligned(to.start as usize)
        && to.pitches.into_iter().all(is_aligned)
}

/// For a box and a pattern that pass [`can_set`].
pub fn set(to: Pitched, extent: Extent, pattern: &[u8], sink: Sink) -> Result<(), DeviceError> {
    let ([to], extent) = merged([to], extent);
    let value = pattern.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte));
    describable(&[to], extent, false).try_for_each(|(origin, [width, height, _])| {
        sink(DriverCall::Set(sys::CUDA_MEMSET_NODE_PARAMS {
            dst: to.at(origin).start,
            pitch: if height == 1 { width } else { to.pitches[0] },
            value,
            elementSize: pattern.len() as u32,
            width: width / pattern.len(),
            height,
        }))
    })
}

/// Fills a box whose first `filled` bytes hold whole patterns already. Each copy doubles what has been filled: along
/// the first row, then across the rows, then across the slices.
pub fn spread(to: Pitched, extent: Extent, filled: usize, sink: Sink) -> Result<(), DeviceError> {
    let mut done = [filled, 1, 1];
    for axis in 0..3 {
        while done[axis] < extent[axis] {
            let mut origin = [0; 3];
            let mut more = done;
            origin[axis] = done[axis];
            more[axis] = done[axis].min(extent[axis] - done[axis]);
            copy(Side::Device(to), Side::Device(to.at(origin)), more, sink)?;
            done[axis] += more[axis];
        }
    }
    Ok(())
}
