//! The pointers that C passes, other than handles. Rust code cannot make a wanted [`Out`], a [`CText`] or a
//! [`Properties`], so each that exists comes with the caller's promise, and is safe to use.

use std::ffi::{CStr, c_char, c_void};

use opencl_sys::{CL_INVALID_PROPERTY, CL_INVALID_VALUE};

use crate::failure::{Result, failure, require};

/// Where a result goes, if the caller wants it.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn unwanted() -> Self {
        Self(std::ptr::null_mut())
    }

    pub fn is_wanted(&self) -> bool {
        !self.0.is_null()
    }

    pub fn set(&self, value: T) {
        if self.is_wanted() {
            // SAFETY: the caller has passed room for one `T`.
            unsafe { self.0.write_unaligned(value) };
        }
    }

    /// # Safety
    /// The caller must have passed `count` pointers to results here.
    pub unsafe fn as_list_of_pointers(&self, count: usize) -> &[Self] {
        // SAFETY: as required above.
        unsafe { std::slice::from_raw_parts(self.0.cast(), count) }
    }

    /// Fills the start of an array.
    ///
    /// # Safety
    /// The caller must have passed room for all of `values`.
    pub unsafe fn set_all(&self, values: impl IntoIterator<Item = T>) {
        if self.is_wanted() {
            for (index, value) in values.into_iter().enumerate() {
                // SAFETY: as required above.
                unsafe { self.0.add(index).write_unaligned(value) };
            }
        }
    }
}

/// A C string, or null.
#[repr(transparent)]
pub struct CText(*const c_char);

impl CText {
    pub fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: the caller has passed a C string, for the length of the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }
}

/// Pairs of a name and a value that end with a zero name, or null.
#[repr(transparent)]
pub struct Properties(*const u64);

impl Properties {
    /// The list as queries give it back: with its final zero, or empty if it is null.
    pub fn to_vec(&self) -> Vec<u64> {
        self.with_lists(&[]).words
    }

    /// Reads a list in which the value of each name in `lists` is itself a list that ends with zero.
    pub fn with_lists(&self, lists: &[u64]) -> PropertyList {
        if self.0.is_null() {
            return PropertyList::default();
        }
        // SAFETY: the caller has passed a list that goes on up to its first zero name.
        let word = |index| unsafe { self.0.add(index).read() };
        let mut values = Vec::new();
        let mut next = 0;
        while word(next) != 0 {
            let name = word(next);
            let start = next + 1;
            let is_list = lists.contains(&name);
            let length = if is_list { (start..).take_while(|&index| word(index) != 0).count() } else { 1 };
            values.push((name, start..start + length));
            next = start + length + usize::from(is_list);
        }
        PropertyList { words: (0..=next).map(word).collect(), values }
    }

    /// The pairs, unless a name comes twice.
    pub fn pairs(&self) -> Result<Vec<[u64; 2]>> {
        let pairs = self.to_vec().as_chunks().0.to_vec();
        for (index, [name, _]) in pairs.iter().enumerate() {
            require!(
                pairs[..index].iter().all(|pair| pair[0] != *name),
                CL_INVALID_PROPERTY,
                "property {name:#x} comes twice"
            );
        }
        Ok(pairs)
    }

    /// As [`Self::pairs`], for the calls in which a name that comes twice is `CL_INVALID_VALUE`.
    pub fn pairs_of_values(&self) -> Result<Vec<[u64; 2]>> {
        self.pairs().map_err(|twice| twice.recoded(CL_INVALID_PROPERTY, CL_INVALID_VALUE))
    }
}

/// [`Properties`] whose values may be lists.
#[derive(Default)]
pub struct PropertyList {
    /// As queries give them back.
    pub words: Vec<u64>,
    /// Each name, and where its value lies in `words`.
    values: Vec<(u64, std::ops::Range<usize>)>,
}

impl PropertyList {
    /// The value of each of `names` that is given. No other name may come, and none twice.
    pub fn values<const N: usize>(&self, names: [u64; N]) -> Result<[Option<&[u64]>; N]> {
        let mut found = [None; N];
        for (name, value) in &self.values {
            let place = names.iter().position(|known| known == name);
            let place = place
                .ok_or_else(|| failure!(CL_INVALID_PROPERTY, "{name:#x} is not a property of this object"))?;
            let earlier = found[place].replace(&self.words[value.clone()]);
            require!(earlier.is_none(), CL_INVALID_PROPERTY, "property {name:#x} comes twice");
        }
        Ok(found)
    }
}

/// The `user_data` of a callback, which is only handed back.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct UserData(*mut c_void);

// SAFETY: OpenCL says that callbacks may come on any thread.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    /// Data without a callback is an error in every call.
    pub fn require_callback<F>(self, callback: &Option<F>) -> Result<()> {
        require!(
            callback.is_some() || self.0.is_null(),
            CL_INVALID_VALUE,
            "there is user data, but no callback"
        );
        Ok(())
    }
}

/// An array that may be left out, with a count of 0 and a null pointer.
///
/// # Safety
/// Unless it is null, `start` must be valid for `count` elements throughout `'a`.
pub unsafe fn optional_array<'a, T>(start: *const T, count: u32, what: &str) -> Result<&'a [T]> {
    if start.is_null() && count == 0 {
        return Ok(&[]);
    }
    // SAFETY: as required above.
    unsafe { array(start, count as usize, what) }
}

/// An array that must have an element.
///
/// # Safety
/// As for [`optional_array`].
pub unsafe fn array<'a, T>(start: *const T, count: usize, what: &str) -> Result<&'a [T]> {
    require!(!start.is_null(), CL_INVALID_VALUE, "the {what} is null");
    require!(count > 0, CL_INVALID_VALUE, "the {what} is empty");
    // SAFETY: as required above.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// An origin or a region.
pub type Triple<'a> = Option<&'a [usize; 3]>;

pub fn given<T: Copy>(value: Option<&T>, what: &str) -> Result<T> {
    value.copied().ok_or_else(|| failure!(CL_INVALID_VALUE, "the {what} is null"))
}
