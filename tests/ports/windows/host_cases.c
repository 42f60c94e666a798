/* The DLL in the life of a Windows process. Each case is a run of its own: host_cases CASE wave.bin
 *
 * Built with -DPLUGIN, this is a DLL that uses Cruller from its DllMain. The program loads everything at run time, so
 * that it can unload it too. */
#define CL_TARGET_OPENCL_VERSION 300
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

/* At exit too, this decides the process's status. */
static void fail(int line, const char *condition)
{
    fprintf(stderr, "host_cases.c:%d: %s does not hold\n", line, condition);
    fflush(stderr);
    TerminateProcess(GetCurrentProcess(), 1);
}

#ifdef PLUGIN
#include <CL/cl.h>

enum { HEIGHTS = 1 << 20 };

static cl_command_queue queue;
static cl_kernel wave;
static cl_mem heights;

static void set_up(const char *path)
{
    static unsigned char binary[1 << 20];
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    size_t size = fread(binary, 1, sizeof binary, file);
    fclose(file);

    cl_device_id device;
    REQUIRE(clGetDeviceIDs(NULL, CL_DEVICE_TYPE_CPU, 1, &device, NULL) == CL_SUCCESS);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithBinary(context, 1, &device, &size, &(const unsigned char *){binary}, NULL, NULL);
    REQUIRE(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_SUCCESS);
    queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    wave = clCreateKernel(program, "wave", NULL);
    heights = clCreateBuffer(context, CL_MEM_READ_WRITE, HEIGHTS * sizeof(float), NULL, NULL);
    REQUIRE(clSetKernelArg(wave, 0, sizeof heights, &heights) == CL_SUCCESS);
}

__declspec(dllexport) void launch(float time)
{
    REQUIRE(clSetKernelArg(wave, 1, sizeof time, &time) == CL_SUCCESS);
    REQUIRE(clEnqueueNDRangeKernel(queue, wave, 1, NULL, &(size_t){HEIGHTS}, NULL, 0, NULL, NULL) == CL_SUCCESS);
    REQUIRE(clFlush(queue) == CL_SUCCESS);
}

__declspec(dllexport) void launch_and_check(float time)
{
    float first;
    launch(time);
    REQUIRE(clEnqueueReadBuffer(queue, heights, CL_TRUE, 0, sizeof first, &first, 0, NULL, NULL) == CL_SUCCESS);
    REQUIRE(fabsf(first - 0.75f * sinf(time)) < 1e-5f);
}

__declspec(dllexport) void write_to_null(void)
{
    REQUIRE(clSetKernelArg(wave, 0, sizeof heights, NULL) == CL_SUCCESS);
    launch(0);
    clFinish(queue);
}

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *is_exiting)
{
    (void)self;
    if (reason == DLL_PROCESS_ATTACH) {
        /* No new thread can begin until this returns. */
        set_up(__argv[2]);
        launch_and_check(1);
    } else if (reason == DLL_PROCESS_DETACH && is_exiting) {
        /* The threads are dead, perhaps halfway through a launch. A destructor gets an error, and does not hang. */
        REQUIRE(clFinish(queue) == CL_OUT_OF_RESOURCES);
        clReleaseCommandQueue(queue);
    }
    return TRUE;
}

#else
#include <CL/cl_icd.h>

static HMODULE plugin;
static void (*launch)(float), (*launch_and_check)(float);

static void keep_busy(void)
{
    for (int frame = 0; frame < 500; frame++)
        launch(frame);
    Sleep(5);
}

static void dll_main(void)
{
    launch_and_check(2);
}

static void exit_while_busy(void)
{
    keep_busy();
    ExitProcess(0);
}

static void free_while_busy(void)
{
    keep_busy();
    REQUIRE(FreeLibrary(plugin) && !GetModuleHandleA("plugin.dll"));
    REQUIRE(GetModuleHandleA("cruller_opencl.dll"));
    Sleep(200);
}

/* Cruller may take 32 KiB of a stack. The rest is for the guard pages and for Windows's own functions. */
enum { FIBER_STACK = 64 << 10 };
static void *main_fiber, *job_fiber;

static void WINAPI run_jobs(void *finished)
{
    for (;; SwitchToFiber(main_fiber)) {
        NT_TIB before = *(NT_TIB *)NtCurrentTeb();
        launch_and_check(++*(int *)finished);
        REQUIRE(((NT_TIB *)NtCurrentTeb())->StackBase == before.StackBase);
    }
}

static DWORD WINAPI resume_jobs(void *unused)
{
    (void)unused;
    main_fiber = ConvertThreadToFiber(NULL);
    SwitchToFiber(job_fiber);
    return !ConvertFiberToThread();
}

static void fiber_on_several_threads(void)
{
    int finished = 0;
    job_fiber = CreateFiberEx(0, FIBER_STACK, FIBER_FLAG_FLOAT_SWITCH, run_jobs, &finished);
    for (int turn = 0; turn < 3; turn++)
        WaitForSingleObject(CreateThread(NULL, 0, resume_jobs, NULL, 0, NULL), INFINITE);
    REQUIRE(finished == 3);
}

static LONG WINAPI report_crash(EXCEPTION_POINTERS *crash)
{
    DWORD64 base;
    REQUIRE(crash->ExceptionRecord->ExceptionCode == EXCEPTION_ACCESS_VIOLATION);
    /* Without an entry, Windows takes whatever lies in the kernel's frame for return addresses, and may never get here. */
    REQUIRE(RtlLookupFunctionEntry(crash->ContextRecord->Rip, &base, NULL));
    fputs("the crash is reported\n", stderr);
    fflush(stderr);
    return EXCEPTION_EXECUTE_HANDLER;
}

static void crash(void)
{
    SetUnhandledExceptionFilter(report_crash);
    void (*write_to_null)(void) = (void *)GetProcAddress(plugin, "write_to_null");
    write_to_null();
}

/* These are the steps by which a loader takes a vendor in. */
static void as_an_icd(void)
{
    HMODULE library = LoadLibraryA("cruller_opencl.dll");
    void *(CL_API_CALL * find)(const char *) = (void *)GetProcAddress(library, "clGetExtensionFunctionAddress");
    cl_int(CL_API_CALL * list_platforms)(cl_uint, cl_platform_id *, cl_uint *) = find("clIcdGetPlatformIDsKHR");
    cl_platform_id platform;
    REQUIRE(list_platforms(1, &platform, NULL) == CL_SUCCESS);

    const cl_icd_dispatch *table = *(const cl_icd_dispatch **)platform;
    char extensions[4096];
    REQUIRE(table->clGetPlatformInfo(platform, CL_PLATFORM_EXTENSIONS, sizeof extensions, extensions, NULL) == CL_SUCCESS);
    REQUIRE(strstr(extensions, "cl_khr_icd") && !strstr(extensions, "cl_khr_external"));
    /* This one lies behind the entries that only Windows has types for. */
    REQUIRE((void *)table->clSetContextDestructorCallback == (void *)GetProcAddress(library, "clSetContextDestructorCallback"));

    cl_device_id device;
    cl_uint count;
    cl_bool has_compiler;
    REQUIRE(table->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, &count) == CL_SUCCESS && count == 1);
    REQUIRE(!table->clGetDeviceInfo(device, CL_DEVICE_COMPILER_AVAILABLE, sizeof has_compiler, &has_compiler, NULL));
    REQUIRE(!has_compiler);
}

int main(int argc, char **argv)
{
#define CASE(function) {#function, function}
    const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        CASE(dll_main), CASE(exit_while_busy), CASE(free_while_busy), CASE(fiber_on_several_threads), CASE(as_an_icd),
        CASE(crash),
    };

    REQUIRE(argc == 3 && (plugin = LoadLibraryA("plugin.dll")));
    launch = (void *)GetProcAddress(plugin, "launch");
    launch_and_check = (void *)GetProcAddress(plugin, "launch_and_check");
    for (size_t i = 0; i < ARRAYSIZE(cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            return cases[i].run(), 0;
    return fprintf(stderr, "there is no case %s\n", argv[1]), 2;
}

#endif
