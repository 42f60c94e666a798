//! The entry points of optional features that no device has. Each checks its first handle, and then gives the error
//! that OpenCL 3.1 specifies for a device without the feature.
//!
//! In the C calling convention a function may ignore its trailing arguments, so they are not spelled out.

use crate::context::Context;
use crate::device::Device;
use crate::entry::{status, value};
use crate::failure::failure;
use crate::handle::Handle;
use crate::memory::Memory;
use crate::pointer::Out;
use crate::program::Program;
use crate::queue::Queue;

/// Defines calls that return their status.
macro_rules! refuse {
    ($($subject:ty, $code:ident, $feature:literal: $($function:ident),+;)*) => {$($(
        #[unsafe(no_mangle)]
        pub extern "C" fn $function(subject: Handle<$subject>) -> i32 {
            status(subject, || subject.get().and(Err(failure!($code, "no device supports {}", $feature))))
        }
    )+)*};
}

refuse! {
    Device, CL_INVALID_VALUE, "partitioning": clCreateSubDevices, clCreateSubDevicesEXT;
    Context, CL_INVALID_OPERATION, "queues on the device": clSetDefaultDeviceCommandQueue;
    Memory, CL_INVALID_MEM_OBJECT, "pipes": clGetPipeInfo;
    Program, CL_INVALID_OPERATION, "program-scope destructors": clSetProgramReleaseCallback;
    Queue, CL_INVALID_OPERATION, "changing a queue, which OpenCL 1.1 withdrew": clSetCommandQueueProperty;
    Queue, CL_INVALID_OPERATION, "native kernels": clEnqueueNativeKernel;
    Queue, CL_INVALID_CONTEXT, "sharing with OpenGL": clEnqueueAcquireGLObjects, clEnqueueReleaseGLObjects;
    Memory, CL_INVALID_GL_OBJECT, "sharing with OpenGL": clGetGLObjectInfo, clGetGLTextureInfo;
    Queue, CL_INVALID_OPERATION, "sharing with EGL": clEnqueueAcquireEGLObjectsKHR, clEnqueueReleaseEGLObjectsKHR;
}

/// Defines calls that make an object. The types are those between the context and the status.
macro_rules! refuse_to_create {
    ($($code:ident, $feature:literal: $($function:ident($($type:ty),*)),+;)*) => {$($(
        #[unsafe(no_mangle)]
        pub extern "C" fn $function(context: Handle<Context>, $(_: $type,)* code: Out<i32>) -> usize {
            value(context, code, || context.get().and(Err(failure!($code, "no device supports {}", $feature))))
        }
    )+)*};
}

refuse_to_create! {
    CL_INVALID_OPERATION, "pipes": clCreatePipe(u64, u32, u32, usize);
    CL_INVALID_VALUE, "built-in kernels": clCreateProgramWithBuiltInKernels(u32, usize, usize);
    CL_INVALID_CONTEXT, "sharing with OpenGL": clCreateFromGLBuffer(u64, u32), clCreateFromGLRenderbuffer(u64, u32),
        clCreateFromGLTexture(u64, u32, i32, u32), clCreateFromGLTexture2D(u64, u32, i32, u32),
        clCreateFromGLTexture3D(u64, u32, i32, u32), clCreateEventFromGLsyncKHR(usize);
    CL_INVALID_OPERATION, "sharing with EGL": clCreateFromEGLImageKHR(usize, usize, u64, usize),
        clCreateEventFromEGLSyncKHR(usize, usize);
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetGLContextInfoKHR() -> i32 {
    opencl_sys::CL_INVALID_OPERATION
}
