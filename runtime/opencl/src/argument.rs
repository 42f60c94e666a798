//! A kernel object's arguments, which are checked and copied when they are set.

use std::sync::{Arc, Weak};

use cruller::{Access, AddressSpace, Arg, ArgKind, AsArg, Local};
use opencl_sys as cl;
use smallvec::SmallVec;

use crate::entry::status;
use crate::failure::{Failure, Result, require};
use crate::handle::{Handle, Object, Shared};
use crate::kernel::Kernel;
use crate::memory::{Body, Memory};
use crate::sampler::Sampler;

/// An argument that has been set.
#[derive(Clone)]
pub enum Stored {
    Value(SmallVec<[u8; 16]>),
    Null,
    /// OpenCL does not let an argument keep its memory object alive.
    Memory(Weak<Object<Memory>>),
    Local(Local),
    Sampler(cruller::Sampler),
}

/// An argument that holds its memory object.
pub enum Live<'a> {
    Plain(Arg<'a>),
    Memory(Shared<Memory>),
}

impl Stored {
    pub fn live(&self) -> Option<Live<'_>> {
        Some(Live::Plain(match self {
            Self::Value(bytes) => Arg::bytes(bytes),
            Self::Null => Arg::null(),
            Self::Memory(memory) => return memory.upgrade().map(Live::Memory),
            Self::Local(local) => local.as_arg(),
            Self::Sampler(sampler) => sampler.as_arg(),
        }))
    }
}

impl AsArg for Live<'_> {
    fn as_arg(&self) -> Arg<'_> {
        match self {
            Self::Plain(arg) => *arg,
            Self::Memory(memory) => match &memory.body {
                Body::Buffer(buffer) => buffer.as_arg(),
                Body::Image(image) => image.as_arg(),
            },
        }
    }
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
        let parameter = kernel.parameter(index)?;
        // SAFETY: `size` is that of `value`.
        let stored = unsafe { store(parameter.kind, size, value) }.map_err(|Failure { code, reason }| {
            let (kernel, name, type_name) = (&kernel.core.info().name, &parameter.name, &parameter.type_name);
            Failure {
                code,
                reason: format!("argument {index} of {kernel} is `{type_name} {name}`, but {reason}"),
            }
        })?;
        if let Some(live) = stored.live() {
            let checked = kernel.core.check_arg(index as usize, &live.as_arg()).map_err(Failure::from);
            checked.map_err(|failure| failure.recoded(cl::CL_INVALID_CONTEXT, cl::CL_INVALID_MEM_OBJECT))?;
        }
        kernel.args.lock()[index as usize] = Some(stored);
        Ok(())
    })
}

/// # Safety
/// Unless it is null, `value` must be valid for `size` bytes, and hold a handle where the parameter takes one.
unsafe fn store(kind: ArgKind, size: usize, value: *const u8) -> Result<Stored> {
    let expected = match kind {
        ArgKind::Pointer(AddressSpace::Local) => {
            require!(value.is_null(), CL_INVALID_ARG_VALUE, "local memory takes a size and a null value");
            return Ok(Stored::Local(Local(size)));
        }
        ArgKind::Value { size, .. } => size as usize,
        _ => size_of::<Handle<Memory>>(),
    };
    require!(size == expected, CL_INVALID_ARG_SIZE, "was given {size} bytes in place of {expected}");
    if value.is_null() {
        require!(kind != ArgKind::Sampler, CL_INVALID_SAMPLER, "its value is null");
        require!(matches!(kind, ArgKind::Pointer(_)), CL_INVALID_ARG_VALUE, "its value is null");
        return Ok(Stored::Null);
    }
    // SAFETY: as required above.
    let bytes = unsafe { std::slice::from_raw_parts(value, size) };
    let address = || bytemuck::pod_read_unaligned(bytes);
    match kind {
        ArgKind::Value { .. } => Ok(Stored::Value(bytes.into())),
        ArgKind::Pointer(_) if address() == 0 => Ok(Stored::Null),
        ArgKind::Sampler => {
            // SAFETY: as required above.
            Ok(Stored::Sampler(unsafe { Handle::<Sampler>::from_address(address()) }.get()?.core))
        }
        // SAFETY: as required above.
        _ => store_memory(kind, &unsafe { Handle::from_address(address()) }.get()?),
    }
}

fn store_memory(kind: ArgKind, memory: &Shared<Memory>) -> Result<Stored> {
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
    Ok(Stored::Memory(Arc::downgrade(memory)))
}
