//! Every `clGet*Info` is one `match` that gives an [`Answer`]. The constructor's name says the C type.

use bytemuck::Pod;
use cruller_abi::Capability;
use smallvec::SmallVec;

use crate::failure::{Failure, Result, failure, require};
use crate::handle::{ObjectKind, Shared};
use crate::pointer::Out;

/// A number needs no allocation, so a real-time thread may ask for one.
pub struct Answer(SmallVec<[u8; 16]>);

pub fn list<T: Pod>(values: &[T]) -> Answer {
    Answer(SmallVec::from_slice(bytemuck::cast_slice(values)))
}

pub fn int(value: i32) -> Answer {
    list(&[value])
}

pub fn uint(value: u32) -> Answer {
    list(&[value])
}

pub fn ulong(value: u64) -> Answer {
    list(&[value])
}

pub fn size(value: usize) -> Answer {
    list(&[value])
}

pub fn flag(value: bool) -> Answer {
    uint(value.into())
}

pub fn nothing() -> Answer {
    Answer(SmallVec::new())
}

pub fn text(text: impl AsRef<[u8]>) -> Answer {
    Answer([text.as_ref(), b"\0"].concat().into())
}

/// One handle for each object.
pub fn handles<'a, T: ObjectKind>(objects: impl IntoIterator<Item = &'a Shared<T>>) -> Answer {
    list(&objects.into_iter().map(|object| object.handle().address()).collect::<Vec<_>>())
}

/// A handle, or null.
pub fn handle<'a, T: ObjectKind>(object: impl Into<Option<&'a Shared<T>>>) -> Answer {
    size(object.into().map_or(0, |object| object.handle().address()))
}

/// A `cl_name_version`. Unlike that of a [`Capability`], its version may have a patch level.
pub struct NameVersion {
    pub name: &'static str,
    pub version: u32,
}

impl From<Capability> for NameVersion {
    fn from(Capability { name, version }: Capability) -> Self {
        Self { name, version: version.packed() }
    }
}

/// The names, with spaces between them.
pub fn names(entries: impl Iterator<Item = NameVersion>) -> Answer {
    text(entries.map(|entry| entry.name).collect::<Vec<_>>().join(" "))
}

/// An array of `cl_name_version`.
pub fn versions(entries: impl Iterator<Item = impl Into<NameVersion>>) -> Answer {
    let record = |NameVersion { name, version }| {
        let mut record = [&version.to_ne_bytes(), name.as_bytes()].concat();
        record.resize(size_of::<opencl_sys::cl_name_version>(), 0);
        record
    };
    Answer(entries.map(Into::into).flat_map(record).collect())
}

pub fn unknown(name: u32) -> Failure {
    failure!(CL_INVALID_VALUE, "there is no query {name:#x} for this object")
}

impl Answer {
    /// # Safety
    /// Unless it is null, `value` must have room for `room` bytes.
    pub unsafe fn give(self, room: usize, value: Out<u8>, size: Out<usize>) -> Result<()> {
        let needed = self.0.len();
        require!(
            !value.is_wanted() || needed <= room,
            CL_INVALID_VALUE,
            "the answer needs {needed} bytes, not {room}"
        );
        size.set(needed);
        // SAFETY: there is room, as just checked.
        unsafe { value.set_all(self.0) };
        Ok(())
    }
}

/// Defines a `clGet*Info` from its leading parameters and a function of those and the query's name.
macro_rules! query {
    ($function:ident($subject:ident: $kind:ty $(, $more:ident: $type:ty)*) => $describe:expr) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(
            $subject: $crate::handle::Handle<$kind>,
            $($more: $type,)*
            name: u32,
            room: usize,
            value: $crate::pointer::Out<u8>,
            size: $crate::pointer::Out<usize>,
        ) -> i32 {
            $crate::entry::status($subject, || {
                let answer = $describe(&$subject.get()?, $($more,)* name)?;
                // SAFETY: `room` is the size of `value`.
                unsafe { answer.give(room, value, size) }
            })
        }
    };
}
pub(crate) use query;
