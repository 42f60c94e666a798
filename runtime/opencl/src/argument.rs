//! A kernel object's arguments, which are checked and copied when they are set.

use std::sync::{Arc, Weak};

use cruller::{Access, AddressSpace, Arg, ArgKind, AsArg, Local};
use cruller_abi::USUAL_ARGS;
use opencl_sys as cl;
use smallvec::SmallVec;

use crate::entry::status;
use crate::failure::{Failure, Result, failure, require};
use crate::handle::{Handle, Object, Shared};
use crate::kernel::Kernel;
use crate::memory::{Memory, MemoryBody};
use crate::sampler::Sampler;

/// An argument that has been set.
#[derive(Clone)]
pub enum StoredArg {
    Value(SmallVec<[u8; 16]>),
    Null,
    /// OpenCL does not let an argument keep its memory object alive.
    Memory(Weak<Object<Memory>>),
    Local(Local),
    Sampler(cruller::Sampler),
    /// The address of shared virtual memory.
    Pointer(usize),
}

/// An argument while it is checked or launched. It keeps its memory object alive, and borrows a value's bytes.
pub enum LiveArg<'a> {
    Value(&'a [u8]),
    Null,
    Memory(Shared<Memory>),
    Local(Local),
    Sampler(cruller::Sampler),
    /// The address of shared virtual memory.
    Pointer(usize),
}

impl StoredArg {
    fn live(&self) -> Option<LiveArg<'_>> {
        Some(match self {
            Self::Value(bytes) => LiveArg::Value(bytes),
            Self::Null => LiveArg::Null,
            Self::Pointer(address) => LiveArg::Pointer(*address),
            Self::Memory(memory) => LiveArg::Memory(memory.upgrade()?),
            Self::Local(local) => LiveArg::Local(*local),
            Self::Sampler(sampler) => LiveArg::Sampler(*sampler),
        })
    }
}

impl From<LiveArg<'_>> for StoredArg {
    fn from(live: LiveArg<'_>) -> Self {
        match live {
            LiveArg::Value(bytes) => Self::Value(bytes.into()),
            LiveArg::Null => Self::Null,
            LiveArg::Pointer(address) => Self::Pointer(address),
            LiveArg::Memory(memory) => Self::Memory(Arc::downgrade(&memory)),
            LiveArg::Local(local) => Self::Local(local),
            LiveArg::Sampler(sampler) => Self::Sampler(sampler),
        }
    }
}

impl AsArg for LiveArg<'_> {
    fn as_arg(&self) -> Arg<'_> {
        match self {
            Self::Value(bytes) => Arg::bytes(bytes),
            Self::Null => Arg::null(),
            Self::Pointer(address) => Arg::pointer(std::ptr::with_exposed_provenance::<u8>(*address)),
            Self::Memory(memory) => match &memory.body {
                MemoryBody::Buffer(buffer) => buffer.as_arg(),
                MemoryBody::Image(image) => image.as_arg(),
            },
            Self::Local(local) => local.as_arg(),
            Self::Sampler(sampler) => sampler.as_arg(),
        }
    }
}

impl LiveArg<'_> {
    /// Checks an argument as `clSetKernelArg` takes it. A valid one allocates nothing.
    ///
    /// # Safety
    /// As for [`read`].
    pub unsafe fn new(kernel: &Kernel, index: u32, size: usize, value: *const u8) -> Result<Self> {
        let parameter = kernel.parameter(index)?;
        // SAFETY: as required above.
        let live = unsafe { read(parameter.kind, size, value) }.map_err(|Failure { code, reason }| {
            let kernel = &kernel.core.info().name;
            let cruller::ArgInfo { name, type_name, .. } = parameter;
            Failure {
                code,
                reason: format!("argument {index} of {kernel} is `{type_name} {name}`, but {reason}"),
            }
        })?;
        let checked = kernel.core.check_arg(index as usize, &live.as_arg()).map_err(Failure::from);
        checked.map_err(|failure| failure.recoded(cl::CL_INVALID_CONTEXT, cl::CL_INVALID_MEM_OBJECT))?;
        kernel.core.expect_launch();
        Ok(live)
    }

    pub fn pointer(kernel: &Kernel, index: u32, address: usize) -> Result<Self> {
        kernel.parameter(index)?;
        let live = Self::Pointer(address);
        kernel.core.check_arg(index as usize, &live.as_arg())?;
        Ok(live)
    }
}

/// Calls `then` with a full set of `kernel`'s arguments, as the Rust API takes them.
pub fn with_args<T>(
    kernel: &Kernel,
    stored: &[Option<StoredArg>],
    then: impl FnOnce(&[&dyn AsArg]) -> cruller::Result<T>,
) -> Result<T> {
    let name = &kernel.core.info().name;
    let mut live = SmallVec::<[_; USUAL_ARGS]>::with_capacity(stored.len());
    for (index, arg) in stored.iter().enumerate() {
        let unusable = |why| failure!(CL_INVALID_KERNEL_ARGS, "argument {index} of {name} {why}");
        let arg = arg.as_ref().ok_or_else(|| unusable("has not been set"))?;
        live.push(arg.live().ok_or_else(|| unusable("is a memory object that has been released"))?);
    }
    let args: SmallVec<[_; USUAL_ARGS]> = live.iter().map(|arg| arg as &dyn AsArg).collect();
    Ok(then(&args)?)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetKernelArg(
    kernel: Handle<Kernel>,
    index: u32,
    size: usize,
    value: *const u8,
) -> i32 {
    status(kernel, || {
        let kernel = kernel.get()?;
        // SAFETY: `size` is that of `value`.
        let live = unsafe { LiveArg::new(&kernel, index, size, value) }?;
        kernel.args.lock()[index as usize] = Some(live.into());
        Ok(())
    })
}

/// # Safety
/// Unless it is null, `value` must be valid for `size` bytes throughout `'a`, and hold a handle where the parameter
/// takes one.
unsafe fn read<'a>(kind: ArgKind, size: usize, value: *const u8) -> Result<LiveArg<'a>> {
    let expected = match kind {
        ArgKind::Pointer(AddressSpace::Local) => {
            require!(value.is_null(), CL_INVALID_ARG_VALUE, "local memory takes a size and a null value");
            return Ok(LiveArg::Local(Local(size)));
        }
        ArgKind::Value { size, .. } => size as usize,
        _ => size_of::<Handle<Memory>>(),
    };
    require!(size == expected, CL_INVALID_ARG_SIZE, "was given {size} bytes in place of {expected}");
    if value.is_null() {
        require!(kind != ArgKind::Sampler, CL_INVALID_SAMPLER, "its value is null");
        require!(matches!(kind, ArgKind::Pointer(_)), CL_INVALID_ARG_VALUE, "its value is null");
        return Ok(LiveArg::Null);
    }
    // SAFETY: as required above.
    let bytes = unsafe { std::slice::from_raw_parts(value, size) };
    let address = || bytemuck::pod_read_unaligned(bytes);
    match kind {
        ArgKind::Value { .. } => Ok(LiveArg::Value(bytes)),
        ArgKind::Pointer(_) if address() == 0 => Ok(LiveArg::Null),
        ArgKind::Sampler => {
            // SAFETY: as required above.
            Ok(LiveArg::Sampler(unsafe { Handle::<Sampler>::from_address(address()) }.get()?.core))
        }
        // SAFETY: as required above.
        _ => check_memory(kind, unsafe { Handle::from_address(address()) }.get()?),
    }
}

fn check_memory<'a>(kind: ArgKind, memory: Shared<Memory>) -> Result<LiveArg<'a>> {
    if let ArgKind::Image(_, access) = kind {
        memory.image()?;
        let forbidding =
            if access == Access::ReadOnly { cl::CL_MEM_WRITE_ONLY } else { cl::CL_MEM_READ_ONLY };
        require!(
            !memory.flags.has(forbidding),
            CL_INVALID_ARG_VALUE,
            "the image's flags forbid {access:?} access"
        );
    } else {
        memory.buffer()?;
    }
    Ok(LiveArg::Memory(memory))
}
