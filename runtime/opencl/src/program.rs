//! Program objects. Unlike Rust's programs they change: each device has a slot that builds refill.

use std::ffi::CStr;

use cruller::{Module, ModuleKind, Spirv};
use cruller_abi::BuildOptions;
use opencl_sys as cl;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::context::Context;
use crate::device::Device;
use crate::entry::{create, status};
use crate::failure::{Failure, Result, failure, require};
use crate::handle::{Handle, ObjectKind, Shared, counted};
use crate::pointer::{Out, array};
use crate::query::{Answer, flag, handle, handles, int, list, nothing, query, size, text, uint, unknown};

pub struct Program {
    pub context: Shared<Context>,
    pub devices: Vec<Shared<Device>>,
    pub origin: ProgramOrigin,
    pub state: Mutex<ProgramState>,
    pub build_ended: Condvar,
}

pub enum ProgramOrigin {
    Source(Vec<u8>),
    /// With the specialisation constants that the next build will use.
    Spirv(Mutex<Spirv>),
    /// A module for each device.
    Binary(Vec<Module>),
    Link,
}

pub struct ProgramState {
    /// One for each of the program's devices.
    pub slots: Vec<DeviceBuild>,
    /// While a kernel object exists, the program cannot be built again.
    pub kernel_objects: usize,
}

/// The latest build for one device.
#[derive(Clone)]
pub struct DeviceBuild {
    pub status: i32,
    pub options: Vec<u8>,
    pub log: String,
    pub module: Option<Module>,
}

impl ObjectKind for Program {
    const NAME: &str = "cl_program";
    const INVALID: i32 = cl::CL_INVALID_PROGRAM;

    fn context(&self) -> Option<&Context> {
        Some(&self.context)
    }
}

impl Program {
    pub fn new(context: Shared<Context>, devices: Vec<Shared<Device>>, origin: ProgramOrigin) -> Self {
        let slot = |place: usize| {
            let module = if let ProgramOrigin::Binary(modules) = &origin {
                Some(modules[place].clone())
            } else {
                None
            };
            DeviceBuild { status: cl::CL_BUILD_NONE, options: Vec::new(), log: String::new(), module }
        };
        let state =
            Mutex::new(ProgramState { slots: (0..devices.len()).map(slot).collect(), kernel_objects: 0 });
        Self { context, devices, origin, state, build_ended: Condvar::new() }
    }

    /// The place of `device` among the program's devices and slots.
    pub fn place_of(&self, device: Handle<Device>) -> Result<usize> {
        let device = device.get()?;
        let place = self.devices.iter().position(|ours| ours.index == device.index);
        place.ok_or_else(|| {
            failure!(CL_INVALID_DEVICE, "{:?} is not one of the program's devices", device.core)
        })
    }

    /// Waits for a build under way: many hosts pass a callback and then do not wait.
    fn state_once_built(&self) -> MutexGuard<'_, ProgramState> {
        let mut state = self.state.lock();
        self.build_ended.wait_while(&mut state, |state| {
            state.slots.iter().any(|slot| slot.status == cl::CL_BUILD_IN_PROGRESS)
        });
        state
    }

    pub fn executable(&self) -> Result<cruller::Program> {
        let state = self.state_once_built();
        let modules = state
            .slots
            .iter()
            .filter_map(|slot| slot.module.clone())
            .filter(|module| module.kind() == ModuleKind::Executable);
        Ok(cruller::Program::new(&self.context.core, modules.collect())?)
    }

    /// A build from source keeps its parameters' names and types only on request.
    pub fn describes_parameters(&self) -> bool {
        let asked = |slot: &DeviceBuild| {
            BuildOptions::parse(&slot.options).is_ok_and(|options| options.kernel_arg_info())
        };
        !matches!(self.origin, ProgramOrigin::Source(_)) || self.state.lock().slots.iter().any(asked)
    }

    /// Calls `each` with the binary of each device, which is empty where there is none.
    fn binaries<T>(&self, mut each: impl FnMut(&[u8]) -> T) -> Result<Vec<T>> {
        let modules: Vec<_> = self.state_once_built().slots.iter().map(|slot| slot.module.clone()).collect();
        modules
            .iter()
            .map(|module| Ok(each(module.as_ref().map_or(Ok(&[][..]), Module::binary_so_far)?)))
            .collect()
    }
}

/// Each string is often a file of its own, which may start with a byte order mark. Its length is often a `sizeof`, which
/// counts the final NUL.
fn trim_source(bytes: &[u8]) -> &[u8] {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    &bytes[..end]
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateProgramWithSource(
    context: Handle<Context>,
    count: u32,
    strings: *const *const u8,
    lengths: *const usize,
    code: Out<i32>,
) -> Handle<Program> {
    create(context, code, || {
        let context = context.get()?;
        let count = count as usize;
        let mut source = Vec::new();
        // SAFETY: `count` is the length of both lists, of which the second may be left out.
        let (strings, lengths) =
            unsafe { (array(strings, count, "list of strings")?, array(lengths, count, "").ok()) };
        for (index, &string) in strings.iter().enumerate() {
            require!(!string.is_null(), CL_INVALID_VALUE, "string {index} is null");
            // SAFETY: a string has the length given, and without one ends with a NUL.
            let bytes = unsafe {
                match lengths.map_or(0, |lengths| lengths[index]) {
                    0 => CStr::from_ptr(string.cast()).to_bytes(),
                    length => std::slice::from_raw_parts(string, length),
                }
            };
            source.extend_from_slice(trim_source(bytes));
        }
        Ok(Program::new(context.clone(), context.devices.clone(), ProgramOrigin::Source(source)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateProgramWithBinary(
    context: Handle<Context>,
    count: u32,
    devices: *const Handle<Device>,
    lengths: *const usize,
    binaries: *const *const u8,
    statuses: Out<i32>,
    code: Out<i32>,
) -> Handle<Program> {
    create(context, code, || {
        let context = context.get()?;
        let count = count as usize;
        // SAFETY: `count` is the length of each list.
        let (devices, lengths, binaries) = unsafe {
            (
                array(devices, count, "list of devices")?,
                array(lengths, count, "list of lengths")?,
                array(binaries, count, "list of binaries")?,
            )
        };
        let devices = devices.iter().map(|device| device.get()).collect::<Result<Vec<_>>>()?;
        let cores = devices.iter().map(|device| context.core_device(device)).collect::<Result<Vec<_>>>()?;
        let load = |place: usize| {
            // SAFETY: each binary has its length.
            Ok(cores[place].load(unsafe { array(binaries[place], lengths[place], "binary") }?)?)
        };
        let modules: Vec<Result<Module>> = (0..count).map(load).collect();
        let status = |module: &Result<_>| {
            module.as_ref().err().map_or(cl::CL_SUCCESS, |failure: &Failure| failure.code)
        };
        // SAFETY: `count` is the length of `statuses` too.
        unsafe { statuses.set_all(modules.iter().map(status)) };
        Ok(Program::new(
            context.clone(),
            devices,
            ProgramOrigin::Binary(modules.into_iter().collect::<Result<_>>()?),
        ))
    })
}

counted!(Program, clRetainProgram, clReleaseProgram);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetProgramInfo(
    program: Handle<Program>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    status(program, || {
        let program = program.get()?;
        if name != cl::CL_PROGRAM_BINARIES {
            // SAFETY: `room` is the size of `value`.
            return unsafe { describe(&program, name)?.give(room, value, size) };
        }
        // Here `value` is not written, but read: it says where each binary goes.
        let count = program.devices.len();
        let needed = count * size_of::<Out<u8>>();
        size.set(needed);
        if value.is_wanted() {
            require!(
                needed <= room,
                CL_INVALID_VALUE,
                "the list of pointers needs {needed} bytes, not {room}"
            );
            // SAFETY: the list is long enough, as just checked.
            let mut destinations = unsafe { value.as_list_of_pointers(count) }.iter();
            // SAFETY: each has the size that `CL_PROGRAM_BINARY_SIZES` gave, as a module's binary never changes.
            program.binaries(|binary| unsafe {
                destinations.next().map(|out| out.set_all(binary.iter().copied()))
            })?;
        }
        Ok(())
    })
}

fn describe(program: &Shared<Program>, name: u32) -> Result<Answer> {
    Ok(match name {
        cl::CL_PROGRAM_REFERENCE_COUNT => uint(program.references()),
        cl::CL_PROGRAM_CONTEXT => handle(&program.context),
        cl::CL_PROGRAM_NUM_DEVICES => uint(program.devices.len() as u32),
        cl::CL_PROGRAM_DEVICES => handles(&program.devices),
        cl::CL_PROGRAM_SOURCE => {
            text(if let ProgramOrigin::Source(source) = &program.origin { &source[..] } else { b"" })
        }
        cl::CL_PROGRAM_IL => match &program.origin {
            ProgramOrigin::Spirv(module) => list(module.lock().bytes()),
            _ => nothing(),
        },
        cl::CL_PROGRAM_BINARY_SIZES => list(&program.binaries(<[u8]>::len)?),
        cl::CL_PROGRAM_NUM_KERNELS => size(program.executable()?.kernels().len()),
        cl::CL_PROGRAM_KERNEL_NAMES => text(
            program.executable()?.kernels().iter().map(|kernel| &*kernel.name).collect::<Vec<_>>().join(";"),
        ),
        cl::CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT | cl::CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT => {
            program.executable().map(|_| flag(false))?
        }
        _ => return Err(unknown(name)),
    })
}

query!(clGetProgramBuildInfo(program: Program, device: Handle<Device>) => describe_build);

fn describe_build(program: &Shared<Program>, device: Handle<Device>, name: u32) -> Result<Answer> {
    let place = program.place_of(device)?;
    let slot = &program.state.lock().slots[place];
    Ok(match name {
        cl::CL_PROGRAM_BUILD_STATUS => int(slot.status),
        cl::CL_PROGRAM_BUILD_OPTIONS => text(&slot.options),
        cl::CL_PROGRAM_BUILD_LOG => text(&slot.log),
        cl::CL_PROGRAM_BINARY_TYPE => uint(match slot.module.as_ref().map(Module::kind) {
            None => cl::CL_PROGRAM_BINARY_TYPE_NONE,
            Some(ModuleKind::Object) => cl::CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT,
            Some(ModuleKind::Library) => cl::CL_PROGRAM_BINARY_TYPE_LIBRARY,
            Some(ModuleKind::Executable) => cl::CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
        }),
        cl::CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => {
            size(slot.module.as_ref().and_then(Module::variable_bytes).unwrap_or(0) as usize)
        }
        _ => return Err(unknown(name)),
    })
}
