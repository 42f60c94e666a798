//! Reading, writing and asking about images.
//!
//! OpenCL C has one builtin for signed texels and one for unsigned. A module may leave the sign to the image, and
//! then both are called, and the image's channel type picks the one that counts.

use cruller_abi::{Access, ImageType};
use rspirv::spirv::{ImageOperands, Op};

use super::builtins::{BuiltinArg, Sign};
use super::instruction::{Id, Instruction};
use super::types::TyKind;
use super::{MaybeValue, Reader, Result};
use crate::ir::{IntTest, Type, TypeKind, Value};

/// SPIR-V counts channel orders and types from 0, and OpenCL C from these.
const CLK_R: i64 = 0x10b0;
const CLK_SNORM_INT8: i64 = 0x10d0;
/// The integer channel types before this one are signed, and the rest are not.
const CLK_UNSIGNED_INT8: i64 = 0x10da;

pub fn shape_name(shape: ImageType) -> &'static str {
    match shape {
        ImageType::D1 => "image1d",
        ImageType::D1Array => "image1d_array",
        ImageType::D1Buffer => "image1d_buffer",
        ImageType::D2 => "image2d",
        ImageType::D2Array => "image2d_array",
        ImageType::D3 => "image3d",
    }
}

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn image_operation(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        Ok(Some(match it.op {
            Op::SampledImage => {
                let ty = self.result_type(it)?;
                let parts = [self.pointer(it, 0)?, self.pointer(it, 1)?];
                check!(ty == ty.structure(&parts.map(Value::ty)), "it does not join an image and a sampler");
                self.build.build_aggregate(ty, parts)
            }
            Op::Image => self.sampled_image(it)?[0].value,
            Op::ImageSampleExplicitLod => {
                let sampled = self.sampled_image(it)?;
                self.read_image(it, sampled.into())?
            }
            Op::ImageRead => {
                let (image, _) = self.image(it)?;
                self.read_image(it, vec![image])?
            }
            Op::ImageWrite => self.write_image(it)?,
            Op::ImageQuerySize | Op::ImageQuerySizeLod => self.image_size(it)?,
            Op::ImageQueryFormat => self.image_format(it, "get_image_channel_data_type", CLK_SNORM_INT8)?,
            Op::ImageQueryOrder => self.image_format(it, "get_image_channel_order", CLK_R)?,
            _ => return Ok(None),
        }))
    }

    /// The image that is the first operand.
    pub(super) fn image(&mut self, it: &Instruction<'m>) -> Result<(BuiltinArg<'c>, ImageType)> {
        let object = self.object(it.word(0)?)?;
        self.as_image(object.value, object.ty)
    }

    fn as_image(&self, value: Value<'c>, ty: Id) -> Result<(BuiltinArg<'c>, ImageType)> {
        let TyKind::Image(shape, access) = self.ty(ty)?.kind else {
            return Err(format!("the type %{ty} is no image"));
        };
        let access = match access {
            Access::ReadOnly => "ro",
            Access::WriteOnly => "wo",
            Access::ReadWrite => "rw",
        };
        Ok((BuiltinArg::named(value, &format!("ocl_{}_{access}", shape_name(shape))), shape))
    }

    /// The image and the sampler of the first operand.
    fn sampled_image(&mut self, it: &Instruction<'m>) -> Result<[BuiltinArg<'c>; 2]> {
        let object = self.object(it.word(0)?)?;
        let TyKind::SampledImage(ty) = self.ty(object.ty)?.kind else {
            return Err(format!("%{} is no sampled image", it.operands[0]));
        };
        let [image, sampler] = [0, 1].map(|index| self.build.member(object.value, index));
        Ok([self.as_image(image, ty)?.0, BuiltinArg::named(sampler, "ocl_sampler")])
    }

    /// The coordinates, which are the second operand. Where there are three, OpenCL C takes a vector of four.
    fn coordinates(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let at = self.operand(it, 1)?;
        Ok(if at.ty().lanes() == Some(3) { self.build.pick(at, [0, 1, 2, 2]) } else { at })
    }

    /// The builtin's suffix for a `texel`, unless it is left to the image. The mask of operands is at `mask`.
    fn texel_suffix(
        &self,
        it: &Instruction<'m>,
        mask: usize,
        texel: Type<'c>,
    ) -> Result<Option<&'static str>> {
        let operands = ImageOperands::from_bits_retain(it.word(mask).unwrap_or(0));
        // No image has more than one level.
        let known = ImageOperands::LOD | ImageOperands::SIGN_EXTEND | ImageOperands::ZERO_EXTEND;
        check!(known.contains(operands), "the device has no image operands {:#x}", operands.bits());
        Ok(match texel.scalar().kind() {
            TypeKind::Float(16) => Some("h"),
            TypeKind::Float(_) => Some("f"),
            _ if operands.contains(ImageOperands::SIGN_EXTEND) => Some("i"),
            _ => operands.contains(ImageOperands::ZERO_EXTEND).then_some("ui"),
        })
    }

    fn is_signed(&self, image: &BuiltinArg<'c>) -> Result<Value<'c>> {
        let channel_type = self.call("get_image_channel_data_type", std::slice::from_ref(image))?;
        Ok(self.build.compare(IntTest::ULT, channel_type, self.build.i32(CLK_UNSIGNED_INT8)))
    }

    fn read_image(&mut self, it: &Instruction<'m>, mut arguments: Vec<BuiltinArg<'c>>) -> Result<Value<'c>> {
        arguments.push(BuiltinArg::signed(self.coordinates(it)?));
        let ty = self.result_type(it)?;
        let read = |suffix| self.call(&format!("read_image{suffix}"), &arguments);
        let texel = match self.texel_suffix(it, 2, ty)? {
            Some(suffix) => read(suffix)?,
            None => self.build.select(self.is_signed(&arguments[0])?, read("i")?, read("ui")?),
        };
        Ok(if ty.lanes().is_some() { texel } else { self.build.lane(texel, 0) })
    }

    fn write_image(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let ((image, _), at, texel) = (self.image(it)?, self.coordinates(it)?, self.operand(it, 2)?);
        check!(at.ty().scalar().is_integer(), "its coordinates are no integers");
        let write = |suffix, at| {
            let texel = BuiltinArg::new(texel, if suffix == "ui" { Sign::Unsigned } else { Sign::Signed });
            self.call(&format!("write_image{suffix}"), &[image.clone(), BuiltinArg::signed(at), texel])
        };
        if let Some(suffix) = self.texel_suffix(it, 3, texel.ty())? {
            return write(suffix, at);
        }
        // A write outside the image is dropped.
        let is_signed = self.is_signed(&image)?;
        let outside = at.ty().int(-1);
        write("i", self.build.select(is_signed, at, outside))?;
        write("ui", self.build.select(is_signed, outside, at))
    }

    fn image_size(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let (image, shape) = self.image(it)?;
        let extents: &[&str] = match shape {
            ImageType::D1 | ImageType::D1Buffer => &["width"],
            ImageType::D1Array => &["width", "array_size"],
            ImageType::D2 => &["width", "height"],
            ImageType::D2Array => &["width", "height", "array_size"],
            ImageType::D3 => &["width", "height", "depth"],
        };
        let ask = |name| {
            self.as_stated_integer(it, self.call(&format!("get_image_{name}"), std::slice::from_ref(&image))?)
        };
        Ok(self.join_lanes(&extents.iter().map(ask).collect::<Result<Vec<_>>>()?))
    }

    fn image_format(&mut self, it: &Instruction<'m>, name: &str, first: i64) -> Result<Value<'c>> {
        let (image, _) = self.image(it)?;
        self.as_stated_integer(it, self.build.sub(self.call(name, &[image])?, self.build.i32(first)))
    }
}
