/* A frame loop that reloads its kernel when the file is saved, and never waits for the compiler.
 *
 *   engine_loop wave.cl [FRAMES]     from source
 *   engine_loop wave.bin [FRAMES]    from a binary of `cruller build`, which needs no compiler */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_cruller.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#ifdef _WIN32
#include <windows.h>
#define TIME_SAVED(file) ((struct timespec){.tv_sec = (file).st_mtime})
#define WAIT_FOR_NEXT_FRAME() Sleep(16)
#else
#define TIME_SAVED(file) ((file).st_mtim)
#define WAIT_FOR_NEXT_FRAME() nanosleep(&(struct timespec){.tv_nsec = 16000000}, NULL)
#endif

enum { HEIGHTS = 1 << 16 };

static cl_device_id device;
static cl_context context;

/* The newest version of a kernel file that builds. */
struct hot_kernel {
    const char *path;
    struct timespec saved;
    cl_program pending;
    cl_kernel kernel;
};

/* Cruller gives the reason of every error in words, and the log of every build that fails. */
static void CL_CALLBACK print_reason(const char *reason, const void *details, size_t size, void *user)
{
    (void)details, (void)size, (void)user;
    fprintf(stderr, "%s\n", reason);
}

/* Having a callback is what makes a build run in the background. This loop polls, so it has nothing to do. */
static void CL_CALLBACK on_built(cl_program program, void *user)
{
    (void)program, (void)user;
}

static cl_program start_build(const char *path, size_t size)
{
    FILE *file = fopen(path, "rb");
    char *bytes = calloc(size + 1, 1);
    cl_program program = NULL;
    if (file && bytes) {
        size = fread(bytes, 1, size, file);
        const char *extension = strrchr(path, '.');
        if (extension && strcmp(extension, ".bin") == 0)
            program = clCreateProgramWithBinary(context, 1, &device, &size, (const unsigned char **)&bytes, NULL, NULL);
        else
            program = clCreateProgramWithSource(context, 1, (const char **)&bytes, &size, NULL);
    }
    if (program)
        clBuildProgram(program, 0, NULL, "", on_built, NULL);
    if (file)
        fclose(file);
    free(bytes);
    return program;
}

static int is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static void update(struct hot_kernel *hot)
{
    struct stat file;
    if (!hot->pending && stat(hot->path, &file) == 0 && !is_same_time(TIME_SAVED(file), hot->saved)) {
        hot->saved = TIME_SAVED(file);
        hot->pending = start_build(hot->path, file.st_size);
    }
    cl_build_status status = CL_BUILD_IN_PROGRESS;
    if (hot->pending)
        clGetProgramBuildInfo(hot->pending, device, CL_PROGRAM_BUILD_STATUS, sizeof status, &status, NULL);
    if (status == CL_BUILD_IN_PROGRESS)
        return;

    cl_kernel kernel = status == CL_BUILD_SUCCESS ? clCreateKernel(hot->pending, "wave", NULL) : NULL;
    clReleaseProgram(hot->pending);
    hot->pending = NULL;
    if (!kernel) {
        fputs("the old kernel stays\n", stderr);
        return;
    }
    if (hot->kernel)
        clReleaseKernel(hot->kernel);
    hot->kernel = kernel;
    printf("loaded %s\n", hot->path);
}

static void draw(cl_command_queue queue, cl_kernel wave, cl_mem heights, int frame)
{
    const size_t points = HEIGHTS;
    cl_float time = frame / 60.0f, first;
    cl_uint tier;
    if (clSetKernelArg(wave, 0, sizeof heights, &heights) || clSetKernelArg(wave, 1, sizeof time, &time) ||
        clEnqueueNDRangeKernel(queue, wave, 1, NULL, &points, NULL, 0, NULL, NULL) ||
        clEnqueueReadBuffer(queue, heights, CL_TRUE, 0, sizeof first, &first, 0, NULL, NULL))
        return;
    clGetKernelWorkGroupInfo(wave, device, CL_KERNEL_TIER_CRULLER, sizeof tier, &tier, NULL);
    if (frame % 30 == 0)
        printf("frame %d: height %.3f, tier %u\n", frame, first, tier);
}

int main(int argc, char **argv)
{
    struct stat file;
    if (argc < 2)
        return fputs("usage: engine_loop KERNEL.cl|KERNEL.bin [FRAMES]\n", stderr), 2;
    if (stat(argv[1], &file) != 0)
        return perror(argv[1]), 1;
    int frames = argc > 2 ? atoi(argv[2]) : INT_MAX;
    setvbuf(stdout, NULL, _IONBF, 0);

    const cl_context_properties properties[] = {CL_CONTEXT_SETTINGS_CRULLER, (cl_context_properties) "OCL_THREADS = 50%", 0};
    cl_platform_id platform;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, NULL) ||
        !(context = clCreateContext(properties, 1, &device, print_reason, NULL, NULL)))
        return fputs("there is no OpenCL device\n", stderr), 1;
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_mem heights = clCreateBuffer(context, CL_MEM_READ_WRITE, HEIGHTS * sizeof(cl_float), NULL, NULL);

    struct hot_kernel wave = {.path = argv[1]};
    for (int frame = 0; frame < frames; frame++) {
        update(&wave);
        if (wave.kernel)
            draw(queue, wave.kernel, heights, frame);
        WAIT_FOR_NEXT_FRAME();
    }
    return wave.kernel ? 0 : 1;
}
