//! Programs from SPIR-V, and what a device tells of it.

use std::ffi::CString;
use std::sync::LazyLock;

use cruller::Spirv;
use cruller_abi::{Capability, DeviceKind, Language, VersionNumber, spirv};
use opencl_sys as cl;
use parking_lot::Mutex;

use crate::context::Context;
use crate::entry::{create, status};
use crate::failure::{failure, require};
use crate::handle::Handle;
use crate::pointer::{Out, array};
use crate::program::{Program, ProgramOrigin};
use crate::query::{Answer, list, text, versions};

/// From OpenCL 3.1 and `cl_khr_spirv_queries`.
const CL_DEVICE_SPIRV_EXTENDED_INSTRUCTION_SETS: u32 = 0x12b9;
const CL_DEVICE_SPIRV_EXTENSIONS: u32 = 0x12ba;
const CL_DEVICE_SPIRV_CAPABILITIES: u32 = 0x12bb;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateProgramWithIL(
    context: Handle<Context>,
    bytes: *const u8,
    length: usize,
    code: Out<i32>,
) -> Handle<Program> {
    create(context, code, || {
        let context = context.get()?;
        // SAFETY: `length` is the size of the module.
        let module = Spirv::new(unsafe { array(bytes, length, "module") }?)?;
        Ok(Program::new(context.clone(), context.devices.clone(), ProgramOrigin::Spirv(Mutex::new(module))))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateProgramWithILKHR(
    context: Handle<Context>,
    bytes: *const u8,
    length: usize,
    code: Out<i32>,
) -> Handle<Program> {
    // SAFETY: the two calls have one contract.
    unsafe { clCreateProgramWithIL(context, bytes, length, code) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetProgramSpecializationConstant(
    program: Handle<Program>,
    id: u32,
    size: usize,
    value: *const u8,
) -> i32 {
    status(program, || {
        let program = program.get()?;
        let ProgramOrigin::Spirv(module) = &program.origin else {
            return Err(failure!(CL_INVALID_PROGRAM, "the program was not made from SPIR-V"));
        };
        let mut module = module.lock();
        require!(
            module.constant_size(id).is_some(),
            CL_INVALID_SPEC_ID,
            "the module has no specialisation constant {id}"
        );
        // SAFETY: `size` is the size of `value`.
        Ok(module.set_constant(id, unsafe { array(value, size, "value") }?)?)
    })
}

pub fn describe_device(language: &Language, name: u32) -> Option<Answer> {
    let minors = if cruller::HAS_COMPILER { spirv::NEWEST.minor + 1 } else { 0 };
    let all_versions = || (0..minors).map(|minor| VersionNumber { minor, ..spirv::NEWEST });
    Some(match name {
        cl::CL_DEVICE_IL_VERSION => {
            text(all_versions().map(|version| format!("SPIR-V_{version}")).collect::<Vec<_>>().join(" "))
        }
        cl::CL_DEVICE_ILS_WITH_VERSION => {
            versions(all_versions().map(|version| Capability { name: "SPIR-V", version }))
        }
        CL_DEVICE_SPIRV_EXTENDED_INSTRUCTION_SETS => addresses([spirv::INSTRUCTION_SET].into_iter()),
        CL_DEVICE_SPIRV_EXTENSIONS => addresses(spirv::extensions(language)),
        CL_DEVICE_SPIRV_CAPABILITIES => list(&spirv::capabilities(language).collect::<Vec<_>>()),
        _ => return None,
    })
}

/// An array of C strings, which the host may keep for ever.
fn addresses(names: impl Iterator<Item = &'static str>) -> Answer {
    static ALL: LazyLock<Vec<CString>> = LazyLock::new(|| {
        let extensions = DeviceKind::ALL.into_iter().flat_map(|kind| spirv::extensions(kind.language()));
        extensions.chain([spirv::INSTRUCTION_SET]).filter_map(|name| CString::new(name).ok()).collect()
    });
    let kept = names.filter_map(|name| ALL.iter().find(|each| each.as_bytes() == name.as_bytes()));
    list(&kept.map(|name| name.as_ptr().expose_provenance()).collect::<Vec<_>>())
}
