/* Stands in for libcuda.so.1: one Pascal GPU with one multiprocessor, which runs nothing. It prints each launch.
 * VERSION, WATCHDOG and FIRST_CONTEXT, the result of the first cuCtxCreate, come from the environment. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, SHARED_MEMORY = 48 << 10 };

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

#ifdef STUB
#define SUCCEEDS(name) int name() { return 34; }
#else
#define SUCCEEDS(name) int name() { return 0; }
#endif
SUCCEEDS(cuInit) SUCCEEDS(cuDeviceGet) SUCCEEDS(cuCtxDestroy_v2) SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2) SUCCEEDS(cuStreamSynchronize) SUCCEEDS(cuMemAlloc_v2) SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemsetD8Async) SUCCEEDS(cuMemcpyHtoDAsync_v2) SUCCEEDS(cuMemcpyDtoHAsync_v2) SUCCEEDS(cuLinkCreate_v2)
SUCCEEDS(cuLinkAddData_v2) SUCCEEDS(cuLinkDestroy) SUCCEEDS(cuModuleLoadData) SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuModuleGetFunction) SUCCEEDS(cuFuncGetAttribute)

int cuGetErrorString() { return INVALID_VALUE; }
int cuDriverGetVersion(int *version) { return *version = setting("VERSION", 12000), 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "Pascal"), 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = 1 << 30, 0; }
int cuLinkComplete(void *link, const char **code, size_t *size) { return *code = "code", *size = 4, 0; }
int cuFuncSetAttribute(void *function, int attribute, int bytes) { return bytes > SHARED_MEMORY ? INVALID_VALUE : 0; }

int cuDeviceGetAttribute(int *value, int attribute)
{
    enum { KERNEL_EXEC_TIMEOUT = 17, CAPABILITY_MAJOR = 75, SHARED_MEMORY_OPTIN = 97 };
    *value = attribute == KERNEL_EXEC_TIMEOUT ? setting("WATCHDOG", 0)
           : attribute == CAPABILITY_MAJOR    ? 6
           : attribute == SHARED_MEMORY_OPTIN ? SHARED_MEMORY : 1;
    return 0;
}

int cuCtxCreate_v2()
{
    static int calls;
    return calls++ == 0 ? setting("FIRST_CONTEXT", 0) : 0;
}

int cuLaunchKernel(void *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth,
                   unsigned shared)
{
    fprintf(stderr, "grid %u\n", x * y * z * width * height * depth);
    return shared > SHARED_MEMORY ? INVALID_VALUE : 0;
}
