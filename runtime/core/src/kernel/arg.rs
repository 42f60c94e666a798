//! What can be passed to a kernel, and the check that it suits the parameter.

use std::any::TypeId;
use std::sync::Arc;

use bytemuck::Pod;

use crate::memory::Region;
use crate::{
    AddressSpace, ArgKind, Buffer, Context, Error, ErrorKind, Image, KernelInfo, Result, Sampler,
    SharedMemory,
};

/// Something that a kernel can take: plain data (a number, an array for a vector, a `#[repr(C)]` struct), a
/// [`Buffer`], an [`Image`], a [`Sampler`] or [`Local`] memory. A three-element vector is passed as four.
pub trait AsArg {
    /// This value as an argument.
    fn as_arg(&self) -> Arg<'_>;
}

/// One argument of a launch.
#[derive(Clone, Copy)]
pub struct Arg<'a> {
    pub(super) given: Given<'a>,
    /// The Rust type of the value or of the buffer's elements, if it came with one.
    element: Option<TypeId>,
}

#[derive(Clone, Copy)]
pub(super) enum Given<'a> {
    Value(&'a [u8]),
    Buffer(Option<&'a Arc<Region>>),
    Local(usize),
    Image(&'a Image),
    Sampler(Sampler),
    /// An exposed address.
    Pointer(usize),
}

/// Local memory for each work-group, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Local(pub usize);

impl Local {
    /// Room for `len` elements of `T`.
    pub fn of<T>(len: usize) -> Self {
        Self(len.saturating_mul(size_of::<T>()))
    }
}

impl<'a> Arg<'a> {
    /// A value of any type, by its bytes.
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self::untyped(Given::Value(bytes))
    }

    /// A null pointer.
    pub fn null() -> Self {
        Self::untyped(Given::Buffer(None))
    }

    /// A pointer into [`SharedMemory`], or on the CPU into any memory of the host's.
    pub fn pointer<T>(pointer: *const T) -> Self {
        if pointer.is_null() {
            Self::null()
        } else {
            Self::untyped(Given::Pointer(pointer.expose_provenance()))
        }
    }

    fn untyped(given: Given<'a>) -> Self {
        Self { given, element: None }
    }

    pub(super) fn check(&self, context: &Context, kernel: &KernelInfo, index: usize) -> Result<()> {
        let Some(parameter) = kernel.args.get(index) else {
            let reason = format!(
                "kernel {} has {} parameters, so none is number {index}",
                kernel.name,
                kernel.args.len()
            );
            return Err(Error::new(ErrorKind::ArgCount, reason));
        };
        let refuse = |kind, given: &str| {
            let (kernel, type_name, name) = (&kernel.name, &parameter.type_name, &parameter.name);
            Err(Error::new(
                kind,
                format!("argument {index} of {kernel} is `{type_name} {name}`, but was given {given}"),
            ))
        };
        match (self.given, parameter.kind) {
            (Given::Value(bytes), ArgKind::Value { size, .. }) if bytes.len() != size as usize => {
                return refuse(ErrorKind::ArgSize, &format!("{} bytes in place of {size}", bytes.len()));
            }
            (Given::Buffer(region), ArgKind::Pointer(AddressSpace::Global | AddressSpace::Constant)) => {
                region.map_or(Ok(()), |region| context.require_same(&region.context, "buffer"))?;
            }
            (Given::Image(image), ArgKind::Image(kind, _)) if image.shape().kind == kind => {
                context.require_same(&image.buffer().region.context, "image")?;
            }
            (Given::Value(_), ArgKind::Value { .. })
            | (Given::Local(_), ArgKind::Pointer(AddressSpace::Local))
            | (Given::Pointer(_), ArgKind::Pointer(AddressSpace::Global | AddressSpace::Constant))
            | (Given::Sampler(_), ArgKind::Sampler) => {}
            (Given::Pointer(_), _) => return refuse(ErrorKind::ArgValue, "a pointer"),
            (Given::Value(_), _) => return refuse(ErrorKind::ArgValue, "a plain value"),
            (Given::Buffer(_), _) => return refuse(ErrorKind::ArgValue, "a buffer"),
            (Given::Local(_), _) => return refuse(ErrorKind::ArgValue, "local memory"),
            (Given::Image(image), _) => {
                return refuse(ErrorKind::ArgValue, &format!("a {:?} image", image.shape().kind));
            }
            (Given::Sampler(_), _) => return refuse(ErrorKind::ArgValue, "a sampler"),
        }
        match self.element.and_then(|element| NUMBERS.iter().find(|number| number.0 == element)) {
            Some((_, rust, opencl)) if is_another_number(&parameter.type_name, opencl) => {
                refuse(ErrorKind::ArgValue, rust)
            }
            _ => Ok(()),
        }
    }
}

/// Rust's numbers, with the OpenCL C type that each may be passed for, signed or not. Bytes and 16-bit numbers are
/// left out, as they also stand for raw memory and for `half`.
const NUMBERS: [(TypeId, &str, &str); 6] = [
    (TypeId::of::<f32>(), "f32", "float"),
    (TypeId::of::<f64>(), "f64", "double"),
    (TypeId::of::<i32>(), "i32", "int"),
    (TypeId::of::<u32>(), "u32", "int"),
    (TypeId::of::<i64>(), "i64", "long"),
    (TypeId::of::<u64>(), "u64", "long"),
];

fn is_another_number(type_name: &str, opencl: &str) -> bool {
    let scalar =
        type_name.trim_start_matches('u').trim_end_matches(|last: char| last == '*' || last.is_ascii_digit());
    scalar != opencl && NUMBERS.iter().any(|number| number.2 == scalar)
}

impl AsArg for Arg<'_> {
    fn as_arg(&self) -> Arg<'_> {
        *self
    }
}

impl<T: Pod> AsArg for T {
    fn as_arg(&self) -> Arg<'_> {
        Arg { given: Given::Value(bytemuck::bytes_of(self)), element: Some(TypeId::of::<T>()) }
    }
}

impl<T: Pod> AsArg for Buffer<T> {
    fn as_arg(&self) -> Arg<'_> {
        Arg { given: Given::Buffer(Some(&self.region)), element: Some(TypeId::of::<T>()) }
    }
}

impl AsArg for SharedMemory {
    fn as_arg(&self) -> Arg<'_> {
        Arg::pointer(self.as_ptr())
    }
}

impl AsArg for Image {
    fn as_arg(&self) -> Arg<'_> {
        Arg::untyped(Given::Image(self))
    }
}

impl AsArg for Sampler {
    fn as_arg(&self) -> Arg<'_> {
        Arg::untyped(Given::Sampler(*self))
    }
}

impl AsArg for Local {
    fn as_arg(&self) -> Arg<'_> {
        Arg::untyped(Given::Local(self.0))
    }
}
