//! Building, compiling and linking. With a callback they run in the background, and go on to make each kernel's
//! first code, so that a host that waits for the callback never waits for the compiler.

use cruller::{Module, ModuleKind, Source};
use cruller_abi::{BuildOptions, LinkOptions, OptionError};
use opencl_sys as cl;

use crate::context::Context;
use crate::device::Device;
use crate::entry::{status, value};
use crate::failure::{Failure, Result, failure, require};
use crate::handle::{Handle, Object, Shared};
use crate::pointer::{CText, Out, UserData, array, optional_array};
use crate::program::{DeviceBuild, Program, ProgramOrigin};

type Notify = Option<extern "C" fn(Handle<Program>, UserData)>;

/// One build, compile or link, for some of a program's devices.
struct Build {
    program: Shared<Program>,
    /// Those devices' places among the program's.
    places: Vec<usize>,
    options: Vec<u8>,
    /// The error code for a source that does not build.
    failure_code: i32,
}

fn bad_options(code: i32) -> impl Fn(OptionError) -> Failure {
    move |error| Failure { code, reason: error.to_string() }
}

impl Build {
    /// A build for the listed devices, or without a list for all.
    fn new(
        program: Shared<Program>,
        devices: &[Handle<Device>],
        options: &CText,
        failure_code: i32,
    ) -> Result<Self> {
        let places = match devices {
            [] => (0..program.devices.len()).collect(),
            _ => devices.iter().map(|&device| program.place_of(device)).collect::<Result<_>>()?,
        };
        Ok(Self { program, places, options: options.bytes().unwrap_or_default().into(), failure_code })
    }

    /// Fills each slot with what `make` gives for its place and device. If `precondition` is an error, the
    /// build fails with it, so that it shows in the build log.
    fn start(
        self,
        precondition: Result<()>,
        (notify, data): (Notify, UserData),
        make: impl Fn(usize, &cruller::Device) -> cruller::Result<Module> + Send + 'static,
    ) -> Result<()> {
        data.require_callback(&notify)?;
        self.claim_slots()?;
        if let Err(failure) = precondition {
            return self.run(|_, _| Err(failure.clone()));
        }
        let Some(notify) = notify else { return self.run(|place, device| Ok(make(place, device)?)) };
        let program = self.program.clone();
        let platform = program.context.core.platform().clone();
        let build_and_prepare = move || {
            self.run(|place, device| {
                let module = make(place, device)?;
                module.prepare()?;
                Ok(module)
            })
        };
        platform.in_background(build_and_prepare, move |outcome| {
            if let Err(failure) = outcome {
                program.context.report(&failure.reason);
            }
            notify(program.handle(), data);
        });
        Ok(())
    }

    fn claim_slots(&self) -> Result<()> {
        let mut state = self.program.state.lock();
        require!(
            state.kernel_objects == 0,
            CL_INVALID_OPERATION,
            "the program still has kernel objects; release them first"
        );
        let is_free = |&place: &usize| state.slots[place].status != cl::CL_BUILD_IN_PROGRESS;
        require!(
            self.places.iter().all(is_free),
            CL_INVALID_OPERATION,
            "an earlier build of the program is under way"
        );
        for &place in &self.places {
            let options = self.options.clone();
            state.slots[place] =
                DeviceBuild { status: cl::CL_BUILD_IN_PROGRESS, options, log: String::new(), module: None };
        }
        Ok(())
    }

    fn run(&self, make: impl Fn(usize, &cruller::Device) -> Result<Module>) -> Result<()> {
        let Self { program, .. } = self;
        let mut outcome = Ok(());
        for &place in &self.places {
            let made =
                program.context.core_device(&program.devices[place]).and_then(|device| make(place, device));
            let slot = &mut program.state.lock().slots[place];
            match made {
                Ok(module) => {
                    slot.status = cl::CL_BUILD_SUCCESS;
                    slot.log = module.log().into();
                    slot.module = Some(module);
                }
                Err(failure) => {
                    slot.status = cl::CL_BUILD_ERROR;
                    slot.log = failure.reason.clone();
                    outcome =
                        outcome.and(Err(failure.recoded(cl::CL_BUILD_PROGRAM_FAILURE, self.failure_code)));
                }
            }
        }
        program.build_ended.notify_all();
        outcome
    }
}

fn require_compiler(code: i32) -> Result<()> {
    if cruller::HAS_COMPILER { Ok(()) } else { Err(Failure { code, reason: cruller::NO_COMPILER.into() }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clBuildProgram(
    program: Handle<Program>,
    count: u32,
    devices: *const Handle<Device>,
    options: CText,
    notify: Notify,
    data: UserData,
) -> i32 {
    status(program, || {
        let program = program.get()?;
        // SAFETY: `count` is the length of `devices`.
        let devices = unsafe { optional_array(devices, count, "list of devices") }?;
        let build = Build::new(program.clone(), devices, &options, cl::CL_BUILD_PROGRAM_FAILURE)?;
        let precondition =
            BuildOptions::parse(&build.options).map(drop).map_err(bad_options(cl::CL_INVALID_BUILD_OPTIONS));
        match &program.origin {
            ProgramOrigin::Source(text) => {
                let source = Source::new(text.clone()).options(build.options.clone()).in_working_directory();
                let precondition = precondition.and(require_compiler(cl::CL_COMPILER_NOT_AVAILABLE));
                build.start(precondition, (notify, data), move |_, device| device.build(&source))
            }
            ProgramOrigin::Spirv(module) => {
                let module = module.lock().clone().options(build.options.clone());
                let precondition = precondition.and(require_compiler(cl::CL_COMPILER_NOT_AVAILABLE));
                build.start(precondition, (notify, data), move |_, device| device.build_spirv(&module))
            }
            ProgramOrigin::Binary(modules) => {
                let modules = modules.clone();
                build.start(precondition, (notify, data), move |place, _| {
                    modules[place].clone().into_executable()
                })
            }
            ProgramOrigin::Link => {
                Err(failure!(CL_INVALID_OPERATION, "a program that was linked cannot be built"))
            }
        }
    })
}

fn source_of(program: &Program) -> Result<Vec<u8>> {
    match &program.origin {
        ProgramOrigin::Source(text) => Ok(text.clone()),
        _ => Err(failure!(CL_INVALID_OPERATION, "the program has no source")),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCompileProgram(
    program: Handle<Program>,
    count: u32,
    devices: *const Handle<Device>,
    options: CText,
    header_count: u32,
    headers: *const Handle<Program>,
    header_names: *const CText,
    notify: Notify,
    data: UserData,
) -> i32 {
    status(program, || {
        let program = program.get()?;
        // SAFETY: each count is the length of its lists.
        let (devices, headers, names) = unsafe {
            (
                optional_array(devices, count, "list of devices")?,
                optional_array(headers, header_count, "list of headers")?,
                optional_array(header_names, header_count, "list of header names")?,
            )
        };
        let build = Build::new(program, devices, &options, cl::CL_COMPILE_PROGRAM_FAILURE)?;
        let precondition =
            BuildOptions::parse(&build.options).map_err(bad_options(cl::CL_INVALID_COMPILER_OPTIONS));
        let precondition = precondition.and(require_compiler(cl::CL_COMPILER_NOT_AVAILABLE));
        if let ProgramOrigin::Spirv(module) = &build.program.origin {
            let module = module.lock().clone().options(build.options.clone());
            return build.start(precondition, (notify, data), move |_, device| device.compile_spirv(&module));
        }
        let mut source =
            Source::new(source_of(&build.program)?).options(build.options.clone()).in_working_directory();
        for (header, name) in headers.iter().zip(names) {
            let name = name.bytes().ok_or_else(|| failure!(CL_INVALID_VALUE, "a header's name is null"))?;
            source = source.header(String::from_utf8_lossy(name), source_of(&**header.get()?)?);
        }
        build.start(precondition, (notify, data), move |_, device| device.compile(&source))
    })
}

/// What `inputs` have for `device`: an object or a library each, or else nothing at all.
fn modules_to_link(inputs: &[Shared<Program>], device: &Shared<Device>) -> Result<Vec<Module>> {
    let mut modules = Vec::new();
    for input in inputs {
        let Ok(place) = input.place_of(device.handle()) else { continue };
        let slot = &input.state.lock().slots[place];
        require!(
            slot.status != cl::CL_BUILD_IN_PROGRESS,
            CL_INVALID_OPERATION,
            "an input is still being compiled"
        );
        modules.extend(slot.module.clone().filter(|module| module.kind() != ModuleKind::Executable));
    }
    let all_or_none = modules.is_empty() || modules.len() == inputs.len();
    require!(all_or_none, CL_INVALID_OPERATION, "only some inputs are compiled for {:?}", device.core);
    Ok(modules)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clLinkProgram(
    context: Handle<Context>,
    count: u32,
    devices: *const Handle<Device>,
    options: CText,
    input_count: u32,
    inputs: *const Handle<Program>,
    notify: Notify,
    data: UserData,
    code: Out<i32>,
) -> Handle<Program> {
    // A link that has begun gives its program even if it fails, for the sake of the log.
    let mut begun = Handle::default();
    value(context, code, || {
        let context = context.get()?;
        // SAFETY: each count is the length of its list.
        let (devices, inputs) = unsafe {
            (
                optional_array(devices, count, "list of devices")?,
                array(inputs, input_count as usize, "list of programs")?,
            )
        };
        data.require_callback(&notify)?;
        let inputs = inputs.iter().map(|input| input.get()).collect::<Result<Vec<_>>>()?;
        let devices: Vec<_> = match devices {
            [] => context.devices.clone(),
            _ => devices.iter().map(|device| device.get()).collect::<Result<_>>()?,
        };
        for device in &devices {
            context.core_device(device)?;
        }
        LinkOptions::parse(options.bytes().unwrap_or_default())
            .map_err(bad_options(cl::CL_INVALID_LINKER_OPTIONS))?;
        require_compiler(cl::CL_LINKER_NOT_AVAILABLE)?;
        let modules =
            devices.iter().map(|device| modules_to_link(&inputs, device)).collect::<Result<Vec<_>>>()?;

        let program = Object::new(Program::new(context, devices, ProgramOrigin::Link));
        let mut build = Build::new(program.clone(), &[], &options, cl::CL_LINK_PROGRAM_FAILURE)?;
        build.places.retain(|&place| !modules[place].is_empty());
        require!(
            !build.places.is_empty(),
            CL_INVALID_OPERATION,
            "the inputs are not compiled objects or libraries"
        );
        begun = program.retained();
        let options = build.options.clone();
        build.start(Ok(()), (notify, data), move |place, device| device.link(&modules[place], &options))
    });
    begun
}
