//! Compares a Rust type with what a kernel's parameter holds or points to.
//!
//! Rust tells only a type's name, size and alignment. So a launch refuses only what cannot match by those, and a host
//! may still pass `[f32; 4]`s for `float`s. Offsets are compared only where the host lists its [`Fields`].

use std::fmt;

use cruller_abi::{Number, TypeLayout};

use crate::{Error, ErrorKind, Kernel, Result};

const NUMBERS: [(&str, Number); 12] = [
    ("f32", Number::Float(4)),
    ("u32", Number::Integer(4)),
    ("i32", Number::Integer(4)),
    ("u8", Number::Integer(1)),
    ("i8", Number::Integer(1)),
    ("u16", Number::Integer(2)),
    ("i16", Number::Integer(2)),
    ("f64", Number::Float(8)),
    ("u64", Number::Integer(8)),
    ("i64", Number::Integer(8)),
    ("usize", Number::Integer(size_of::<usize>() as u8)),
    ("isize", Number::Integer(size_of::<isize>() as u8)),
];

#[derive(Clone, Copy)]
pub(crate) struct RustType {
    pub name: &'static str,
    pub size: u64,
}

impl RustType {
    pub fn of<T>() -> Self {
        Self { name: std::any::type_name::<T>(), size: size_of::<T>() as u64 }
    }

    fn number(self) -> Option<Number> {
        NUMBERS.iter().find(|(name, _)| *name == self.name).map(|&(_, number)| number)
    }

    /// This type and, while that is an array, its element. Should Rust ever spell arrays otherwise, they count as
    /// structs.
    fn levels(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |array| {
            let (name, length) = array.name.strip_prefix('[')?.strip_suffix(']')?.rsplit_once("; ")?;
            Some(Self { name, size: array.size.checked_div(length.parse().ok()?)? })
        })
    }

    /// Whether the kernel would read its numbers as another type, such as an `i32` as a `float`.
    pub fn has_other_numbers_than(self, layout: &TypeLayout) -> bool {
        let innermost = self.levels().last().unwrap_or(self);
        let (Some(ours), &TypeLayout::Numbers { number: theirs, .. }) = (innermost.number(), layout) else {
            return false;
        };
        // Bytes stand for raw memory, and a kernel may take any number apart as 16-bit integers.
        let is_raw = ours.size() == 1 || matches!(theirs, Number::Integer(1 | 2));
        // Rust has no `half`, so a host keeps those in integers. It may also pass pairs of 16-bit integers as words.
        let is_packed = matches!(
            (ours, theirs),
            (Number::Integer(_), Number::Float(2)) | (Number::Integer(2), Number::Integer(_))
        );
        // Arrays of integers also stand for the bits of anything, and kernels move any record as integers.
        let is_bits = innermost.name != self.name && !(ours.is_float() && theirs.is_float());
        ours != theirs && !is_raw && !is_packed && !is_bits
    }

    /// Whether an array of this type can pass for an array of the kernel's.
    pub fn lines_up_with(self, layout: &TypeLayout) -> bool {
        let size = layout.size();
        if self.levels().any(|level| level.size == size) {
            return true;
        }
        // Plain numbers make no claim about where one record ends.
        let Some(record) = self.levels().filter(|level| level.number().is_none()).last() else { return true };
        // One size may be a multiple of the other, unless the kernel's struct has padding. A Rust struct that has
        // forgotten that padding is often exactly half as large.
        let is_padded_struct = matches!(layout, TypeLayout::Struct { .. }) && layout.padding() > 0;
        !is_padded_struct && (record.size.is_multiple_of(size) || size.is_multiple_of(record.size))
    }
}

impl fmt::Display for RustType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "`{}` has {} bytes", self.name, self.size)
    }
}

/// Where the fields of a Rust struct lie. [`fields!`](crate::fields) makes it.
pub struct Fields {
    ty: RustType,
    offsets: Vec<(&'static str, usize)>,
}

impl Fields {
    #[doc(hidden)]
    pub fn new<T>(offsets: &[(&'static str, usize)]) -> Self {
        Self { ty: RustType::of::<T>(), offsets: offsets.into() }
    }

    fn matches(&self, layout: &TypeLayout) -> bool {
        let TypeLayout::Struct { size, members } = layout else { return false };
        let offsets = self.offsets.iter().map(|&(_, offset)| offset as u64);
        *size == self.ty.size && offsets.eq(members.iter().map(|member| member.offset))
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let fields: Vec<_> =
            self.offsets.iter().map(|(name, offset)| format!("{name} at {offset}")).collect();
        write!(out, "{} ({})", self.ty, fields.join(", "))
    }
}

/// Lists a struct's fields for [`Kernel::check_fields`]: one for each member of the kernel's struct, in that order.
#[macro_export]
macro_rules! fields {
    ($ty:ty { $($field:tt),* $(,)? }) => {
        $crate::Fields::new::<$ty>(&[$((::core::stringify!($field), ::core::mem::offset_of!($ty, $field))),*])
    };
}

impl Kernel {
    /// Checks that the struct which parameter number `index` holds or points to has its members where a Rust struct
    /// has its fields. A launch can compare only their sizes.
    ///
    /// ```
    /// # let context = cruller::Context::open(cruller::Settings::default())?;
    /// let source = "typedef struct { float mass; float3 position; } Body; kernel void pull(global Body *bodies) {}";
    /// let pull = context.build(source)?.kernel("pull")?;
    ///
    /// #[repr(C)]
    /// struct Body { mass: f32, padding: [f32; 3], position: [f32; 4] }
    /// pull.check_fields(0, &cruller::fields!(Body { mass, position }))?;
    ///
    /// #[repr(C)]
    /// struct PaddedLate { mass: f32, position: [f32; 4], padding: [f32; 3] }
    /// let error = pull.check_fields(0, &cruller::fields!(PaddedLate { mass, position })).unwrap_err();
    /// assert!(error.to_string().contains("float3 position at 16"));
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn check_fields(&self, index: usize, fields: &Fields) -> Result<()> {
        let parameter = super::arg::NamedParameter::of(self.info(), index)?;
        let theirs = match parameter.layout() {
            Some(layout) if fields.matches(layout) => return Ok(()),
            Some(layout) => parameter.describe(layout),
            None => "the program does not tell its layout".into(),
        };
        Err(Error::new(ErrorKind::ArgValue, format!("{parameter}: {theirs}, but {fields}")))
    }
}
