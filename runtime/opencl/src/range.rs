//! The work-items of a launch, as C gives them.

use cruller::WorkSize;

use crate::failure::{Result, require};

/// The offset, the global size and the local size. Each may be null.
pub type Lists = [*const usize; 3];

#[derive(Clone, Copy)]
pub struct NdRange {
    dimensions: usize,
    offset: Option<[usize; 3]>,
    global: Option<[usize; 3]>,
    local: Option<[usize; 3]>,
}

impl NdRange {
    /// # Safety
    /// Each of the lists that is given must have `dimensions` elements.
    pub unsafe fn new(dimensions: u32, lists: Lists) -> Result<Self> {
        require!(
            (1..=3).contains(&dimensions),
            CL_INVALID_WORK_DIMENSION,
            "a launch has 1 to 3 dimensions, not {dimensions}"
        );
        let mut range = Self { dimensions: dimensions as usize, offset: None, global: None, local: None };
        // SAFETY: as required above.
        unsafe { range.change(lists) };
        Ok(range)
    }

    /// Takes over the lists that are given.
    ///
    /// # Safety
    /// Each of those must have an element for each of this range's dimensions.
    pub unsafe fn change(&mut self, lists: Lists) {
        let kept = [&mut self.offset, &mut self.global, &mut self.local];
        for (kept, given) in kept.into_iter().zip(lists).filter(|(_, given)| !given.is_null()) {
            // SAFETY: as required above.
            let given = unsafe { std::slice::from_raw_parts(given, self.dimensions) };
            *kept = Some(std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(0)));
        }
    }

    pub fn dimensions(&self) -> u32 {
        self.dimensions as u32
    }

    pub fn offset(&self) -> &[usize] {
        self.or_zeros(&self.offset)
    }

    /// Since OpenCL 2.1, no global size means no work.
    pub fn global(&self) -> &[usize] {
        self.or_zeros(&self.global)
    }

    pub fn local(&self) -> &[usize] {
        self.or_zeros(&self.local)
    }

    fn or_zeros<'a>(&self, list: &'a Option<[usize; 3]>) -> &'a [usize] {
        &list.as_ref().unwrap_or(&[0; 3])[..self.dimensions]
    }

    pub fn work_size(&self) -> WorkSize {
        let size = WorkSize::new(self.global()).offset(self.offset());
        if self.local.is_some() { size.local(self.local()) } else { size }
    }
}
