//! Shows 2D images to the texture unit.
//!
//! An image's texels lie row by row in a buffer, and the unit reads them there if they are aligned to its liking.
//! Otherwise each launch first copies them to where they are, because a filter in software would give other bits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::null;
use std::sync::Arc;

use cruller_abi::nvidia::FilteredImage;
use cruller_abi::{Argument, ImageDescriptor};
use cudarc::driver::sys::{
    self, CUaddress_mode, CUarray_format, CUdevice_attribute as Attribute, CUfilter_mode, CUresourcetype,
};
use parking_lot::Mutex;

use super::calls::{self, Sink};
use super::cuda;
use super::driver::{Gpu, trace_failure};
use super::memory::GpuAllocation;
use crate::ChannelType;
use crate::device::{DeviceAllocation, DeviceError, Side, Turn};
use crate::pitched::{Extent, Pitched};

/// The addressing and the flags of each of a [`FilteredImage`]'s textures.
const SAMPLERS: [(CUaddress_mode, u32); 3] = [
    (CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP, 0),
    (CUaddress_mode::CU_TR_ADDRESS_MODE_BORDER, 0),
    (CUaddress_mode::CU_TR_ADDRESS_MODE_WRAP, sys::CU_TRSF_NORMALIZED_COORDINATES),
];

/// One image's textures. Whatever may still read them must hold this.
struct View {
    gpu: Arc<Gpu>,
    image: ImageDescriptor,
    /// The aligned copy, if one is needed. Streams can share it: while a launch reads the image, all that another
    /// may copy here is the same bytes.
    copy: Option<(GpuAllocation, Pitched)>,
    textures: [u64; 3],
}

/// The views that later launches may use, by their first address. No two overlap, which bounds their copies by the
/// memory that is in use.
#[derive(Default)]
pub struct Views(Mutex<BTreeMap<u64, Arc<View>>>);

impl Views {
    /// Forgets each view that has some of these bytes.
    pub fn forget(&self, bytes: Range<u64>) {
        let forgotten = take_overlapping(&mut self.0.lock(), bytes);
        // They are dropped without the lock, since freeing a view's copy calls this function again.
        drop(forgotten);
    }
}

fn take_overlapping(views: &mut BTreeMap<u64, Arc<View>>, bytes: Range<u64>) -> Vec<Arc<View>> {
    let first = views.range(..bytes.start).next_back().filter(|(_, view)| view.bytes().end > bytes.start);
    let first = first.map_or(bytes.start, |(&start, _)| start);
    views.extract_if(first..bytes.end, |_, _| true).map(|(_, view)| view).collect()
}

impl View {
    fn of(gpu: &Arc<Gpu>, image: ImageDescriptor, turn: &Turn) -> Result<Arc<Self>, DeviceError> {
        if let Some(known) = gpu.views.0.lock().get(&image.data).filter(|known| known.image == image) {
            return Ok(known.clone());
        }
        turn.may_block()?;
        let view = Arc::new(Self::new(gpu, image)?);
        let mut views = gpu.views.0.lock();
        let replaced = take_overlapping(&mut views, view.bytes());
        views.insert(image.data, view.clone());
        drop(views);
        drop(replaced);
        Ok(view)
    }

    fn new(gpu: &Arc<Gpu>, image: ImageDescriptor) -> Result<Self, DeviceError> {
        let align = u64::from(gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT)?);
        let row_align = gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT)?;
        let most_pitch = gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH)?;
        let mut view = Self { gpu: gpu.clone(), image, copy: None, textures: [0; 3] };
        let (mut place, [width, rows, _]) = view.texels();
        if !image.data.is_multiple_of(align)
            || !image.row_pitch.is_multiple_of(row_align)
            || image.row_pitch > most_pitch
        {
            let pitch = width.next_multiple_of(row_align as usize);
            let memory = GpuAllocation::new(gpu, pitch * rows + align as usize)?;
            place = Pitched::solid(memory.address().next_multiple_of(align), [pitch, rows, 1]);
            view.copy = Some((memory, place));
        }
        let memory = describe_memory(image, place);
        for (texture, sampler) in view.textures.iter_mut().zip(SAMPLERS.map(describe_sampler)) {
            // SAFETY: the output is valid, and the driver copies the descriptions.
            gpu.enter(|| unsafe { cuda::cuTexObjectCreate(texture, &memory, &sampler, null()) })?;
        }
        Ok(view)
    }

    fn refresh(&self, sink: Sink) -> Result<(), DeviceError> {
        let Some((_, copy)) = &self.copy else { return Ok(()) };
        let (texels, extent) = self.texels();
        calls::copy(Side::Device(texels), Side::Device(*copy), extent, sink)
    }

    fn texels(&self) -> (Pitched, Extent) {
        let ImageDescriptor { data, width, height, texel_size, row_pitch, .. } = self.image;
        let [width, rows, pitch] = [width * texel_size, height, row_pitch].map(|number| number as usize);
        (Pitched::solid(data, [pitch, rows, 1]), [width, rows, 1])
    }

    fn bytes(&self) -> Range<u64> {
        let (texels, extent) = self.texels();
        texels.span(extent)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        if !crate::has_lost_threads() {
            let mut made = self.textures.into_iter().filter(|&texture| texture != 0);
            // SAFETY: each launch that reads them has held the view until its end.
            let destroy = |texture| unsafe { cuda::cuTexObjectDestroy(texture) };
            trace_failure(self.gpu.enter(|| made.try_for_each(destroy)));
        }
    }
}

fn describe_memory(image: ImageDescriptor, place: Pitched) -> sys::CUDA_RESOURCE_DESC {
    let (format, channel_size) = channel_format(image.channel_type);
    let mut res = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1 {
        reserved: sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_5 { reserved: [0; 32] },
    };
    res.pitch2D = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_4 {
        devPtr: place.start,
        format,
        numChannels: image.texel_size / channel_size,
        width: image.width as usize,
        height: image.height as usize,
        pitchInBytes: place.pitches[0],
    };
    sys::CUDA_RESOURCE_DESC { resType: CUresourcetype::CU_RESOURCE_TYPE_PITCH2D, res, flags: 0 }
}

/// The driver's format for a channel, and its size. No kernel may filter integers, so any format of their size will do
/// for them.
fn channel_format(channel_type: u32) -> (CUarray_format, u32) {
    use ChannelType::{F16, I8, I16, Snorm8, Snorm16, U8, U16, Unorm8, Unorm16};
    let formats: [(&[ChannelType], _); 5] = [
        (&[Unorm8, U8], (CUarray_format::CU_AD_FORMAT_UNSIGNED_INT8, 1)),
        (&[Snorm8, I8], (CUarray_format::CU_AD_FORMAT_SIGNED_INT8, 1)),
        (&[Unorm16, U16], (CUarray_format::CU_AD_FORMAT_UNSIGNED_INT16, 2)),
        (&[Snorm16, I16], (CUarray_format::CU_AD_FORMAT_SIGNED_INT16, 2)),
        (&[F16], (CUarray_format::CU_AD_FORMAT_HALF, 2)),
    ];
    let narrow = formats.into_iter().find(|(types, _)| types.iter().any(|&ty| ty as u32 == channel_type));
    narrow.map_or((CUarray_format::CU_AD_FORMAT_FLOAT, 4), |(_, format)| format)
}

fn describe_sampler((addressing, flags): (CUaddress_mode, u32)) -> sys::CUDA_TEXTURE_DESC {
    sys::CUDA_TEXTURE_DESC {
        addressMode: [addressing; 3],
        filterMode: CUfilter_mode::CU_TR_FILTER_MODE_LINEAR,
        flags,
        maxAnisotropy: 1,
        mipmapFilterMode: CUfilter_mode::CU_TR_FILTER_MODE_POINT,
        mipmapLevelBias: 0.0,
        minMipmapLevelClamp: 0.0,
        maxMipmapLevelClamp: 0.0,
        borderColor: [0.0; 4],
        reserved: [0; 12],
    }
}

/// The views of one launch's filtered images, each with the number of its argument.
#[derive(Default)]
pub struct Filtered(Vec<(usize, Arc<View>)>);

impl Filtered {
    pub fn new(
        gpu: &Arc<Gpu>,
        numbers: &[usize],
        args: &[Argument<'_>],
        turn: &Turn,
    ) -> Result<Self, DeviceError> {
        let views = numbers.iter().filter_map(|&number| match args.get(number)? {
            &Argument::Image(image) => Some(View::of(gpu, image, turn).map(|view| (number, view))),
            _ => None,
        });
        views.collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives `sink` what must come before the launch.
    pub fn refresh(&self, sink: Sink) -> Result<(), DeviceError> {
        self.0.iter().try_for_each(|(_, view)| view.refresh(sink))
    }

    /// Code that does not filter the image reads only its descriptor.
    pub fn parameter(&self, number: usize, descriptor: ImageDescriptor) -> FilteredImage {
        let view = self.0.iter().find(|&&(own, _)| own == number);
        FilteredImage { descriptor, textures: view.map_or([0; 3], |(_, view)| view.textures) }
    }
}
