//! The ioctls of a render node, as far as a compute driver with soft-pinned objects needs them.
//!
//! The structures are those of the kernel's `drm.h` and `i915_drm.h`, cut off after the last field used.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::BorrowedFd;

use cruller_gen_sim::{
    DEVICE_ID, DUAL_SUBSLICES, EXECUTION_UNITS, HardwareContext, PinnedObject, SimOptions, SubmissionReport,
};
use memmap2::{MmapOptions, MmapRaw};

const VERSION: u8 = 0x00;
const GEM_CLOSE: u8 = 0x09;
const GETPARAM: u8 = 0x46;
const GEM_CREATE: u8 = 0x5b;
const GEM_SET_DOMAIN: u8 = 0x5f;
const GEM_MMAP_OFFSET: u8 = 0x64;
const GEM_EXECBUFFER2: u8 = 0x69;
const GEM_WAIT: u8 = 0x6c;
const GEM_CONTEXT_CREATE: u8 = 0x6d;
const GEM_CONTEXT_DESTROY: u8 = 0x6e;
const REG_READ: u8 = 0x71;
const GET_RESET_STATS: u8 = 0x72;
const GEM_USERPTR: u8 = 0x73;
const GEM_CONTEXT_GETPARAM: u8 = 0x74;
const GEM_CONTEXT_SETPARAM: u8 = 0x75;
const GEM_VM_CREATE: u8 = 0x7a;
const GEM_VM_DESTROY: u8 = 0x7b;

/// i915 refuses this flag on Gen12, whose page tables cannot honour it.
const USERPTR_READ_ONLY: u32 = 1;
const EXEC_BATCH_FIRST: u64 = 1 << 18;
const OBJECT_48_BIT_AND_PINNED: u64 = 0x18;
const PAGE: u64 = 4096;

#[repr(C)]
struct Version {
    numbers: [c_int; 3],
    name_length: usize,
    name: *mut u8,
}

#[repr(C)]
struct GetParam {
    param: c_int,
    value: *mut u32,
}

#[repr(C)]
struct ContextParam {
    context: u32,
    size: u32,
    param: u64,
    value: u64,
}

#[repr(C)]
struct UserPtr {
    host: u64,
    size: u64,
    flags: u32,
    handle: u32,
}

#[repr(C)]
struct ExecObject {
    handle: u32,
    relocation_count: u32,
    relocations: u64,
    alignment: u64,
    address: u64,
    flags: u64,
    reserved: [u64; 2],
}

#[repr(C)]
struct ExecBuffer {
    objects: *const ExecObject,
    object_count: u32,
    batch_start: u32,
    batch_length: u32,
    unused: [u32; 5],
    flags: u64,
    context: u64,
}

#[repr(C)]
struct Create {
    size: u64,
    handle: u32,
}

#[repr(C)]
struct MmapOffset {
    handle: u32,
    offset: u64,
}

struct BufferObject {
    host: u64,
    size: u64,
    /// Unless it is the user's memory: where it lies in the node's file, which the user maps, and our own view of that.
    in_file: Option<(u64, MmapRaw)>,
}

impl BufferObject {
    fn create(node: BorrowedFd, size: u64) -> std::io::Result<Self> {
        let file = File::from(node.try_clone_to_owned()?);
        let offset = file.metadata()?.len();
        let size = size.next_multiple_of(PAGE);
        file.set_len(offset + size)?;
        let view = MmapOptions::new().offset(offset).len(size as usize).map_raw(&file)?;
        Ok(Self { host: view.as_ptr() as u64, size, in_file: Some((offset, view)) })
    }
}

pub struct RenderNode {
    last_id: u32,
    objects: BTreeMap<u32, BufferObject>,
    contexts: BTreeMap<u32, HardwareContext>,
}

impl RenderNode {
    pub const fn new() -> Self {
        Self { last_id: 0, objects: BTreeMap::new(), contexts: BTreeMap::new() }
    }

    fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    /// The error is an `errno`.
    ///
    /// # Safety
    /// `argument` must point to the structure of ioctl `number`, with every pointer in it valid.
    pub unsafe fn answer(
        &mut self,
        node: BorrowedFd,
        number: u8,
        argument: *mut c_void,
    ) -> Result<(), c_int> {
        // SAFETY: each arm reads the argument as the structure of its ioctl.
        unsafe {
            match number {
                VERSION => {
                    let version = &mut *argument.cast::<Version>();
                    if version.name_length != 0 {
                        version.name.copy_from(c"i915".as_ptr().cast(), version.name_length.min(5));
                    }
                    version.name_length = 4;
                }
                GETPARAM => {
                    let request = &*argument.cast::<GetParam>();
                    *request.value = parameter(request.param).ok_or(libc::EINVAL)?;
                }
                GEM_CONTEXT_GETPARAM => {
                    let request = &mut *argument.cast::<ContextParam>();
                    request.value = match request.param {
                        3 => 1 << 48, // GTT_SIZE
                        9 => 1,       // VM
                        _ => return Err(libc::EINVAL),
                    };
                }
                GEM_CONTEXT_CREATE => *argument.cast::<u32>() = self.new_id(),
                GEM_CONTEXT_DESTROY => drop(self.contexts.remove(&*argument.cast::<u32>())),
                GEM_VM_CREATE => *argument.cast::<u32>().add(3) = self.new_id(),
                GEM_USERPTR => {
                    let request = &mut *argument.cast::<UserPtr>();
                    if request.size == 0 || !(request.host | request.size).is_multiple_of(PAGE) {
                        return Err(libc::EINVAL);
                    }
                    if request.flags & USERPTR_READ_ONLY != 0 {
                        return Err(libc::ENODEV);
                    }
                    request.handle = self.new_id();
                    self.objects.insert(
                        request.handle,
                        BufferObject { host: request.host, size: request.size, in_file: None },
                    );
                }
                GEM_CREATE => {
                    let request = &mut *argument.cast::<Create>();
                    request.handle = self.new_id();
                    self.objects.insert(
                        request.handle,
                        BufferObject::create(node, request.size).or(Err(libc::ENOMEM))?,
                    );
                }
                GEM_MMAP_OFFSET => {
                    let request = &mut *argument.cast::<MmapOffset>();
                    let object = self.objects.get(&request.handle).ok_or(libc::ENOENT)?;
                    request.offset = object.in_file.as_ref().ok_or(libc::ENODEV)?.0;
                }
                GEM_CLOSE => drop(self.objects.remove(&*argument.cast::<u32>()).ok_or(libc::EINVAL)?),
                GEM_EXECBUFFER2 => self.submit(&*argument.cast::<ExecBuffer>())?,
                // The time stamp register only has to advance.
                REG_READ => *argument.cast::<u64>().add(1) = 1000 * u64::from(self.new_id()),
                // A submission has finished by the time its ioctl returns.
                GEM_WAIT | GEM_SET_DOMAIN | GET_RESET_STATS | GEM_CONTEXT_SETPARAM | GEM_VM_DESTROY => {}
                _ => return Err(libc::EINVAL),
            }
        }
        Ok(())
    }

    /// # Safety
    /// The object list, and the memory behind each object in it, must be valid.
    unsafe fn submit(&mut self, request: &ExecBuffer) -> Result<(), c_int> {
        // SAFETY: the caller's promise.
        let listed = unsafe { std::slice::from_raw_parts(request.objects, request.object_count as usize) };
        let mappings = listed.iter().map(|object| {
            let &BufferObject { host, size, .. } = self.objects.get(&object.handle).ok_or(libc::ENOENT)?;
            let is_canonical = (object.address << 16) as i64 >> 16 == object.address as i64;
            let is_pinned = object.flags & OBJECT_48_BIT_AND_PINNED == OBJECT_48_BIT_AND_PINNED;
            if !(is_canonical
                && is_pinned
                && object.address.is_multiple_of(PAGE)
                && object.relocation_count == 0)
            {
                return Err(libc::EINVAL);
            }
            // Every page is pinned for writing.
            let mut regions = region::query_range(host as *const u8, size as usize).or(Err(libc::EFAULT))?;
            if !regions.all(|region| region.is_ok_and(|region| region.is_writable())) {
                return Err(libc::EFAULT);
            }
            Ok(PinnedObject { address: object.address, size, host: host as *mut u8 })
        });
        let mappings = mappings.collect::<Result<Vec<_>, _>>()?;
        let batch = if request.flags & EXEC_BATCH_FIRST != 0 { mappings.first() } else { mappings.last() };
        let batch = batch.ok_or(libc::EINVAL)?;
        if !(request.batch_start | request.batch_length).is_multiple_of(8) {
            return Err(libc::EINVAL);
        }
        let is_contrary = std::env::var_os("I915_STAND_IN_CONTRARY").is_some();
        let options = SimOptions { contrary_partner: is_contrary, checks_shared_reads: is_contrary };
        let context =
            self.contexts.entry(request.context as u32).or_insert_with(|| HardwareContext::new(options));
        // SAFETY: the caller's promise.
        let outcome = unsafe { context.execute(&mappings, batch.address + u64::from(request.batch_start)) };
        if let Err(reason) = outcome.map_err(|refusal| refusal.to_string()).and_then(|report| record(&report))
        {
            // Given an error, Intel's driver would go on to wait for the completion for ever.
            eprintln!("i915 stand-in: {reason}");
            // SAFETY: `_exit` has no precondition.
            unsafe { libc::_exit(1) }
        }
        Ok(())
    }
}

fn parameter(param: c_int) -> Option<u32> {
    match param {
        // CHIPSET_ID
        4 => std::env::var("I915_STAND_IN_DEVICE_ID")
            .map_or(Some(DEVICE_ID), |id| u32::from_str_radix(id.trim_start_matches("0x"), 16).ok()),
        32 | 37 => Some(1), // REVISION, HAS_EXEC_SOFTPIN
        33 => Some(DUAL_SUBSLICES),
        34 => Some(EXECUTION_UNITS),
        41 => Some(0b111),      // HAS_SCHEDULER: with priorities and preemption
        51 => Some(19_200_000), // CS_TIMESTAMP_FREQUENCY
        _ => None,
    }
}

fn record(report: &SubmissionReport) -> Result<(), String> {
    let Some(path) = std::env::var_os("I915_STAND_IN_REPORT") else { return Ok(()) };
    let append = || -> std::io::Result<()> {
        let mut file = File::options().create(true).append(true).open(&path)?;
        writeln!(file, "{}", serde_json::to_string(report)?)
    };
    append().map_err(|error| format!("cannot write {}: {error}", path.display()))
}
