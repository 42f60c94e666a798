//! The extensions of the host API, and the look-up of their functions.

use std::ffi::c_void;

use opencl_sys::make_version;

use crate::device::Device;
use crate::handle::{Handle, Shared};
use crate::platform::Platform;
use crate::pointer::CText;
use crate::query::NameVersion;

/// Those that all of `devices` have.
pub fn extensions(devices: &[Shared<Device>]) -> impl Iterator<Item = NameVersion> + use<> {
    let of_compilers = [
        ("cl_khr_il_program", make_version(1, 0, 0)),
        ("cl_khr_expect_assume", make_version(1, 0, 0)),
        ("cl_khr_spirv_linkonce_odr", make_version(1, 0, 0)),
        ("cl_khr_spirv_no_integer_wrap_decoration", make_version(1, 0, 0)),
        ("cl_khr_spirv_queries", make_version(1, 0, 0)),
    ];
    let of_importers = [
        ("cl_khr_external_memory", make_version(1, 0, 1)),
        ("cl_khr_external_memory_opaque_fd", make_version(1, 0, 0)),
        ("cl_khr_external_semaphore", make_version(1, 0, 1)),
        ("cl_khr_external_semaphore_opaque_fd", make_version(1, 0, 0)),
    ];
    [
        ("cl_khr_icd", make_version(1, 0, 0)),
        ("cl_khr_device_uuid", make_version(1, 0, 0)),
        ("cl_khr_suggested_local_work_size", make_version(1, 0, 0)),
        ("cl_khr_command_buffer", make_version(0, 9, 8)),
        ("cl_khr_command_buffer_mutable_dispatch", make_version(0, 9, 5)),
        ("cl_khr_semaphore", make_version(1, 0, 0)),
        ("cl_cruller_engine", make_version(1, 1, 0)),
    ]
    .into_iter()
    .chain(cruller::HAS_COMPILER.then_some(of_compilers).into_iter().flatten())
    .chain(crate::external::all_import(devices).then_some(of_importers).into_iter().flatten())
    .map(|(name, version)| NameVersion { name, version })
}

macro_rules! functions {
    ($($($module:ident)::+: $($function:ident),+;)*) => {
        &[$({
            use crate::$($module)::+ as module;
            &[$((stringify!($function), module::$function as *const c_void)),+]
        }),*]
    };
}

const FUNCTIONS: &[&[(&str, *const c_void)]] = functions! {
    // Loaders ask for `clGetPlatformInfo` before they have a dispatch table.
    platform: clIcdGetPlatformIDsKHR, clGetPlatformInfo;
    buffer_commands: clCommandCopyBufferKHR, clCommandCopyBufferRectKHR, clCommandFillBufferKHR;
    command_buffer: clCreateCommandBufferKHR, clRetainCommandBufferKHR, clReleaseCommandBufferKHR,
        clFinalizeCommandBufferKHR, clEnqueueCommandBufferKHR, clGetCommandBufferInfoKHR;
    command_buffer::launch: clCommandNDRangeKernelKHR, clGetMutableCommandInfoKHR;
    command_buffer::record: clCommandBarrierWithWaitListKHR;
    command_buffer::update: clUpdateMutableCommandsKHR;
    engine: clHoldPromotionsCRULLER;
    engine::executor: clSetContextExecutorCRULLER;
    engine::prepared: clCreatePreparedLaunchCRULLER, clRetainPreparedLaunchCRULLER, clReleasePreparedLaunchCRULLER,
        clSetPreparedLaunchArgCRULLER, clRunPreparedLaunchCRULLER, clGetPreparedLaunchInfoCRULLER;
    external: clEnqueueAcquireExternalMemObjectsKHR, clEnqueueReleaseExternalMemObjectsKHR;
    image_commands: clCommandCopyImageKHR, clCommandCopyImageToBufferKHR, clCommandCopyBufferToImageKHR,
        clCommandFillImageKHR;
    launch: clGetKernelSuggestedLocalWorkSizeKHR;
    semaphore: clCreateSemaphoreWithPropertiesKHR, clRetainSemaphoreKHR, clReleaseSemaphoreKHR, clGetSemaphoreInfoKHR,
        clEnqueueSignalSemaphoresKHR, clEnqueueWaitSemaphoresKHR, clGetSemaphoreHandleForTypeKHR;
    spirv: clCreateProgramWithILKHR;
    svm: clCommandSVMMemcpyKHR, clCommandSVMMemFillKHR;
};

#[unsafe(no_mangle)]
pub extern "C" fn clGetExtensionFunctionAddress(name: CText) -> *const c_void {
    let found =
        FUNCTIONS.iter().copied().flatten().find(|function| name.bytes() == Some(function.0.as_bytes()));
    found.map_or(std::ptr::null(), |function| function.1)
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetExtensionFunctionAddressForPlatform(
    platform: Handle<Platform>,
    name: CText,
) -> *const c_void {
    platform.get().map_or(std::ptr::null(), |_| clGetExtensionFunctionAddress(name))
}
