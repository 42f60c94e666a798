//! Making buffers and sub-buffers.

use opencl_sys as cl;

use crate::context::Context;
use crate::entry::create;
use crate::failure::{Result, require};
use crate::handle::{Handle, Shared};
use crate::memory::{Memory, MemoryBody, MemoryFlags};
use crate::pointer::{Out, Properties, given};

/// # Safety
/// `pointer` must be valid for `size` bytes, for as long as `flags` say.
unsafe fn new_buffer(context: Shared<Context>, flags: u64, size: usize, pointer: *mut u8) -> Result<Memory> {
    let flags = MemoryFlags::new(flags)?;
    context.core.buffer_size::<u8>(size)?;
    if let Some(shared) = context.core.shared_memory_at(pointer) {
        let room = shared.size() - (pointer.addr() - shared.as_ptr().addr());
        require!(
            size <= room,
            CL_INVALID_BUFFER_SIZE,
            "the shared memory has {room} bytes there, not {size}"
        );
    }
    let buffer = match flags.host_pointer(pointer)? {
        None => context.core.buffer(size),
        // SAFETY: as required above.
        Some(start) if flags.has(cl::CL_MEM_USE_HOST_PTR) => unsafe { context.core.buffer_in(start, size) },
        // SAFETY: as required above.
        Some(start) => context.core.buffer_from(unsafe { std::slice::from_raw_parts(start.as_ptr(), size) }),
    };
    Ok(Memory::new(context, flags, MemoryBody::Buffer(flags.restrict(buffer?)), None))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateBuffer(
    context: Handle<Context>,
    flags: u64,
    size: usize,
    pointer: *mut u8,
    code: Out<i32>,
) -> Handle<Memory> {
    // SAFETY: OpenCL asks the same of `pointer`.
    create(context, code, || unsafe { new_buffer(context.get()?, flags, size, pointer) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateBufferWithProperties(
    context: Handle<Context>,
    properties: Properties,
    flags: u64,
    size: usize,
    pointer: *mut u8,
    code: Out<i32>,
) -> Handle<Memory> {
    create(context, code, || {
        Memory::with_properties(context.get()?, &properties, |context, import| {
            let Some(import) = import else {
                // SAFETY: OpenCL asks the same of `pointer`.
                return unsafe { new_buffer(context, flags, size, pointer) };
            };
            let flags = MemoryFlags::new(flags)?;
            let buffer = flags.restrict(import.buffer(&context, flags, pointer, size)?);
            Ok(Memory::new(context, flags, MemoryBody::Buffer(buffer), None))
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateSubBuffer(
    buffer: Handle<Memory>,
    flags: u64,
    kind: u32,
    region: Option<&cl::cl_buffer_region>,
    code: Out<i32>,
) -> Handle<Memory> {
    create(buffer, code, || {
        let whole = buffer.get()?;
        let bytes = whole.buffer()?;
        require!(whole.whole.is_none(), CL_INVALID_MEM_OBJECT, "a sub-buffer cannot have sub-buffers");
        let flags = MemoryFlags::new(flags)?.within(whole.flags)?;
        require!(
            kind == cl::CL_BUFFER_CREATE_TYPE_REGION,
            CL_INVALID_VALUE,
            "{kind:#x} is not a kind of sub-buffer"
        );
        let cl::cl_buffer_region { origin, size } = given(region, "region")?;
        let part = flags.restrict(bytes.part(origin..origin.saturating_add(size))?);
        Ok(Memory::new(whole.context.clone(), flags, MemoryBody::Buffer(part), Some((whole, origin))))
    })
}
