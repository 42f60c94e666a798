//! What can be passed to a kernel, and the check that it suits the parameter.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;

use super::layout::RustType;
use crate::error::ensure;
use crate::memory::{BufferRegion, LoanTerms};
use crate::{
    AddressSpace, ArgInfo, ArgKind, Borrowed, Buffer, Context, Error, ErrorKind, Image, KernelInfo, Result,
    Sampler, SharedMemory, TypeLayout,
};

/// Something that a kernel can take: plain data (a number, an array for a vector, a `#[repr(C)]` struct), a
/// [`Buffer`], a [`Borrowed`] slice, an [`Image`], a [`Sampler`] or [`Local`] memory. A three-element vector is passed
/// as four.
///
/// A buffer is refused if its elements cannot line up with those of the parameter. [`Buffer::bytes`] suit any.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// use cruller::AsArg;
///
/// let kernel = context.build("kernel void lift(global float3 *points) {}")?.kernel("lift")?;
/// kernel.check_arg(0, &context.buffer::<[f32; 4]>(100)?.as_arg())?;
/// let error = kernel.check_arg(0, &context.buffer::<[f32; 3]>(100)?.as_arg()).unwrap_err();
/// assert!(error.to_string().contains("`float3` has 16 bytes"));
/// # Ok::<(), cruller::Error>(())
/// ```
pub trait AsArg {
    /// This value as an argument.
    fn as_arg(&self) -> Arg<'_>;
}

/// One argument of a launch.
#[derive(Clone, Copy)]
pub struct Arg<'a> {
    pub(super) given: GivenArg<'a>,
    /// The Rust type of the value or of the buffer's elements, if it came with one.
    element: Option<RustType>,
    /// For a borrowed slice.
    pub(super) terms: Option<LoanTerms<'a>>,
}

#[derive(Clone, Copy)]
pub(super) enum GivenArg<'a> {
    Value(&'a [u8]),
    Buffer(Option<&'a Arc<BufferRegion>>),
    Local(usize),
    Image(&'a Image),
    Sampler(Sampler),
    /// An exposed address.
    Pointer(usize),
}

/// Local memory for each work-group, in bytes.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let source = "kernel void mirror(global int *x, local int *tile) {
///     tile[get_local_id(0)] = x[get_global_id(0)];
///     barrier(CLK_LOCAL_MEM_FENCE);
///     x[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
/// }";
/// let (queue, values) = (context.queue(), context.buffer_from(&[1, 2, 3, 4])?);
/// let (size, tile) = (cruller::WorkSize::from(4).local([2]), cruller::Local::of::<i32>(2));
/// // SAFETY: each work-item has an element of both.
/// unsafe { queue.launch(&context.build(source)?.kernel("mirror")?, size, &[&values, &tile]) }?;
/// assert_eq!(queue.read(&values)?, [2, 1, 4, 3]);
/// # Ok::<(), cruller::Error>(())
/// ```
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
        Self::untyped(GivenArg::Value(bytes))
    }

    /// A null pointer.
    pub fn null() -> Self {
        Self::untyped(GivenArg::Buffer(None))
    }

    /// A pointer into [`SharedMemory`], or on the CPU into any memory of the host's.
    pub fn pointer<T>(pointer: *const T) -> Self {
        if pointer.is_null() {
            Self::null()
        } else {
            Self::untyped(GivenArg::Pointer(pointer.expose_provenance()))
        }
    }

    fn untyped(given: GivenArg<'a>) -> Self {
        Self { given, element: None, terms: None }
    }

    fn of<T>(given: GivenArg<'a>) -> Self {
        Self { element: Some(RustType::of::<T>()), ..Self::untyped(given) }
    }

    pub(super) fn check(&self, context: &Context, kernel: &KernelInfo, index: usize) -> Result<()> {
        let parameter = NamedParameter::of(kernel, index)?;
        let refuse = |kind, given: &str| Err(parameter.refusal(kind, given));
        match (self.given, parameter.info.kind) {
            (GivenArg::Value(bytes), ArgKind::Value { size, .. }) if bytes.len() != size as usize => {
                // The sizes say all that there is to say of a type without padding.
                let padded = parameter.layout().filter(|layout| layout.padding() > 0);
                let why =
                    padded.map(|layout| format!(": {}", parameter.describe(layout))).unwrap_or_default();
                return refuse(ErrorKind::ArgSize, &format!("{} bytes in place of {size}{why}", bytes.len()));
            }
            (GivenArg::Buffer(region), ArgKind::Pointer(AddressSpace::Global | AddressSpace::Constant)) => {
                region.map_or(Ok(()), |region| context.require_same(&region.context, "buffer"))?;
            }
            (GivenArg::Image(image), ArgKind::Image(kind, _)) if image.shape().kind == kind => {
                context.require_same(&image.buffer().region.context, "image")?;
            }
            (GivenArg::Value(_), ArgKind::Value { .. })
            | (GivenArg::Local(_), ArgKind::Pointer(AddressSpace::Local))
            | (GivenArg::Pointer(_), ArgKind::Pointer(AddressSpace::Global | AddressSpace::Constant))
            | (GivenArg::Sampler(_), ArgKind::Sampler) => {}
            (GivenArg::Pointer(_), _) => return refuse(ErrorKind::ArgValue, "a pointer"),
            (GivenArg::Value(_), _) => return refuse(ErrorKind::ArgValue, "a plain value"),
            (GivenArg::Buffer(_), _) => return refuse(ErrorKind::ArgValue, "a buffer"),
            (GivenArg::Local(_), _) => return refuse(ErrorKind::ArgValue, "local memory"),
            (GivenArg::Image(image), _) => {
                return refuse(ErrorKind::ArgValue, &format!("a {:?} image", image.shape().kind));
            }
            (GivenArg::Sampler(_), _) => return refuse(ErrorKind::ArgValue, "a sampler"),
        }
        if self.terms.is_some_and(|terms| !terms.is_mutable) && kernel.may_write[index] {
            return refuse(
                ErrorKind::ArgValue,
                "a `&[T]`, which the kernel may write to: lend it with `borrow_mut`",
            );
        }
        self.element.map_or(Ok(()), |element| parameter.check_element(element))
    }
}

/// A kernel's parameter, as errors name it.
pub(super) struct NamedParameter<'a> {
    kernel: &'a KernelInfo,
    index: usize,
    info: &'a ArgInfo,
}

impl<'a> NamedParameter<'a> {
    pub fn of(kernel: &'a KernelInfo, index: usize) -> Result<Self> {
        let name = &kernel.name;
        let count = kernel.args.len();
        ensure!(index < count, ArgCount, "kernel {name} has {count} parameters, so none is number {index}");
        Ok(Self { kernel, index, info: &kernel.args[index] })
    }

    pub fn layout(&self) -> Option<&'a TypeLayout> {
        self.kernel.layouts.get(self.index)?.as_ref()
    }

    pub fn describe(&self, layout: &TypeLayout) -> String {
        format!("`{}` has {layout}", self.info.type_name.trim_end_matches('*'))
    }

    fn check_element(&self, element: RustType) -> Result<()> {
        // Bytes suit any layout, and are all that the C API passes.
        let Some(layout) = self.layout().filter(|_| element.size > 1) else { return Ok(()) };
        let given = if element.has_other_numbers_than(layout) {
            element.name.into()
        } else if !element.lines_up_with(layout) {
            let advice = "if that is meant, pass the elements as bytes";
            format!(
                "elements that do not line up with it: {}, but {element}; {advice}",
                self.describe(layout)
            )
        } else {
            return Ok(());
        };
        Err(self.refusal(ErrorKind::ArgValue, &given))
    }

    fn refusal(&self, kind: ErrorKind, given: &str) -> Error {
        Error::new(kind, format!("{self}, but was given {given}"))
    }
}

impl fmt::Display for NamedParameter<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let ArgInfo { type_name, name, .. } = self.info;
        write!(out, "argument {} of {} is `{type_name} {name}`", self.index, self.kernel.name)
    }
}

impl AsArg for Arg<'_> {
    fn as_arg(&self) -> Arg<'_> {
        *self
    }
}

impl<T: Pod> AsArg for T {
    fn as_arg(&self) -> Arg<'_> {
        Arg::of::<T>(GivenArg::Value(bytemuck::bytes_of(self)))
    }
}

impl<T: Pod> AsArg for Buffer<T> {
    fn as_arg(&self) -> Arg<'_> {
        Arg::of::<T>(GivenArg::Buffer(Some(&self.region)))
    }
}

impl<T: Pod> AsArg for Borrowed<'_, T> {
    fn as_arg(&self) -> Arg<'_> {
        Arg { terms: Some(self.terms), ..Arg::of::<T>(GivenArg::Buffer(self.region.as_ref())) }
    }
}

impl AsArg for SharedMemory {
    fn as_arg(&self) -> Arg<'_> {
        Arg::pointer(self.as_ptr())
    }
}

impl AsArg for Image {
    fn as_arg(&self) -> Arg<'_> {
        Arg::untyped(GivenArg::Image(self))
    }
}

impl AsArg for Sampler {
    fn as_arg(&self) -> Arg<'_> {
        Arg::untyped(GivenArg::Sampler(*self))
    }
}

impl AsArg for Local {
    fn as_arg(&self) -> Arg<'_> {
        Arg::untyped(GivenArg::Local(self.0))
    }
}
