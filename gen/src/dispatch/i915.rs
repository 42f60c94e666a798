//! The i915 kernel driver. Host memory is lent to it for one submission at a time, pinned at its own address.
//!
//! The structures are those of the kernel's `drm.h` and `i915_drm.h`.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use super::loans::{self, PageLoan};
use super::{DispatchError, Driver, PAGE};

/// Tiger Lake, Rocket Lake, Alder Lake and Raptor Lake. DG1 has the same units, but memory of its own.
const GEN12LP_IDS: &[u32] = &[
    0x9a40, 0x9a49, 0x9a59, 0x9a60, 0x9a68, 0x9a70, 0x9a78, 0x9ac0, 0x9ac9, 0x9ad9, 0x9af8, 0x4c80, 0x4c8a,
    0x4c8b, 0x4c8c, 0x4c90, 0x4c9a, 0x4626, 0x4628, 0x462a, 0x4680, 0x4682, 0x4688, 0x468a, 0x468b, 0x4690,
    0x4692, 0x4693, 0x46a0, 0x46a1, 0x46a2, 0x46a3, 0x46a6, 0x46a8, 0x46aa, 0x46b0, 0x46b1, 0x46b2, 0x46b3,
    0x46c0, 0x46c1, 0x46c2, 0x46c3, 0x46d0, 0x46d1, 0x46d2, 0x46d3, 0x46d4, 0xa720, 0xa721, 0xa780, 0xa781,
    0xa782, 0xa783, 0xa788, 0xa789, 0xa78a, 0xa78b, 0xa7a0, 0xa7a1, 0xa7a8, 0xa7a9, 0xa7aa, 0xa7ab, 0xa7ac,
    0xa7ad,
];

const PARAM_CHIPSET_ID: i32 = 4;
const PARAM_EU_TOTAL: i32 = 34;
const OBJECT_48_BIT: u64 = 1 << 3;
const OBJECT_PINNED: u64 = 1 << 4;
const EXEC_RENDER: u64 = 1;
const EXEC_NO_RELOCATIONS: u64 = 1 << 11;

/// Stands for `EFAULT`, which has no kind of its own.
const CANNOT_PIN: io::ErrorKind = io::ErrorKind::AddrNotAvailable;

/// The argument of an ioctl.
trait IoctlArg: Sized {
    const NUMBER: u8;
    const NAME: &str;
    /// Whether the kernel also writes to it.
    const ANSWERS: bool;
}

macro_rules! request {
    ($name:ident = $number:literal, answers: $answers:literal, { $($field:ident: $ty:ty),* $(,)? }) => {
        #[repr(C)]
        #[derive(Default)]
        struct $name { $($field: $ty),* }

        impl IoctlArg for $name {
            const NUMBER: u8 = $number;
            const NAME: &str = stringify!($name);
            const ANSWERS: bool = $answers;
        }
    };
}

request!(Version = 0x00, answers: true, { numbers: [i32; 3], name_length: usize, name: usize, other_strings: [usize; 4] });
request!(Close = 0x09, answers: false, { handle: u32, pad: u32 });
request!(GetParam = 0x46, answers: true, { param: i32, value: usize });
request!(ExecBuffer = 0x69, answers: false, {
    objects: u64, object_count: u32, batch_start: u32, batch_length: u32, unused: [u32; 5], flags: u64, context: u64, fences: u64,
});
request!(Wait = 0x6c, answers: true, { handle: u32, flags: u32, timeout: i64 });
request!(UserPtr = 0x73, answers: true, { address: u64, size: u64, flags: u32, handle: u32 });

#[repr(C)]
#[derive(Default)]
struct ExecObject {
    handle: u32,
    relocation_count: u32,
    relocations: u64,
    alignment: u64,
    address: u64,
    flags: u64,
    reserved: [u64; 2],
}

/// An open render node. It has a hardware context of its own.
pub struct I915 {
    node: File,
    device_id: u32,
    execution_units: u32,
}

impl I915 {
    /// The first Gen12LP among the render nodes. The error says what was found instead.
    pub fn open() -> Result<Self, DispatchError> {
        let mut others = Vec::new();
        for path in (128..192).map(|minor| format!("/dev/dri/renderD{minor}")) {
            match File::options().read(true).write(true).open(&path).and_then(Self::identify) {
                Ok(device) => return Ok(device),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => others.push(format!("; {path}: {error}")),
            }
        }
        Err(DispatchError::Failed(format!("there is no Gen12LP GPU{}", others.concat())))
    }

    fn identify(node: File) -> io::Result<Self> {
        let mut device = Self { node, device_id: 0, execution_units: 0 };
        let mut name = [0u8; 8];
        // SAFETY: the name has room for the length given, and the other strings have length 0.
        let version = unsafe {
            device.call(Version {
                name_length: name.len(),
                name: name.as_mut_ptr() as usize,
                ..Version::default()
            })
        }?;
        // Every other ioctl means something else to another driver.
        if name.get(..version.name_length) != Some(b"i915") {
            return Err(io::Error::other("its driver is not i915"));
        }
        device.device_id = device.parameter(PARAM_CHIPSET_ID)?;
        if !GEN12LP_IDS.contains(&device.device_id) {
            return Err(io::Error::other(format!("device {:#06x} is not a known Gen12LP", device.device_id)));
        }
        device.execution_units = device.parameter(PARAM_EU_TOTAL)?.clamp(1, 96);
        Ok(device)
    }

    pub fn device_id(&self) -> u32 {
        self.device_id
    }

    fn parameter(&self, param: i32) -> io::Result<u32> {
        let mut value = 0u32;
        // SAFETY: the request points to an integer.
        unsafe { self.call(GetParam { param, value: &raw mut value as usize }) }?;
        Ok(value)
    }

    /// # Safety
    /// The addresses in `request` must be valid for what the ioctl does with them.
    unsafe fn call<R: IoctlArg>(&self, mut request: R) -> io::Result<R> {
        // This is what the kernel's `_IOWR` and `_IOW` macros compute, with DRM's type `d`.
        let direction: libc::Ioctl = if R::ANSWERS { 3 } else { 1 };
        let code =
            direction << 30 | (size_of::<R>() as libc::Ioctl) << 16 | 0x6400 | libc::Ioctl::from(R::NUMBER);
        // SAFETY: the code carries the size of the structure, and the caller vouches for the addresses in it.
        while unsafe { libc::ioctl(self.node.as_raw_fd(), code, &raw mut request) } != 0 {
            let error = io::Error::last_os_error();
            if !matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock) {
                let kind = match error.raw_os_error() {
                    Some(libc::EFAULT) => CANNOT_PIN,
                    _ => io::ErrorKind::Other,
                };
                return Err(io::Error::new(kind, format!("i915 refused {}: {error}", R::NAME)));
            }
        }
        Ok(request)
    }

    /// # Safety
    /// As for [`Driver::submit`].
    unsafe fn lend_and_execute(
        &self,
        memory: &[Range<u64>],
        read_only: &[Range<u64>],
        batch: u64,
    ) -> io::Result<()> {
        let mut objects = Vec::new();
        // SAFETY: the caller keeps the memory valid, and a page is mapped as a whole. `Close` holds no address.
        unsafe {
            let mut loans = loans::lend(memory, read_only).map_err(io::Error::other)?;
            // i915 takes the last object for the batch.
            loans.sort_by_key(|loan| loan.pages.contains(&batch));
            let outcome = self.execute(&loans, batch, &mut objects);
            for object in &objects {
                self.call(Close { handle: object.handle, pad: 0 }).ok();
            }
            outcome?;
            for loan in &loans {
                loan.write_back(memory);
            }
        }
        Ok(())
    }

    /// # Safety
    /// The pages of each loan must be valid. The batch lies in the last.
    unsafe fn execute(
        &self,
        loans: &[PageLoan],
        batch: u64,
        objects: &mut Vec<ExecObject>,
    ) -> io::Result<()> {
        // SAFETY: the pages are valid, and the GPU is done with them when the wait returns.
        unsafe {
            for loan in loans {
                let UserPtr { handle, .. } = self.call(UserPtr {
                    address: loan.host_address(),
                    size: loan.pages.end - loan.pages.start,
                    ..UserPtr::default()
                })?;
                objects.push(ExecObject {
                    handle,
                    address: loan.pages.start,
                    flags: OBJECT_48_BIT | OBJECT_PINNED,
                    ..ExecObject::default()
                });
            }
            let last = &objects[objects.len() - 1];
            self.call(ExecBuffer {
                objects: objects.as_ptr() as u64,
                object_count: objects.len() as u32,
                batch_start: u32::try_from(batch - last.address).map_err(io::Error::other)?,
                batch_length: PAGE as u32,
                flags: EXEC_RENDER | EXEC_NO_RELOCATIONS,
                ..ExecBuffer::default()
            })?;
            self.call(Wait { handle: last.handle, flags: 0, timeout: -1 }).map(drop)
        }
    }
}

impl Driver for I915 {
    fn execution_units(&self) -> u32 {
        self.execution_units
    }

    unsafe fn submit(&mut self, memory: &[Range<u64>], batch: u64) -> Result<(), DispatchError> {
        // SAFETY: the caller's promise is the same.
        let attempt = |read_only: &[Range<u64>]| unsafe { self.lend_and_execute(memory, read_only, batch) };
        // Read-only pages are rare and slow to find, so they are looked for only once pinning has failed. Nothing has
        // run by then, which makes a second attempt safe.
        let outcome = match attempt(&[]) {
            Err(error) if error.kind() == CANNOT_PIN => {
                loans::read_only_pages(memory).map_err(io::Error::other).and_then(|pages| attempt(&pages))
            }
            outcome => outcome,
        };
        outcome.map_err(|error| DispatchError::Failed(error.to_string()))
    }
}
