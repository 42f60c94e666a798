//! The work-items that a caller asks for, and the checks that make a device's [`Range`] of them.

use cruller_abi::Range;

use crate::device::DeviceKernel;
use crate::error::ensure;
use crate::{Device, KernelInfo, Result};

/// The work-items of a launch. A number or an array of up to three converts to one.
///
/// ```
/// let tiles = cruller::WorkSize::from([1920, 1080]).local([16, 8]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkSize {
    pub(crate) dimensions: u32,
    pub(crate) offset: [u64; 3],
    pub(crate) global: [u64; 3],
    pub(crate) local: Option<[u64; 3]>,
}

fn padded(sizes: &[usize], padding: u64) -> [u64; 3] {
    std::array::from_fn(|axis| sizes.get(axis).map_or(padding, |&size| size as u64))
}

impl WorkSize {
    /// A global size of one to three dimensions. The device chooses the local size.
    pub fn new(global: &[usize]) -> Self {
        Self { dimensions: global.len() as u32, offset: [0; 3], global: padded(global, 1), local: None }
    }

    /// Sets the size of a work-group, which must divide the global size unless the program is of OpenCL C 2.0 or later.
    #[must_use]
    pub fn local(self, local: impl AsRef<[usize]>) -> Self {
        Self { local: Some(padded(local.as_ref(), 1)), ..self }
    }

    /// Sets the global id of the first work-item.
    #[must_use]
    pub fn offset(self, offset: impl AsRef<[usize]>) -> Self {
        Self { offset: padded(offset.as_ref(), 0), ..self }
    }

    /// The range to run, or `None` if it has no work-item.
    pub(crate) fn resolve(
        self,
        device: &Device,
        kernel: &KernelInfo,
        code: &dyn DeviceKernel,
        choose: impl FnOnce([u64; 3]) -> [u32; 3],
    ) -> Result<Option<Range>> {
        let Self { dimensions, offset, global, local } = self;
        let name = &kernel.name;
        ensure!(
            (1..=3).contains(&dimensions),
            GlobalSize,
            "a launch has 1 to 3 dimensions, not {dimensions}"
        );
        if global.contains(&0) {
            return Ok(None);
        }
        let work_items = global.into_iter().try_fold(1, u64::checked_mul);
        ensure!(work_items.is_some(), GlobalSize, "the global size {global:?} has over 2^64 work-items");
        let ends_fit = (0..3).all(|axis| offset[axis].checked_add(global[axis]).is_some());
        ensure!(ends_fit, GlobalOffset, "the offset {offset:?} takes the global size {global:?} past 2^64");

        let required = kernel.required_local_size.map(|size| size.map(u64::from));
        let sub_group_size = || u64::from(kernel.sub_group_size(device.kind()));
        let full_sub_groups =
            kernel.required_sub_groups.map(|count| [u64::from(count) * sub_group_size(), 1, 1]);
        let Some(local) = local.or(required).or(full_sub_groups) else {
            return Ok(Some(Range { dimensions, offset, global, local: choose(global) }));
        };
        if let Some(required) = required {
            ensure!(
                local == required,
                GroupSize,
                "kernel {name} requires the local size {required:?}, not {local:?}"
            );
        }
        let most_along = device.info().max_work_item_sizes;
        let most = code.limits().max_work_group_size;
        let within_axes = (0..3).all(|axis| local[axis] <= most_along[axis].into());
        ensure!(within_axes, ItemSize, "the local size {local:?} exceeds the device's {most_along:?}");
        let size: u64 = local.iter().product();
        ensure!(
            size <= most.into(),
            GroupSize,
            "the local size {local:?} exceeds kernel {name}'s {most} work-items"
        );
        if let Some(count) = kernel.required_sub_groups {
            let has_them = size.div_ceil(sub_group_size()) == u64::from(count);
            ensure!(
                has_them,
                GroupSize,
                "the local size {local:?} does not have the {count} sub-groups that {name} requires"
            );
        }
        let range = Range { dimensions, offset, global, local: local.map(|size| size as u32) };
        // A non-uniform launch tells each of its parts where it lies in 32 bits.
        let may_differ =
            || kernel.allows_non_uniform_groups && range.groups().iter().all(|&count| count >> 32 == 0);
        ensure!(
            size > 0 && (range.is_uniform() || may_differ()),
            GroupSize,
            "the local size {local:?} does not divide the global size {global:?}"
        );
        Ok(Some(range))
    }
}

impl From<usize> for WorkSize {
    fn from(global: usize) -> Self {
        Self::new(&[global])
    }
}

impl<const DIMENSIONS: usize> From<[usize; DIMENSIONS]> for WorkSize {
    fn from(global: [usize; DIMENSIONS]) -> Self {
        const { assert!(DIMENSIONS >= 1 && DIMENSIONS <= 3, "a launch has 1 to 3 dimensions") };
        Self::new(&global)
    }
}
