//! The one place where handles become references.
//!
//! An object lives in an `Arc`. Each of the host's references is one strong count, and is also counted apart, so
//! that a release too many is an error and cannot take away a count that another object holds.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use opencl_sys::cl_icd::cl_icd_dispatch;

use crate::context::Context;
use crate::dispatch::TABLE;
use crate::failure::{Failure, Result};

/// What each type of OpenCL object tells the code that is common to all.
pub trait ObjectKind: Sized + Send + Sync + 'static {
    /// The C type of a handle.
    const NAME: &'static str;
    /// The error for a handle that is not one of these. No two kinds share it, so it also tags the objects.
    const INVALID: i32;

    /// The context whose callback hears of errors in calls on this object.
    fn context(&self) -> Option<&Context>;
}

/// The first three fields lie alike in every kind of object, and the ICD loader reads the first.
#[repr(C)]
pub struct Object<T: ObjectKind> {
    dispatch: &'static cl_icd_dispatch,
    tag: AtomicU64,
    references: AtomicU32,
    body: T,
}

pub type Shared<T> = Arc<Object<T>>;

// SAFETY: the body is `Send` and `Sync`, and the table holds only addresses of functions.
unsafe impl<T: ObjectKind> Send for Object<T> {}
// SAFETY: as above.
unsafe impl<T: ObjectKind> Sync for Object<T> {}

impl<T: ObjectKind> Object<T> {
    const TAG: u64 = u64::from_be_bytes(*b"Crull\0\0\0") | T::INVALID as u16 as u64;

    pub fn new(body: T) -> Shared<T> {
        Arc::new(Self {
            dispatch: &TABLE.0,
            tag: AtomicU64::new(Self::TAG),
            references: AtomicU32::new(0),
            body,
        })
    }

    /// A handle that comes with no reference, as queries give.
    pub fn handle(&self) -> Handle<T> {
        Handle(self)
    }

    /// A handle with one more reference, for the host to release.
    pub fn retained(self: Arc<Self>) -> Handle<T> {
        self.references.fetch_add(1, Ordering::Relaxed);
        Handle(Arc::into_raw(self))
    }

    pub fn release(self: &Arc<Self>) -> Result<()> {
        let counted =
            self.references.fetch_update(Ordering::Release, Ordering::Relaxed, |count| count.checked_sub(1));
        counted.map_err(|_| invalid::<T>("has been released more often than retained"))?;
        // SAFETY: `retained` leaked a strong count for the reference that has just been taken away.
        unsafe { Arc::decrement_strong_count(Arc::as_ptr(self)) };
        Ok(())
    }

    /// The answer to a `CL_*_REFERENCE_COUNT` query. An object that only others keep alive counts as held once.
    ///
    /// Whoever finds itself the last holder also sees all that the others did before they let go.
    pub fn references(&self) -> u32 {
        self.references.load(Ordering::Acquire).max(1)
    }
}

impl<T: ObjectKind> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.body
    }
}

impl<T: ObjectKind> Drop for Object<T> {
    /// Gives a stale handle a good chance of an error. The store is volatile so that it is not dropped as dead.
    fn drop(&mut self) {
        // SAFETY: the pointer comes from a reference.
        unsafe { std::ptr::write_volatile(self.tag.get_mut(), 0) };
    }
}

fn invalid<T: ObjectKind>(why: &str) -> Failure {
    Failure { code: T::INVALID, reason: format!("the {} {why}", T::NAME) }
}

/// A `cl_context`, `cl_mem` or the like, as C passes it: null, or some OpenCL object of any type and vendor.
#[repr(transparent)]
pub struct Handle<T: ObjectKind>(*const Object<T>);

impl<T: ObjectKind> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ObjectKind> Copy for Handle<T> {}

impl<T: ObjectKind> Default for Handle<T> {
    fn default() -> Self {
        Self(std::ptr::null())
    }
}

impl<T: ObjectKind> Handle<T> {
    /// # Safety
    /// `address` must be what the host may pass as a handle.
    pub unsafe fn from_address(address: usize) -> Self {
        Self(std::ptr::with_exposed_provenance(address))
    }

    pub fn address(self) -> usize {
        self.0.expose_provenance()
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn get(self) -> Result<Shared<T>> {
        if self.is_null() {
            return Err(invalid::<T>("is null"));
        }
        // SAFETY: every vendor's objects start with a dispatch pointer, and those with ours go on with a tag.
        let is_valid = self.0.is_aligned()
            && unsafe {
                std::ptr::eq(self.0.cast::<*const cl_icd_dispatch>().read(), &TABLE.0)
                    && (*self.0).tag.load(Ordering::Relaxed) == Object::<T>::TAG
            };
        if !is_valid {
            return Err(invalid::<T>("has been freed, or is of another type or platform"));
        }
        // SAFETY: the tag shows a live `Object<T>`, and those exist only in an `Arc`.
        unsafe {
            Arc::increment_strong_count(self.0);
            Ok(Arc::from_raw(self.0))
        }
    }

    /// Gives the host one more reference.
    pub fn retain(self) -> Result<()> {
        self.get()?.retained();
        Ok(())
    }

    pub fn get_if_given(self) -> Result<Option<Shared<T>>> {
        (!self.is_null()).then(|| self.get()).transpose()
    }
}

/// Defines a type's `clRetain*` and `clRelease*`.
macro_rules! counted {
    ($kind:ty, $retain:ident, $release:ident) => {
        #[unsafe(no_mangle)]
        pub extern "C" fn $retain(object: $crate::handle::Handle<$kind>) -> i32 {
            $crate::entry::status(object, || object.retain())
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $release(object: $crate::handle::Handle<$kind>) -> i32 {
            $crate::entry::status(object, || object.get()?.release())
        }
    };
}
pub(crate) use counted;
