//! Shared virtual memory. Neither side has a copy of its own, so a map, an unmap or a migration only takes its turn.

use std::ffi::c_void;

use cruller::{BASE_ALIGNMENT, Place, Sharing};
use opencl_sys as cl;

use crate::argument::LiveArg;
use crate::command::{EventOut, NewCommand, WaitList};
use crate::context::Context;
use crate::entry::{status, value};
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, Shared};
use crate::kernel::Kernel;
use crate::pointer::{Out, UserData, array, optional_array};
use crate::queue::Queue;
use crate::transfer::{Transfer, recorded, transfer};

pub fn capabilities(sharing: Sharing) -> u64 {
    const FINE: u64 =
        cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER | cl::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM | cl::CL_DEVICE_SVM_ATOMICS;
    match sharing {
        Sharing::None => 0,
        Sharing::Coarse => cl::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER,
        Sharing::System => cl::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER | FINE,
    }
}

fn require_sharing(devices: &[cruller::Device], needed: Sharing) -> Result<()> {
    let is_offered = devices.iter().any(|device| device.info().sharing >= needed);
    require!(is_offered, CL_INVALID_OPERATION, "no such device has shared virtual memory of this kind");
    Ok(())
}

fn require_pointer(queue: &Queue, pointer: *const u8) -> Result<()> {
    require_sharing(std::slice::from_ref(queue.core.device()), Sharing::Coarse)?;
    require!(!pointer.is_null(), CL_INVALID_VALUE, "a pointer is null");
    Ok(())
}

#[unsafe(no_mangle)]
pub extern "C" fn clSVMAlloc(context: Handle<Context>, flags: u64, size: usize, alignment: u32) -> usize {
    const ACCESS: u64 = cl::CL_MEM_READ_WRITE | cl::CL_MEM_WRITE_ONLY | cl::CL_MEM_READ_ONLY;
    const FINE: u64 = cl::CL_MEM_SVM_FINE_GRAIN_BUFFER;
    value(context, Out::unwanted(), || {
        let context = context.get()?;
        let is_valid = (flags & ACCESS).count_ones() <= 1
            && [0, FINE, FINE | cl::CL_MEM_SVM_ATOMICS].contains(&(flags & !ACCESS));
        require!(is_valid, CL_INVALID_VALUE, "{flags:#x} are not flags of shared memory");
        require!(
            alignment == 0 || alignment.is_power_of_two() && alignment as usize <= BASE_ALIGNMENT,
            CL_INVALID_VALUE,
            "the alignment must be a power of two up to {BASE_ALIGNMENT}, not {alignment}"
        );
        require_sharing(
            context.core.devices(),
            if flags & FINE == 0 { Sharing::Coarse } else { Sharing::System },
        )?;
        let memory = context.core.shared_memory(size)?;
        let address = memory.as_ptr().expose_provenance();
        context.shared_memory.lock().insert(address, memory);
        Ok(address)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSVMFree(context: Handle<Context>, address: usize) {
    status(context, || context.get().map(|context| free(&context, address)));
}

fn free(context: &Context, address: usize) {
    let memory = context.shared_memory.lock().remove(&address);
    // The lock is no longer held while the memory is freed.
    drop(memory);
}

type FreeCallback = unsafe extern "C" fn(Handle<Queue>, u32, *mut usize, UserData);

/// Frees the pointers when it is dropped. The queue keeps it alive until its command's turn.
struct Freeing {
    queue: Shared<Queue>,
    addresses: Vec<usize>,
    callback: Option<(FreeCallback, UserData)>,
}

impl Drop for Freeing {
    fn drop(&mut self) {
        let count = self.addresses.len() as u32;
        let addresses = self.addresses.as_mut_ptr();
        match self.callback {
            // SAFETY: the host has given this function for these arguments.
            Some((callback, data)) => unsafe { callback(self.queue.handle(), count, addresses, data) },
            None => self.addresses.iter().for_each(|&address| free(&self.queue.context, address)),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMFree(
    queue: Handle<Queue>,
    pointers: u32,
    addresses: *const usize,
    callback: Option<FreeCallback>,
    data: UserData,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    status(queue, || {
        // SAFETY: `count` is the length of `waits`, and `pointers` that of `addresses`.
        let (command, addresses) = unsafe {
            (
                NewCommand::new(queue, count, waits, event)?,
                optional_array(addresses, pointers, "list of pointers")?,
            )
        };
        require_sharing(std::slice::from_ref(command.queue.device()), Sharing::Coarse)?;
        let callback = callback.map(|callback| (callback, data));
        let freeing = Freeing { queue: command.owner.clone(), addresses: addresses.to_vec(), callback };
        command.finish(cl::CL_COMMAND_SVM_FREE, command.queue.keep_alive(freeing)?)
    })
}

/// # Safety
/// The host answers for `size` bytes at each pointer until the copy has ended.
unsafe fn copy(queue: &Queue, to: *const u8, from: *const u8, size: usize) -> Result<Transfer> {
    require_pointer(queue, to).and(require_pointer(queue, from))?;
    require!(
        to.addr().abs_diff(from.addr()) >= size,
        CL_MEM_COPY_OVERLAP,
        "the two sides of a copy share bytes"
    );
    // SAFETY: as required above.
    Ok(unsafe { Transfer::Copy { from: Place::host(from), to: Place::host(to), extent: [size, 1, 1] } })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMMemcpy(
    queue: Handle<Queue>,
    blocking: u32,
    to: *const u8,
    from: *const u8,
    size: usize,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    // SAFETY: `count` is the length of `waits`, and OpenCL asks the same of the pointers.
    status(queue, || unsafe {
        let command = NewCommand::new(queue, count, waits, event)?.blocking(blocking);
        command
            .finish(cl::CL_COMMAND_SVM_MEMCPY, copy(&command.owner, to, from, size)?.enqueue(&command.queue)?)
    })
}

recorded!(clCommandSVMMemcpyKHR: |queue, to: *const u8, from: *const u8, size: usize| {
    // SAFETY: OpenCL asks the same of the pointers.
    unsafe { copy(queue, to, from, size) }?
});

transfer!(clEnqueueSVMMemFill, clCommandSVMMemFillKHR, CL_COMMAND_SVM_MEMFILL:
    |queue, to: *const u8, pattern: *const u8, period: usize, size: usize| {
    require_pointer(queue, to)?;
    require!(
        period.is_power_of_two() && period <= BASE_ALIGNMENT && to.addr().is_multiple_of(period),
        CL_INVALID_VALUE,
        "a pattern has 1, 2, 4 and so on up to {BASE_ALIGNMENT} bytes, and the pointer is aligned to that"
    );
    // SAFETY: `period` is the size of `pattern`.
    let pattern = unsafe { array(pattern, period, "pattern") }?;
    // SAFETY: the host answers for `size` bytes at `to`.
    let place = unsafe { Place::host(to) };
    Transfer::Fill { place, extent: [size, 1, 1], pattern: pattern.into() }
});

fn take_turn(command: &NewCommand, command_type: u32) -> Result<()> {
    command.finish(command_type, command.queue.keep_alive(())?)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMMap(
    queue: Handle<Queue>,
    blocking: u32,
    flags: u64,
    pointer: *const u8,
    size: usize,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    status(queue, || {
        // SAFETY: `count` is the length of `waits`.
        let command = unsafe { NewCommand::new(queue, count, waits, event) }?.blocking(blocking);
        require_pointer(&command.owner, pointer)?;
        let is_valid =
            flags & !(cl::CL_MAP_READ | cl::CL_MAP_WRITE) == 0 || flags == cl::CL_MAP_WRITE_INVALIDATE_REGION;
        require!(is_valid && size > 0, CL_INVALID_VALUE, "a map of {size} bytes has the flags {flags:#x}");
        take_turn(&command, cl::CL_COMMAND_SVM_MAP)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMUnmap(
    queue: Handle<Queue>,
    pointer: *const u8,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    status(queue, || {
        // SAFETY: `count` is the length of `waits`.
        let command = unsafe { NewCommand::new(queue, count, waits, event) }?;
        require_pointer(&command.owner, pointer)?;
        take_turn(&command, cl::CL_COMMAND_SVM_UNMAP)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMMigrateMem(
    queue: Handle<Queue>,
    pointer_count: u32,
    pointers: *const *const u8,
    _sizes: *const usize,
    flags: u64,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    status(queue, || {
        // SAFETY: `count` is the length of `waits`, and `pointer_count` that of `pointers`.
        let (command, pointers) = unsafe {
            (
                NewCommand::new(queue, count, waits, event)?,
                array(pointers, pointer_count as usize, "list of pointers")?,
            )
        };
        pointers.iter().try_for_each(|&pointer| require_pointer(&command.owner, pointer))?;
        crate::memory::migrates_to_host(flags)?;
        take_turn(&command, cl::CL_COMMAND_SVM_MIGRATE_MEM)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetKernelArgSVMPointer(kernel: Handle<Kernel>, index: u32, address: usize) -> i32 {
    status(kernel, || {
        let kernel = kernel.get()?;
        require_sharing(kernel.program.context.core.devices(), Sharing::Coarse)?;
        kernel.args.lock()[index as usize] = Some(LiveArg::pointer(&kernel, index, address)?.into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetKernelExecInfo(
    kernel: Handle<Kernel>,
    name: u32,
    size: usize,
    value: *const c_void,
) -> i32 {
    // SAFETY: `size` is that of `value`.
    status(kernel, || unsafe { check_exec_info(&*kernel.get()?, name, size, value) })
}

/// A kernel can reach all shared memory without being told of it, so execution info is only checked, and not kept.
///
/// # Safety
/// `value` must be null, or valid for `size` bytes.
pub unsafe fn check_exec_info(kernel: &Kernel, name: u32, size: usize, value: *const c_void) -> Result<()> {
    let needed = match name {
        cl::CL_KERNEL_EXEC_INFO_SVM_PTRS
            if size.is_multiple_of(size_of::<usize>()) && (size == 0 || !value.is_null()) =>
        {
            Sharing::Coarse
        }
        cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM if size == size_of::<u32>() && !value.is_null() => {
            // SAFETY: as required above.
            if unsafe { value.cast::<u32>().read_unaligned() } == 0 {
                Sharing::Coarse
            } else {
                Sharing::System
            }
        }
        _ => {
            return Err(failure!(
                CL_INVALID_VALUE,
                "{name:#x} with {size} bytes is nothing that a kernel can be told"
            ));
        }
    };
    require_sharing(kernel.program.context.core.devices(), needed)
}
