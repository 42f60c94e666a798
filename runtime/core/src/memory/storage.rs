//! One allocation's bytes, in the host and in each device that has memory of its own.
//!
//! Which copies are current is tracked by byte range, so bytes move only when the other side needs them, and
//! devices may work on different parts at once. Where every device shares the host's memory, nothing is tracked.

use std::ops::Range;

use parking_lot::{Mutex, RwLock};
use rangemap::RangeMap;

use super::allocation::Allocation;
use crate::device::{DeviceAllocation, DeviceError, DeviceMemory};
use crate::{Context, Device, Result};

/// What is about to be done with some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// They are read, and stay as they are.
    Read,
    /// They may be read and changed.
    Modify,
    /// They are all replaced, so their old values need not be fetched.
    Overwrite,
}

/// A device's memory, with the device's index.
pub(super) type Home<'a> = (usize, &'a dyn DeviceMemory);

impl Device {
    pub(super) fn home(&self) -> Option<Home<'_>> {
        Some((self.index, self.backend.memory()?))
    }
}

/// A set of copies: [`HOST`], and the bit above it for each of [`Copies::mirrors`].
type Holders = u64;
const HOST: Holders = 1;

pub(super) struct Storage {
    pub host: Allocation,
    size: usize,
    copies: Option<Mutex<Copies>>,
    /// Keeps copies and fills of the host's bytes apart. Moves between the host's copy and a mirror do not take it.
    pub transfer_lock: RwLock<()>,
}

struct Copies {
    mirrors: Vec<(usize, Box<dyn DeviceAllocation>)>,
    current: RangeMap<usize, Holders>,
    /// Nothing has been written yet, so a fresh mirror is current too.
    all_zero: bool,
}

impl Storage {
    pub(super) fn new(context: &Context, host: Allocation, size: usize, all_zero: bool) -> Self {
        let tracked = !context.devices().iter().all(|device| device.shares_host_memory());
        Self::with_tracking(host, size, tracked.then_some(all_zero))
    }

    fn with_tracking(host: Allocation, size: usize, all_zero: Option<bool>) -> Self {
        let copies = |all_zero| Copies { mirrors: Vec::new(), current: [(0..size, HOST)].into(), all_zero };
        Self { host, size, copies: all_zero.map(copies).map(Mutex::new), transfer_lock: RwLock::new(()) }
    }

    /// Makes `range` current in `home`, or without one in the host, and returns its address there.
    pub(super) fn acquire(&self, home: Option<Home>, range: Range<usize>, intent: Intent) -> Result<u64> {
        let host_address = (self.host.start().expose_provenance() + range.start) as u64;
        let Some(copies) = &self.copies else { return Ok(host_address) };
        let mut copies = copies.lock();
        let mirror = home.map(|home| copies.mirror_in(home, self.size)).transpose()?;
        let here = mirror.map_or(HOST, bit_of);
        if intent != Intent::Overwrite {
            let stale = copies.current.overlapping(&range).filter(|(_, holders)| *holders & here == 0);
            let clip = |part: &Range<usize>| part.start.max(range.start)..part.end.min(range.end);
            for (part, holders) in stale.map(|(part, &holders)| (clip(part), holders)).collect::<Vec<_>>() {
                // SAFETY: the part lies in the allocation. Its host copy is written only while stale, when nothing
                // else may use it.
                let bytes =
                    unsafe { std::slice::from_raw_parts_mut(self.host.start().add(part.start), part.len()) };
                if holders & HOST == 0 {
                    copies.first_of(holders).download(part.start, bytes)?;
                }
                if let Some(mirror) = mirror {
                    copies.mirrors[mirror].1.upload(part.start, bytes)?;
                }
                copies.current.insert(part, holders | HOST | here);
            }
        }
        if intent != Intent::Read {
            copies.all_zero = false;
            copies.current.insert(range.clone(), here);
        }
        Ok(mirror.map_or(host_address, |mirror| copies.mirrors[mirror].1.address() + range.start as u64))
    }

    /// Has `write` replace `range` in `home`, which then has the only current copy. It is given the range's start.
    pub(super) fn overwrite_in(
        &self,
        home: Home,
        range: Range<usize>,
        write: impl FnOnce(&dyn DeviceAllocation, usize) -> Result<(), DeviceError>,
    ) -> Result<()> {
        let mut copies = self.copies.as_ref().expect("a context with such a device tracks copies").lock();
        let mirror = copies.mirror_in(home, self.size)?;
        write(copies.mirrors[mirror].1.as_ref(), range.start)?;
        copies.all_zero = false;
        copies.current.insert(range, bit_of(mirror));
        Ok(())
    }

    /// Fills `bytes` from `start` on, straight from a device, if one has them all and the host has none.
    pub(super) fn try_download(&self, start: usize, bytes: &mut [u8]) -> Result<bool> {
        let Some(copies) = self.copies.as_ref().map(Mutex::lock) else { return Ok(false) };
        match copies.current.get_key_value(&start) {
            Some((part, holders)) if holders & HOST == 0 && start + bytes.len() <= part.end => {
                copies.first_of(*holders).download(start, bytes)?;
                Ok(true)
            }
            _ => Ok(false),
        }
    }
}

fn bit_of(mirror: usize) -> Holders {
    HOST << (mirror + 1)
}

impl Copies {
    /// `holders` does not include the host.
    fn first_of(&self, holders: Holders) -> &dyn DeviceAllocation {
        self.mirrors[holders.trailing_zeros() as usize - 1].1.as_ref()
    }

    fn mirror_in(&mut self, (device, memory): Home, size: usize) -> Result<usize> {
        if let Some(mirror) = self.mirrors.iter().position(|(owner, _)| *owner == device) {
            return Ok(mirror);
        }
        self.mirrors.push((device, memory.allocate(size)?));
        if self.all_zero {
            self.current.insert(0..size, bit_of(self.mirrors.len()) - 1);
        }
        Ok(self.mirrors.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::{Allocation, Intent, Storage};
    use crate::device::{DeviceAllocation, DeviceError, DeviceMemory};

    /// Stands for a device's memory with a second allocation in the host.
    struct Elsewhere;

    impl DeviceMemory for Elsewhere {
        fn allocate(&self, size: usize) -> Result<Box<dyn DeviceAllocation>, DeviceError> {
            Ok(Box::new(Allocation::zeroed(size).unwrap()))
        }
    }

    fn bytes_at<'a>(address: u64, size: usize) -> &'a mut [u8] {
        // SAFETY: the test passes only addresses and sizes within live allocations.
        unsafe {
            std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address as usize), size)
        }
    }

    impl DeviceAllocation for Allocation {
        fn address(&self) -> u64 {
            self.start().expose_provenance() as u64
        }

        fn upload(&self, offset: usize, bytes: &[u8]) -> Result<(), DeviceError> {
            bytes_at(self.address() + offset as u64, bytes.len()).copy_from_slice(bytes);
            Ok(())
        }

        fn download(&self, offset: usize, bytes: &mut [u8]) -> Result<(), DeviceError> {
            bytes.copy_from_slice(bytes_at(self.address() + offset as u64, bytes.len()));
            Ok(())
        }

        fn copy_from(&self, offset: usize, source_address: u64, size: usize) -> Result<(), DeviceError> {
            self.upload(offset, bytes_at(source_address, size))
        }

        fn fill(&self, offset: usize, size: usize, pattern: &[u8]) -> Result<(), DeviceError> {
            self.upload(offset, &pattern.repeat(size / pattern.len()))
        }
    }

    #[test]
    fn every_side_sees_the_last_write() {
        const SIZE: usize = 200;
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..50 {
            let storage = Storage::with_tracking(Allocation::zeroed(SIZE).unwrap(), SIZE, Some(true));
            let mut model = [0; SIZE];
            for step in 1..=100 {
                let home =
                    random.choice([None, Some(0), Some(1)]).unwrap().map(|index| (index, &Elsewhere as _));
                let start = random.usize(..SIZE);
                let range = start..random.usize(start + 1..=SIZE);
                let mut direct = vec![0; range.len()];
                assert!(!storage.try_download(start, &mut direct).unwrap() || direct == model[range.clone()]);
                if let Some(home) = home.filter(|_| random.u8(..4) == 0) {
                    storage
                        .overwrite_in(home, range.clone(), |memory, at| {
                            memory.fill(at, direct.len(), &[!step])
                        })
                        .unwrap();
                    model[range.clone()].fill(!step);
                }
                let intent = random.choice([Intent::Read, Intent::Modify, Intent::Overwrite]).unwrap();
                let seen = bytes_at(storage.acquire(home, range.clone(), intent).unwrap(), range.len());
                assert!(intent == Intent::Overwrite || *seen == model[range.clone()]);
                if intent != Intent::Read {
                    seen.fill(step);
                    model[range].fill(step);
                }
            }
        }
    }
}
