/* What the tests and benchmarks use of cl_khr_command_buffer 0.9.8 and cl_khr_command_buffer_mutable_dispatch 0.9.5.
 * Debian's CL/cl_ext.h has an older revision, whose functions take other parameters. */
#ifndef COMMAND_BUFFER_H
#define COMMAND_BUFFER_H

#include <CL/cl.h>

typedef struct _cl_command_buffer_khr *cl_command_buffer_khr;
typedef struct _cl_mutable_command_khr *cl_mutable_command_khr;
typedef cl_uint cl_sync_point_khr;

enum {
    CL_INVALID_COMMAND_BUFFER_KHR = -1138,
    CL_INVALID_SYNC_POINT_WAIT_LIST_KHR = -1139,
    CL_INVALID_MUTABLE_COMMAND_KHR = -1141,

    CL_COMMAND_BUFFER_FLAGS_KHR = 0x1293,
    CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR = 1 << 0,
    CL_COMMAND_BUFFER_MUTABLE_KHR = 1 << 1,

    CL_COMMAND_BUFFER_STATE_KHR = 0x1297,
    CL_COMMAND_BUFFER_STATE_RECORDING_KHR = 0,
    CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR = 1,
    CL_COMMAND_BUFFER_STATE_FINALIZED_KHR = 2,

    CL_DEVICE_MUTABLE_DISPATCH_CAPABILITIES_KHR = 0x12B0,
    CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR = 0x12B1,
    CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR = 1 << 1,
    CL_MUTABLE_DISPATCH_ARGUMENTS_KHR = 1 << 3,
    CL_MUTABLE_DISPATCH_EXEC_INFO_KHR = 1 << 4,

    CL_MUTABLE_DISPATCH_GLOBAL_WORK_SIZE_KHR = 0x12A6,
    CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR = 0,
};

typedef struct {
    cl_uint arg_index;
    size_t arg_size;
    const void *arg_value;
} cl_mutable_dispatch_arg_khr;

typedef struct {
    cl_uint param_name;
    size_t param_value_size;
    const void *param_value;
} cl_mutable_dispatch_exec_info_khr;

typedef struct {
    cl_mutable_command_khr command;
    cl_uint num_args, num_svm_args, num_exec_infos, work_dim;
    const cl_mutable_dispatch_arg_khr *arg_list, *arg_svm_list;
    const cl_mutable_dispatch_exec_info_khr *exec_info_list;
    const size_t *global_work_offset, *global_work_size, *local_work_size;
} cl_mutable_dispatch_config_khr;

/* The parameters of a clCommand*, around those that it shares with its clEnqueue* twin. */
#define RECORDING(...)                                                                                 \
    (cl_command_buffer_khr, cl_command_queue, const cl_properties *, ##__VA_ARGS__, cl_uint,           \
     const cl_sync_point_khr *, cl_sync_point_khr *, cl_mutable_command_khr *)
#define SIZES const size_t *

#define COMMAND_BUFFER_FUNCTIONS(F)                                                                                    \
    F(cl_command_buffer_khr, clCreateCommandBufferKHR,                                                                 \
      (cl_uint, const cl_command_queue *, const cl_properties *, cl_int *))                                            \
    F(cl_int, clFinalizeCommandBufferKHR, (cl_command_buffer_khr))                                                     \
    F(cl_int, clReleaseCommandBufferKHR, (cl_command_buffer_khr))                                                      \
    F(cl_int, clEnqueueCommandBufferKHR,                                                                               \
      (cl_uint, cl_command_queue *, cl_command_buffer_khr, cl_uint, const cl_event *, cl_event *))                     \
    F(cl_int, clGetCommandBufferInfoKHR, (cl_command_buffer_khr, cl_uint, size_t, void *, size_t *))                   \
    F(cl_int, clCommandBarrierWithWaitListKHR, RECORDING())                                                            \
    F(cl_int, clCommandNDRangeKernelKHR, RECORDING(cl_kernel, cl_uint, SIZES, SIZES, SIZES))                           \
    F(cl_int, clCommandCopyBufferKHR, RECORDING(cl_mem, cl_mem, size_t, size_t, size_t))                               \
    F(cl_int, clCommandCopyBufferRectKHR, RECORDING(cl_mem, cl_mem, SIZES, SIZES, SIZES, size_t, size_t, size_t, size_t)) \
    F(cl_int, clCommandFillBufferKHR, RECORDING(cl_mem, const void *, size_t, size_t, size_t))                         \
    F(cl_int, clCommandCopyImageKHR, RECORDING(cl_mem, cl_mem, SIZES, SIZES, SIZES))                                   \
    F(cl_int, clCommandCopyImageToBufferKHR, RECORDING(cl_mem, cl_mem, SIZES, SIZES, size_t))                          \
    F(cl_int, clCommandCopyBufferToImageKHR, RECORDING(cl_mem, cl_mem, size_t, SIZES, SIZES))                          \
    F(cl_int, clCommandFillImageKHR, RECORDING(cl_mem, const void *, SIZES, SIZES))                                    \
    F(cl_int, clUpdateMutableCommandsKHR, (cl_command_buffer_khr, cl_uint, const cl_uint *, const void **))            \
    F(cl_int, clGetMutableCommandInfoKHR, (cl_mutable_command_khr, cl_uint, size_t, void *, size_t *))

#define DECLARE(result, name, parameters) static result(CL_API_CALL *name) parameters;
COMMAND_BUFFER_FUNCTIONS(DECLARE)
#undef DECLARE

/* Those that the device's platform lacks stay null. */
static inline void find_command_buffer_functions(cl_device_id device)
{
    cl_platform_id platform = NULL;
    clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
#define FIND(result, name, parameters) name = clGetExtensionFunctionAddressForPlatform(platform, #name);
    COMMAND_BUFFER_FUNCTIONS(FIND)
#undef FIND
}

static inline cl_int update_launch(cl_command_buffer_khr commands, cl_mutable_dispatch_config_khr config)
{
    const cl_uint type = CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR;
    return clUpdateMutableCommandsKHR(commands, 1, &type, (const void *[]){&config});
}

static inline cl_int update_arg(cl_command_buffer_khr commands, cl_mutable_command_khr launch, cl_uint index,
                                size_t size, const void *value)
{
    cl_mutable_dispatch_arg_khr arg = {index, size, value};
    return update_launch(commands, (cl_mutable_dispatch_config_khr){launch, .num_args = 1, .arg_list = &arg});
}

#endif
