//! Every `clGet*Info` is one `match` that gives an [`Answer`]. The constructor's name says the C type.

use bytemuck::Pod;
use cruller_abi::Capability;

use crate::failure::{Failure, Result, failure, require};
use crate::handle::{Kind, Shared};
use crate::pointer::Out;

pub struct Answer(Vec<u8>);

pub fn list<T: Pod>(values: &[T]) -> Answer {
    Answer(bytemuck::cast_slice(values).into())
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
    Answer(Vec::new())
}

pub fn text(text: impl AsRef<[u8]>) -> Answer {
    Answer([text.as_ref(), b"\0"].concat())
}

/// One handle for each object.
pub fn handles<'a, T: Kind>(objects: impl IntoIterator<Item = &'a Shared<T>>) -> Answer {
    list(&objects.into_iter().map(|object| object.handle().address()).collect::<Vec<_>>())
}

/// A handle, or null.
pub fn handle<'a, T: Kind>(object: impl Into<Option<&'a Shared<T>>>) -> Answer {
    size(object.into().map_or(0, |object| object.handle().address()))
}

/// The names, with spaces between them.
pub fn names(capabilities: impl Iterator<Item = Capability>) -> Answer {
    text(capabilities.map(|capability| capability.name).collect::<Vec<_>>().join(" "))
}

/// An array of `cl_name_version`.
pub fn versions(capabilities: impl Iterator<Item = Capability>) -> Answer {
    let record = |Capability { name, version }| {
        let mut record = [&version.packed().to_ne_bytes(), name.as_bytes()].concat();
        record.resize(size_of::<opencl_sys::cl_name_version>(), 0);
        record
    };
    Answer(capabilities.flat_map(record).collect())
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
