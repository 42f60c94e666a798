// What commands.c and replay.c share: opening a device, and timing rows. Each prints one JSON line for each row.
// usage: PROGRAM cpu|gpu|NAME_PART SECONDS [ROW...]
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define _GNU_SOURCE
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_int status;

#define CHECK(call) do { cl_int e = (call); if (e) { fprintf(stderr, "%s: error %d\n", #call, e); exit(1); } } while (0)
#define MADE(call) ({ __auto_type made = (call); CHECK(status); made; })
#define ARG(kernel, index, value) ({ __auto_type v = (value); CHECK(clSetKernelArg(kernel, index, sizeof v, &v)); })
#define NONE 0, NULL, NULL

static double now_us(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static void open_device(int argc, char **argv, const char *source, const char *options) {
    if (argc < 3) fprintf(stderr, "usage: %s cpu|gpu|NAME_PART SECONDS [ROW...]\n", argv[0]), exit(2);
    const char *want = argv[1];
    cl_device_id devices[16];
    cl_uint count;
    char name[256];
    cl_device_type type = !strcmp(want, "cpu") ? CL_DEVICE_TYPE_CPU : !strcmp(want, "gpu") ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_ALL;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, type, 16, devices, &count));
    for (cl_uint i = 0; i < count && i < 16 && !device; i++) {
        CHECK(clGetDeviceInfo(devices[i], CL_DEVICE_NAME, sizeof name, name, NULL));
        if (type != CL_DEVICE_TYPE_ALL || strcasestr(name, want)) device = devices[i];
    }
    if (!device) fprintf(stderr, "no device matches '%s'\n", want), exit(1);
    context = MADE(clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    queue = MADE(clCreateCommandQueue(context, device, 0, &status));
    program = MADE(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, options, NULL, NULL));
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The first half of the time is warm-up, and the median round of the second is the result.
static double median_us(void (*round)(void), double seconds) {
    static double samples[4096];
    int count = 0;
    round();
    double start = now_us();
    while (now_us() - start < seconds * 5e5) round();
    for (double last = now_us(); count < 4096 && (count < 3 || last - start < seconds * 1e6); count++) {
        round();
        samples[count] = now_us() - last, last += samples[count];
    }
    qsort(samples, count, sizeof *samples, ascending);
    return samples[count / 2];
}

static int is_wanted(const char *row, int argc, char **argv) {
    for (int i = 3; i < argc; i++) if (!strcmp(argv[i], row)) return 1;
    return argc == 3;
}

static void report(const char *row, double us, int is_right) {
    printf("{\"row\": \"%s\", \"us\": %.3f, \"right\": %s}\n", row, us, is_right ? "true" : "false");
    fflush(stdout);
}
