//! The table through which an ICD loader calls us. Every object starts with a pointer to it.

use opencl_sys::cl_icd::cl_icd_dispatch;

/// The bindings' table of OpenCL 3.0, and the function that 3.1 adds to its end.
#[repr(C)]
pub struct DispatchTable(pub cl_icd_dispatch, *const ());

// SAFETY: the table never changes, and its pointers are those of functions.
unsafe impl Sync for DispatchTable {}

macro_rules! table {
    ($($module:ident: $($function:ident),+;)*) => {
        #[expect(clippy::missing_transmute_annotations, reason = "each field has a type of its own")]
        // SAFETY: every field is a nullable pointer, and each function takes what its field's type says, in types
        // of the same layout. The fields left null are those of Direct3D, and the loader refuses a call to one.
        pub static TABLE: DispatchTable = unsafe {
            let mut table: cl_icd_dispatch = std::mem::zeroed();
            $($(table.$function = std::mem::transmute(crate::$module::$function as *const ());)+)*
            DispatchTable(table, crate::launch::clGetKernelSuggestedLocalWorkSize as *const ())
        };
    };
}

table! {
    argument: clSetKernelArg;
    buffer: clCreateBuffer, clCreateBufferWithProperties, clCreateSubBuffer;
    buffer_commands: clEnqueueReadBuffer, clEnqueueWriteBuffer, clEnqueueCopyBuffer, clEnqueueReadBufferRect,
        clEnqueueWriteBufferRect, clEnqueueCopyBufferRect, clEnqueueFillBuffer, clEnqueueMapBuffer;
    building: clBuildProgram, clCompileProgram, clLinkProgram;
    command: clEnqueueMarkerWithWaitList, clEnqueueBarrierWithWaitList, clEnqueueMarker, clEnqueueBarrier,
        clEnqueueWaitForEvents;
    context: clCreateContext, clCreateContextFromType, clRetainContext, clReleaseContext,
        clSetContextDestructorCallback, clGetContextInfo;
    device: clRetainDevice, clReleaseDevice, clRetainDeviceEXT, clReleaseDeviceEXT,
        clGetDeviceAndHostTimer, clGetHostTimer, clGetDeviceInfo;
    event: clCreateUserEvent, clSetUserEventStatus, clRetainEvent, clReleaseEvent, clWaitForEvents,
        clSetEventCallback, clGetEventInfo, clGetEventProfilingInfo;
    extension: clGetExtensionFunctionAddress, clGetExtensionFunctionAddressForPlatform;
    image: clCreateImage, clCreateImageWithProperties, clCreateImage2D, clCreateImage3D, clGetImageInfo;
    image_commands: clEnqueueReadImage, clEnqueueWriteImage, clEnqueueCopyImage, clEnqueueCopyImageToBuffer,
        clEnqueueCopyBufferToImage, clEnqueueFillImage, clEnqueueMapImage;
    image_format: clGetSupportedImageFormats;
    kernel: clCreateKernel, clCreateKernelsInProgram, clCloneKernel, clRetainKernel, clReleaseKernel,
        clGetKernelInfo, clGetKernelArgInfo, clGetKernelWorkGroupInfo;
    launch: clEnqueueNDRangeKernel, clEnqueueTask;
    memory: clRetainMemObject, clReleaseMemObject, clSetMemObjectDestructorCallback, clEnqueueUnmapMemObject,
        clEnqueueMigrateMemObjects, clGetMemObjectInfo;
    platform: clGetPlatformIDs, clGetDeviceIDs, clGetPlatformInfo, clUnloadPlatformCompiler, clUnloadCompiler;
    program: clCreateProgramWithSource, clCreateProgramWithBinary, clRetainProgram, clReleaseProgram,
        clGetProgramInfo, clGetProgramBuildInfo;
    queue: clCreateCommandQueue, clCreateCommandQueueWithProperties, clRetainCommandQueue,
        clReleaseCommandQueue, clFlush, clFinish, clGetCommandQueueInfo;
    sampler: clCreateSampler, clCreateSamplerWithProperties, clRetainSampler, clReleaseSampler,
        clGetSamplerInfo;
    sub_group: clGetKernelSubGroupInfo, clGetKernelSubGroupInfoKHR;
    spirv: clCreateProgramWithIL, clSetProgramSpecializationConstant;
    svm: clSVMAlloc, clSVMFree, clSetKernelArgSVMPointer, clSetKernelExecInfo, clEnqueueSVMFree,
        clEnqueueSVMMemcpy, clEnqueueSVMMemFill, clEnqueueSVMMap, clEnqueueSVMUnmap, clEnqueueSVMMigrateMem;
    unsupported: clCreateSubDevices, clSetDefaultDeviceCommandQueue, clGetPipeInfo,
        clSetProgramReleaseCallback,
        clEnqueueNativeKernel, clEnqueueAcquireGLObjects, clEnqueueReleaseGLObjects, clGetGLObjectInfo, clGetGLTextureInfo,
        clEnqueueAcquireEGLObjectsKHR, clEnqueueReleaseEGLObjectsKHR, clCreatePipe,
        clCreateProgramWithBuiltInKernels, clCreateFromGLBuffer, clCreateFromGLRenderbuffer,
        clCreateFromGLTexture, clCreateFromGLTexture2D, clCreateFromGLTexture3D, clCreateEventFromGLsyncKHR,
        clCreateFromEGLImageKHR, clCreateEventFromEGLSyncKHR, clGetGLContextInfoKHR,
        clSetCommandQueueProperty, clCreateSubDevicesEXT;
}
