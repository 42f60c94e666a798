// Times a frame of small launches, enqueued and replayed, and an audio block through Cruller's direct call. Checks the
// results, and prints one JSON line for each row that the runtime can do.
// usage: replay cpu|gpu|NAME_PART SECONDS [ROW...]
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define _GNU_SOURCE
#include "../runtime/opencl/include/CL/cl_cruller.h"
#include "../tests/cases/command_buffer.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LAUNCHES = 200, ITEMS = 256, CHANGED = LAUNCHES / 2, VOICES = 64, SAMPLES = 128, BLOCKS = 64 };

// Each voice is an oscillator whose wave is two parabolas. The output is a ring of blocks.
static const char *SOURCE =
    "kernel void add(global uint *x, uint by) { x[get_global_id(0)] += by; }\n"
    "kernel void play(global float *ring, global const uint *pitches, global const float *gains, uint first_block) {\n"
    "    uint block = first_block + get_global_id(1), sample = get_global_id(0);\n"
    "    float sum = 0;\n"
    "    for (int voice = 0; voice < VOICES; voice++) {\n"
    "        float phase = as_int(pitches[voice] * (block * SAMPLES + sample)) * 0x1p-31f;\n"
    "        sum += gains[voice] * phase * (1 - fabs(phase));\n"
    "    }\n"
    "    ring[block % BLOCKS * SAMPLES + sample] = sum;\n"
    "}\n";

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_int status;

#define CHECK(call) do { cl_int e = (call); if (e) { fprintf(stderr, "%s: error %d\n", #call, e); exit(1); } } while (0)
#define MADE(call) ({ __auto_type made = (call); CHECK(status); made; })
#define ARG(kernel, index, value) ({ __auto_type v = (value); CHECK(clSetKernelArg(kernel, index, sizeof v, &v)); })
#define FIND(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))
#define NONE 0, NULL, NULL

static double now_us(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static cl_mem buffer(void *from, size_t bytes) { return MADE(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, from, &status)); }

static int has_extension(const char *name, cl_version least) {
    static cl_name_version offered[256];
    size_t bytes;
    if (clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof offered, offered, &bytes)) return 0;
    for (size_t i = 0; i < bytes / sizeof *offered; i++)
        if (!strcmp(offered[i].name, name)) return offered[i].version >= least;
    return 0;
}

/* ---- The frame. Launch number i adds i, unless it has been changed. ---- */

static const size_t items = ITEMS;
static cl_kernel add;
static cl_mem words;
static cl_command_buffer_khr recorded;
static cl_mutable_command_khr changed;
static cl_uint added, changed_by;

static int make_frame(void) {
    static cl_uint zeros[ITEMS];
    add = MADE(clCreateKernel(program, "add", &status));
    words = buffer(zeros, sizeof zeros), added = 0, changed_by = CHANGED;
    ARG(add, 0, words);
    return 1;
}

// The functions that this calls have had the same parameters in every revision.
static int record_with(const cl_properties *properties) {
    if (!has_extension("cl_khr_command_buffer", 0)) return 0;
    make_frame();
    recorded = MADE(clCreateCommandBufferKHR(1, &queue, properties, &status));
    for (cl_uint i = 0; i < LAUNCHES; i++) {
        cl_mutable_command_khr *handle = properties && i == CHANGED ? &changed : NULL;
        ARG(add, 1, i);
        CHECK(clCommandNDRangeKernelKHR(recorded, NULL, NULL, add, 1, NULL, &items, NULL, NONE, handle));
    }
    CHECK(clFinalizeCommandBufferKHR(recorded));
    return 1;
}

static int record(void) { return record_with(NULL); }

// Before revision 0.9.2, an update took a linked list.
static int record_mutable(void) {
    cl_bitfield fields;
    if (!has_extension("cl_khr_command_buffer_mutable_dispatch", CL_MAKE_VERSION(0, 9, 2))) return 0;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_MUTABLE_DISPATCH_CAPABILITIES_KHR, sizeof fields, &fields, NULL));
    return (fields & CL_MUTABLE_DISPATCH_ARGUMENTS_KHR) &&
           record_with((cl_properties[]){CL_COMMAND_BUFFER_FLAGS_KHR, CL_COMMAND_BUFFER_MUTABLE_KHR, 0});
}

static void finish_frame(void) {
    CHECK(clFinish(queue));
    added += LAUNCHES * (LAUNCHES - 1) / 2 - CHANGED + changed_by;
}

static void enqueued(void) {
    for (cl_uint i = 0; i < LAUNCHES; i++) {
        ARG(add, 1, i);
        CHECK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, NONE));
    }
    finish_frame();
}

static void replayed(void) {
    CHECK(clEnqueueCommandBufferKHR(0, NULL, recorded, NONE));
    finish_frame();
}

static void replayed_with_change(void) {
    changed_by++;
    CHECK(update_arg(recorded, changed, 1, sizeof changed_by, &changed_by));
    replayed();
}

static int frames_add_up(void) {
    cl_uint got[ITEMS];
    CHECK(clEnqueueReadBuffer(queue, words, CL_TRUE, 0, sizeof got, got, NONE));
    for (int i = 0; i < ITEMS; i++) if (got[i] != added) return 0;
    return 1;
}

/* ---- Audio. A round of either row fills the ring once, in one call or in one for each block. ---- */

static clSetPreparedLaunchArgCRULLER_fn set_arg;
static clRunPreparedLaunchCRULLER_fn run;
static cl_prepared_launch_cruller play;
static cl_ulong parts;
static cl_mem ring;
static cl_uint pitches[VOICES], next_block, blocks_per_call;
static float gains[VOICES];

static void fill_ring(void) {
    for (int call = BLOCKS / blocks_per_call; call > 0; call--, next_block += blocks_per_call) {
        CHECK(set_arg(play, 3, sizeof next_block, &next_block));
        CHECK(run(play, 0, parts));
    }
}

static int prepare(cl_uint blocks) {
    static float silence[BLOCKS * SAMPLES];
    cl_device_type type;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
    if (type != CL_DEVICE_TYPE_CPU || !has_extension(CL_CRULLER_ENGINE_EXTENSION_NAME, CL_MAKE_VERSION(1, 1, 0))) return 0;
    set_arg = FIND(clSetPreparedLaunchArgCRULLER), run = FIND(clRunPreparedLaunchCRULLER);
    for (int voice = 0; voice < VOICES; voice++) pitches[voice] = 4921316u * (voice + 1), gains[voice] = 1.0f / (voice + 1);
    ring = buffer(silence, sizeof silence), next_block = 0, blocks_per_call = blocks;
    cl_kernel kernel = MADE(clCreateKernel(program, "play", &status));
    ARG(kernel, 0, ring), ARG(kernel, 1, buffer(pitches, sizeof pitches)), ARG(kernel, 2, buffer(gains, sizeof gains));
    ARG(kernel, 3, next_block);
    play = MADE(FIND(clCreatePreparedLaunchCRULLER)(kernel, 2, NULL, (size_t[]){SAMPLES, blocks}, NULL, &status));
    CHECK(FIND(clGetPreparedLaunchInfoCRULLER)(play, CL_PREPARED_LAUNCH_PARTS_CRULLER, sizeof parts, &parts, NULL));
    // The two rows can only be compared at the same tier, however short the warm-up is.
    for (cl_uint pending = 1; pending; fill_ring())
        CHECK(clGetContextInfo(context, CL_CONTEXT_PENDING_PROMOTIONS_CRULLER, sizeof pending, &pending, NULL));
    return 1;
}

static int prepare_all_blocks(void) { return prepare(BLOCKS); }
static int prepare_one_block(void) { return prepare(1); }

static int ring_sounds_right(void) {
    static float got[BLOCKS * SAMPLES];
    CHECK(clEnqueueReadBuffer(queue, ring, CL_TRUE, 0, sizeof got, got, NONE));
    for (cl_uint i = 0; i < BLOCKS * SAMPLES; i++) {
        double error = -got[i];
        for (int voice = 0; voice < VOICES; voice++) {
            double phase = (cl_int)(pitches[voice] * ((next_block - BLOCKS) * SAMPLES + i)) * 0x1p-31;
            error += gains[voice] * phase * (phase < 0 ? 1 + phase : 1 - phase);
        }
        if (!(error * error < 1e-8)) return 0;
    }
    return 1;
}

/* ---- Timing ---- */

static const struct {
    const char *name;
    int (*set_up)(void); // Returns whether the runtime can do the row.
    void (*round)(void);
    int (*check)(void);
    int frames_or_blocks; // In one round.
} ROWS[] = {
    {"enqueued", make_frame, enqueued, frames_add_up, 1},
    {"replayed", record, replayed, frames_add_up, 1},
    {"replayed_with_change", record_mutable, replayed_with_change, frames_add_up, 1},
    {"audio_kernels", prepare_all_blocks, fill_ring, ring_sounds_right, BLOCKS},
    {"audio_direct", prepare_one_block, fill_ring, ring_sounds_right, BLOCKS},
};

static void open_device(const char *want) {
    cl_device_id devices[16];
    cl_uint count;
    char name[256], options[64];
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
    program = MADE(clCreateProgramWithSource(context, 1, &SOURCE, NULL, &status));
    snprintf(options, sizeof options, "-DVOICES=%d -DSAMPLES=%d -DBLOCKS=%d", VOICES, SAMPLES, BLOCKS);
    CHECK(clBuildProgram(program, 1, &device, options, NULL, NULL));
    find_command_buffer_functions(device);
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

int main(int argc, char **argv) {
    if (argc < 3) return fputs("usage: replay cpu|gpu|NAME_PART SECONDS [ROW...]\n", stderr), 2;
    open_device(argv[1]);
    for (size_t row = 0; row < sizeof ROWS / sizeof *ROWS; row++) {
        int wanted = argc == 3;
        for (int i = 3; i < argc; i++) wanted |= !strcmp(argv[i], ROWS[row].name);
        if (!wanted || !ROWS[row].set_up()) continue;
        double us = median_us(ROWS[row].round, atof(argv[2])) / ROWS[row].frames_or_blocks;
        printf("{\"row\": \"%s\", \"us\": %.3f, \"right\": %s}\n", ROWS[row].name, us, ROWS[row].check() ? "true" : "false");
        fflush(stdout);
    }
    return 0;
}
