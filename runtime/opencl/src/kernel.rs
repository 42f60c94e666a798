//! Kernel objects: a kernel with the arguments that have been set so far.

use cruller::{Access, AddressSpace, ArgKind, Local};
use opencl_sys as cl;
use parking_lot::Mutex;

use crate::argument::StoredArg;
use crate::context::Context;
use crate::device::Device;
use crate::engine;
use crate::entry::{create, status};
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, Object, ObjectKind, Shared, counted};
use crate::pointer::{CText, Out};
use crate::program::Program;
use crate::query::{Answer, handle, list, query, size, text, uint, ulong, unknown};

pub struct Kernel {
    pub core: cruller::Kernel,
    pub program: Shared<Program>,
    pub args: Mutex<Vec<Option<StoredArg>>>,
}

impl ObjectKind for Kernel {
    const NAME: &str = "cl_kernel";
    const INVALID: i32 = cl::CL_INVALID_KERNEL;

    fn context(&self) -> Option<&Context> {
        Some(&self.program.context)
    }
}

impl Kernel {
    /// The device need not be named if the program has only one.
    pub fn on_device(&self, device: Handle<Device>) -> Result<(&cruller::Device, &cruller::KernelInfo)> {
        let device = match (device.get_if_given()?, &self.program.devices[..]) {
            (Some(device), _) => device,
            (None, [only]) => only.clone(),
            (None, _) => {
                return Err(failure!(
                    CL_INVALID_DEVICE,
                    "the kernel has several devices, so one must be named"
                ));
            }
        };
        let device = self.program.context.core_device(&device)?;
        let info = self.core.info_on(device).map_err(|error| failure!(CL_INVALID_DEVICE, "{error}"))?;
        Ok((device, info))
    }

    fn new(program: &Shared<Program>, core: cruller::Kernel) -> Self {
        program.state.lock().kernel_objects += 1;
        Self { args: Mutex::new(vec![None; core.info().args.len()]), core, program: program.clone() }
    }

    pub fn parameter(&self, index: u32) -> Result<&cruller::ArgInfo> {
        let cruller::KernelInfo { name, args, .. } = self.core.info();
        let missing = || {
            failure!(
                CL_INVALID_ARG_INDEX,
                "kernel {name} has {} parameters, so none is number {index}",
                args.len()
            )
        };
        args.get(index as usize).ok_or_else(missing)
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.program.state.lock().kernel_objects -= 1;
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateKernel(program: Handle<Program>, name: CText, code: Out<i32>) -> Handle<Kernel> {
    create(program, code, || {
        let program = program.get()?;
        let name = name.bytes().ok_or_else(|| failure!(CL_INVALID_VALUE, "the kernel's name is null"))?;
        Ok(Kernel::new(&program, program.executable()?.kernel(&String::from_utf8_lossy(name))?))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateKernelsInProgram(
    program: Handle<Program>,
    room: u32,
    kernels: Out<Handle<Kernel>>,
    count: Out<u32>,
) -> i32 {
    status(program, || {
        let program = program.get()?;
        let executable = program.executable()?;
        // A kernel that differs between devices is left out.
        let cores: Vec<_> =
            executable.kernels().iter().filter_map(|kernel| executable.kernel(&kernel.name).ok()).collect();
        let needed = cores.len() as u32;
        require!(
            !kernels.is_wanted() || needed <= room,
            CL_INVALID_VALUE,
            "the program has {needed} kernels, not {room}"
        );
        count.set(needed);
        // SAFETY: `room` is the length of `kernels`.
        unsafe {
            kernels.set_all(cores.into_iter().map(|core| Object::new(Kernel::new(&program, core)).retained()))
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCloneKernel(kernel: Handle<Kernel>, code: Out<i32>) -> Handle<Kernel> {
    create(kernel, code, || {
        let original = kernel.get()?;
        let clone = Kernel::new(&original.program, original.core.clone());
        clone.args.lock().clone_from(&original.args.lock());
        Ok(clone)
    })
}

counted!(Kernel, clRetainKernel, clReleaseKernel);

query!(clGetKernelInfo(kernel: Kernel) => describe);

fn describe(kernel: &Shared<Kernel>, name: u32) -> Result<Answer> {
    let info = kernel.core.info();
    Ok(match name {
        cl::CL_KERNEL_FUNCTION_NAME => text(&info.name),
        cl::CL_KERNEL_NUM_ARGS => uint(info.args.len() as u32),
        cl::CL_KERNEL_REFERENCE_COUNT => uint(kernel.references()),
        cl::CL_KERNEL_CONTEXT => handle(&kernel.program.context),
        cl::CL_KERNEL_PROGRAM => handle(&kernel.program),
        cl::CL_KERNEL_ATTRIBUTES => text(&info.attributes),
        _ => return Err(unknown(name)),
    })
}

query!(clGetKernelArgInfo(kernel: Kernel, index: u32) => describe_parameter);

fn describe_parameter(kernel: &Shared<Kernel>, index: u32, name: u32) -> Result<Answer> {
    let cruller::ArgInfo { name: parameter, type_name, qualifiers, kind, .. } = kernel.parameter(index)?;
    require!(
        kernel.program.describes_parameters(),
        CL_KERNEL_ARG_INFO_NOT_AVAILABLE,
        "build with -cl-kernel-arg-info"
    );
    Ok(match name {
        cl::CL_KERNEL_ARG_NAME => text(parameter),
        cl::CL_KERNEL_ARG_TYPE_NAME => text(type_name),
        cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER => uint(match kind {
            ArgKind::Pointer(AddressSpace::Global) | ArgKind::Image(..) => cl::CL_KERNEL_ARG_ADDRESS_GLOBAL,
            ArgKind::Pointer(AddressSpace::Constant) => cl::CL_KERNEL_ARG_ADDRESS_CONSTANT,
            ArgKind::Pointer(AddressSpace::Local) => cl::CL_KERNEL_ARG_ADDRESS_LOCAL,
            ArgKind::Value { .. } | ArgKind::Sampler => cl::CL_KERNEL_ARG_ADDRESS_PRIVATE,
        }),
        cl::CL_KERNEL_ARG_ACCESS_QUALIFIER => uint(match kind {
            ArgKind::Image(_, Access::ReadOnly) => cl::CL_KERNEL_ARG_ACCESS_READ_ONLY,
            ArgKind::Image(_, Access::WriteOnly) => cl::CL_KERNEL_ARG_ACCESS_WRITE_ONLY,
            ArgKind::Image(_, Access::ReadWrite) => cl::CL_KERNEL_ARG_ACCESS_READ_WRITE,
            _ => cl::CL_KERNEL_ARG_ACCESS_NONE,
        }),
        cl::CL_KERNEL_ARG_TYPE_QUALIFIER => ulong(u64::from(
            u32::from(qualifiers.is_const) * cl::CL_KERNEL_ARG_TYPE_CONST
                + u32::from(qualifiers.is_restrict) * cl::CL_KERNEL_ARG_TYPE_RESTRICT
                + u32::from(qualifiers.is_volatile) * cl::CL_KERNEL_ARG_TYPE_VOLATILE,
        )),
        _ => return Err(unknown(name)),
    })
}

query!(clGetKernelWorkGroupInfo(kernel: Kernel, device: Handle<Device>) => describe_on_device);

fn describe_on_device(kernel: &Shared<Kernel>, device: Handle<Device>, name: u32) -> Result<Answer> {
    let (device, info) = kernel.on_device(device)?;
    Ok(match name {
        cl::CL_KERNEL_WORK_GROUP_SIZE => size(kernel.core.limits(device)?.max_work_group_size as usize),
        cl::CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => {
            size(kernel.core.limits(device)?.preferred_multiple as usize)
        }
        cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE => {
            list(&info.required_local_size.unwrap_or_default().map(|size| size as usize))
        }
        cl::CL_KERNEL_LOCAL_MEM_SIZE => {
            ulong(kernel.args.lock().iter().fold(info.local_memory, |sum, arg| match arg {
                Some(StoredArg::Local(Local(size))) => sum.saturating_add(*size as u64),
                _ => sum,
            }))
        }
        cl::CL_KERNEL_PRIVATE_MEM_SIZE => ulong(info.private_memory),
        cl::CL_KERNEL_SPILL_MEM_SIZE_INTEL => ulong(0),
        engine::KERNEL_TIER => uint(kernel.core.tier_on(device)?.map_or(0, |tier| tier as u32)),
        _ => return Err(unknown(name)),
    })
}
