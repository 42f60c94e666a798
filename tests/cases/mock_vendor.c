/* A GPU vendor's two libraries in one: an OpenCL ICD, and as much of libcuda.so.1 as lists a device.
 * The variable MOCK_GPUS says how many GPUs the ICD has. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stdlib.h>
#include <string.h>

static cl_icd_dispatch table;
static struct _cl_platform_id { cl_icd_dispatch *table; } platform = {&table};
static struct _cl_device_id { cl_icd_dispatch *table; } gpu = {&table};

static cl_int answer(const char *text, size_t room, void *value, size_t *size)
{
    if (size)
        *size = strlen(text) + 1;
    if (value && room > strlen(text))
        strcpy(value, text);
    return CL_SUCCESS;
}

static cl_int describe_platform(cl_platform_id id, cl_platform_info name, size_t room, void *value, size_t *size)
{
    return answer(name == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : "Vendor", room, value, size);
}

static cl_int describe_device(cl_device_id id, cl_device_info name, size_t room, void *value, size_t *size)
{
    return answer("GPU", room, value, size);
}

static cl_int list_devices(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *devices, cl_uint *count)
{
    cl_uint found = type == CL_DEVICE_TYPE_CPU ? 0 : atoi(getenv("MOCK_GPUS"));
    if (count)
        *count = found;
    for (cl_uint i = 0; i < found && i < room; i++)
        devices[i] = &gpu;
    return found ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int list_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    table.clGetPlatformInfo = describe_platform;
    table.clGetDeviceIDs = list_devices;
    table.clGetDeviceInfo = describe_device;
    if (count)
        *count = 1;
    if (room)
        *platforms = &platform;
    return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name)
{
    if (!strcmp(name, "clIcdGetPlatformIDsKHR"))
        return list_platforms;
    return strcmp(name, "clGetPlatformInfo") ? NULL : describe_platform;
}

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { return *version = 12000, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int room, int device) { return strcpy(name, "mock"), 0; }
int cuDeviceGetUuid(char *uuid, int device) { return memset(uuid, 1, 16), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 1 << 30, 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return *value = 8, 0; }
