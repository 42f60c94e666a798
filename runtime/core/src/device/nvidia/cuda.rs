//! The functions of the CUDA driver, loaded at run time. Each result is checked, and becomes an error with the
//! driver's own words.
//!
//! cudarc gives the types, but not the calls. It would take the toolkit's stub `libcuda.so` before the driver, and it
//! reads a result as an enum, which a later driver's codes are no values of.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use cudarc::driver::sys::{
    CUDA_EXTERNAL_MEMORY_BUFFER_DESC, CUDA_EXTERNAL_MEMORY_HANDLE_DESC, CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC,
    CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS, CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS, CUDA_KERNEL_NODE_PARAMS_v1,
    CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUDA_RESOURCE_DESC, CUDA_RESOURCE_VIEW_DESC, CUDA_TEXTURE_DESC,
    CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUexternalMemory, CUexternalSemaphore,
    CUfunction, CUfunction_attribute, CUgraph, CUgraphExec, CUgraphNode, CUjit_option, CUjitInputType,
    CUlinkState, CUmodule, CUresult, CUstream, CUtexObject,
};
use libloading::Library;

use crate::device::DeviceError;

// SAFETY: the driver is made to be loaded, and it stays loaded.
static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.ok());

pub fn is_installed() -> bool {
    DRIVER.is_some()
}

/// Loads the assembler's library now, so that its exit handlers are registered before ours. The driver would load it
/// during the first use.
pub fn load_assembler() {
    // SAFETY: as for the driver.
    static ASSEMBLER: LazyLock<Option<Library>> =
        LazyLock::new(|| unsafe { Library::new("libnvidia-ptxjitcompiler.so.1") }.ok());
    LazyLock::force(&ASSEMBLER);
}

/// # Safety
/// `F` must be the type of the driver's function.
unsafe fn find<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe { DRIVER.as_ref()?.get::<F>(name.as_bytes()) }.ok().map(|function| *function)
}

fn describe(status: u32) -> Option<String> {
    let mut text: *const c_char = std::ptr::null();
    // SAFETY: the type is that of `cuda.h`, and the driver writes a pointer to a static string, or null.
    unsafe {
        find::<unsafe extern "C" fn(u32, *mut *const c_char) -> u32>("cuGetErrorString")?(status, &mut text);
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

fn check(call: &str, status: u32) -> Result<(), DeviceError> {
    const SHORTAGES: [u32; 3] = [
        CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32,
        CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES as u32,
        CUresult::CUDA_ERROR_INVALID_VALUE as u32,
    ];
    if status == CUresult::CUDA_SUCCESS as u32 {
        return Ok(());
    }
    if status == CUresult::CUDA_ERROR_NOT_READY as u32 {
        return Err(DeviceError::WouldBlock);
    }
    let error = if SHORTAGES.contains(&status) { DeviceError::OutOfResources } else { DeviceError::Lost };
    let text = describe(status).unwrap_or_else(|| format!("error {status}"));
    Err(error(format!("the GPU's driver failed in {call}: {text}")))
}

macro_rules! functions {
    ($($name:ident($($parameter:ident: $ty:ty),*);)*) => {$(
        /// # Safety
        /// The arguments must be valid as `cuda.h` describes.
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub unsafe fn $name($($parameter: $ty),*) -> Result<(), DeviceError> {
            const NAME: &str = stringify!($name);
            static FUNCTION: LazyLock<Option<unsafe extern "C" fn($($ty),*) -> u32>> = LazyLock::new(|| {
                // SAFETY: the types below are those of `cuda.h`.
                unsafe { find(NAME) }
            });
            let function = FUNCTION.ok_or_else(|| DeviceError::Lost(format!("the GPU's driver has no {NAME}")))?;
            // SAFETY: the caller's promise.
            check(NAME, unsafe { function($($parameter),*) })
        }
    )*};
}

functions! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDeviceGetName(name: *mut c_char, size: c_int, device: CUdevice);
    cuDeviceGetUuid(uuid: *mut [u8; 16], device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);

    cuCtxCreate_v2(context: *mut CUcontext, flags: c_uint, device: CUdevice);
    cuCtxDestroy_v2(context: CUcontext);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(context: *mut CUcontext);

    cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);
    cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);

    cuMemAlloc_v2(address: *mut CUdeviceptr, size: usize);
    cuMemAllocManaged(address: *mut CUdeviceptr, size: usize, flags: c_uint);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemHostAlloc(start: *mut *mut c_void, size: usize, flags: c_uint);
    cuMemHostRegister_v2(start: u64, size: usize, flags: c_uint);
    cuMemHostUnregister(start: u64);
    cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, size: usize, stream: CUstream);
    cuMemcpy3DAsync_v2(copy: *const CUDA_MEMCPY3D, stream: CUstream);
    cuMemsetD8Async(to: CUdeviceptr, value: u8, count: usize, stream: CUstream);
    cuMemsetD16Async(to: CUdeviceptr, value: u16, count: usize, stream: CUstream);
    cuMemsetD32Async(to: CUdeviceptr, value: u32, count: usize, stream: CUstream);
    cuMemsetD2D8Async(to: CUdeviceptr, pitch: usize, value: u8, width: usize, height: usize, stream: CUstream);
    cuMemsetD2D16Async(to: CUdeviceptr, pitch: usize, value: u16, width: usize, height: usize, stream: CUstream);
    cuMemsetD2D32Async(to: CUdeviceptr, pitch: usize, value: u32, width: usize, height: usize, stream: CUstream);

    cuImportExternalMemory(memory: *mut CUexternalMemory, handle: *const CUDA_EXTERNAL_MEMORY_HANDLE_DESC);
    cuExternalMemoryGetMappedBuffer(
        address: *mut CUdeviceptr, memory: CUexternalMemory, part: *const CUDA_EXTERNAL_MEMORY_BUFFER_DESC
    );
    cuDestroyExternalMemory(memory: CUexternalMemory);
    cuImportExternalSemaphore(semaphore: *mut CUexternalSemaphore, handle: *const CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC);
    cuSignalExternalSemaphoresAsync(
        semaphores: *const CUexternalSemaphore, values: *const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS, count: c_uint,
        stream: CUstream
    );
    cuWaitExternalSemaphoresAsync(
        semaphores: *const CUexternalSemaphore, values: *const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS, count: c_uint,
        stream: CUstream
    );
    cuDestroyExternalSemaphore(semaphore: CUexternalSemaphore);

    cuTexObjectCreate(
        texture: *mut CUtexObject, memory: *const CUDA_RESOURCE_DESC, sampler: *const CUDA_TEXTURE_DESC,
        view: *const CUDA_RESOURCE_VIEW_DESC
    );
    cuTexObjectDestroy(texture: CUtexObject);

    cuGraphCreate(graph: *mut CUgraph, flags: c_uint);
    cuGraphDestroy(graph: CUgraph);
    cuGraphAddKernelNode(
        node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        call: *const CUDA_KERNEL_NODE_PARAMS_v1
    );
    cuGraphAddMemcpyNode(
        node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize, copy: *const CUDA_MEMCPY3D,
        context: CUcontext
    );
    cuGraphAddMemsetNode(
        node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        set: *const CUDA_MEMSET_NODE_PARAMS, context: CUcontext
    );
    cuGraphInstantiate_v2(
        executable: *mut CUgraphExec, graph: CUgraph, at_fault: *mut CUgraphNode, log: *mut c_char, size: usize
    );
    cuGraphExecKernelNodeSetParams(executable: CUgraphExec, node: CUgraphNode, call: *const CUDA_KERNEL_NODE_PARAMS_v1);
    cuGraphExecDestroy(executable: CUgraphExec);
    cuGraphLaunch(executable: CUgraphExec, stream: CUstream);

    cuLinkCreate_v2(count: c_uint, names: *mut CUjit_option, values: *mut *mut c_void, link: *mut CUlinkState);
    cuLinkAddData_v2(
        link: CUlinkState, kind: CUjitInputType, data: *mut c_void, size: usize, name: *const c_char,
        count: c_uint, names: *mut CUjit_option, values: *mut *mut c_void
    );
    cuLinkComplete(link: CUlinkState, code: *mut *mut c_void, size: *mut usize);
    cuLinkDestroy(link: CUlinkState);

    cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuFuncGetAttribute(value: *mut c_int, attribute: CUfunction_attribute, function: CUfunction);
    cuFuncSetAttribute(function: CUfunction, attribute: CUfunction_attribute, value: c_int);
    cuLaunchKernel(
        function: CUfunction, x: c_uint, y: c_uint, z: c_uint, width: c_uint, height: c_uint, depth: c_uint,
        shared: c_uint, stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void
    );
}
