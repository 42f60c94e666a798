// A 60 Hz frame loop with about 4 ms of kernel work, which asks a second thread for a new kernel every 10th frame
// and draws with the newest that is ready. Prints one JSON object: each frame's time, and each kernel's wait.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { EFFECTS = 60, EVERY = 10, WIDTH = 512, MAX_ROWS = 16384, EFFECT_ROWS = 32, MAX_FRAMES = 6000 };
static const double FRAME_MS = 1000.0 / 60, WORK_MS = 4;

static const char SCENE[] =
    "kernel void draw(global float4 *pixels, float time) {\n"
    "    float x = get_global_id(0) / 64.0f, y = get_global_id(1) / 64.0f, sum = 0.0f;\n"
    "    for (int wave = 1; wave <= 16; wave++) sum += sin(x * wave + time) * cos(y * wave - time) / wave;\n"
    "    pixels[get_global_id(1) * 512 + get_global_id(0)] = (float4)(sum, x, y, 1.0f);\n"
    "}\n";

// Its numbers differ for each effect, so that no cache has seen it.
static const char EFFECT[] =
    "kernel void draw(global float4 *pixels, float time) {\n"
    "    size_t i = get_global_id(1) * 512 + get_global_id(0);\n"
    "    float3 colour = pixels[i].xyz;\n"
    "    for (int pass = 0; pass < %d; pass++) {\n"
    "        float luma = dot(colour, (float3)(0.2126f, 0.7152f, 0.0722f));\n"
    "        colour = luma > 0.%df ? colour * exp(-luma * luma) : mix(colour, colour.yzx, smoothstep(0.0f, 1.0f, sin(time)));\n"
    "    }\n"
    "    pixels[i] = (float4)(pow(clamp(colour, 0.0f, 1.0f), (float3)(1.0f / 2.2f)), 1.0f);\n"
    "}\n";

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_mem pixels;
static cl_kernel effects[EFFECTS];
static atomic_int ready;
static sem_t asked;

#define CHECK(call) do { cl_int e = (call); if (e) { fprintf(stderr, "%s: error %d\n", #call, e); exit(1); } } while (0)

static double now_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

static void CL_CALLBACK on_built(cl_program program, void *built) {
    (void)program;
    sem_post(built);
}

static cl_kernel build(const char *source) {
    static sem_t built;
    cl_int status;
    sem_init(&built, 0, 0);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    CHECK(status);
    CHECK(clBuildProgram(program, 1, &device, "", on_built, &built));
    sem_wait(&built);
    cl_kernel kernel = clCreateKernel(program, "draw", &status);
    CHECK(status);
    CHECK(clReleaseProgram(program));
    CHECK(clSetKernelArg(kernel, 0, sizeof pixels, &pixels));
    return kernel;
}

static void *build_effects(void *unused) {
    for (int effect = 0; effect < EFFECTS; effect++) {
        char source[sizeof EFFECT + 16];
        sem_wait(&asked);
        snprintf(source, sizeof source, EFFECT, 2 + effect % 3, 100 + effect);
        effects[effect] = build(source);
        ready = effect + 1;
    }
    return unused;
}

static void draw(cl_kernel kernel, size_t rows, cl_float time) {
    const size_t size[] = {WIDTH, rows};
    CHECK(clSetKernelArg(kernel, 1, sizeof time, &time));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, size, NULL, 0, NULL, NULL));
}

// The loading screen: warms the scene up, and finds how many of its rows this runtime draws in WORK_MS.
static size_t calibrate(cl_kernel scene) {
    size_t rows = EFFECT_ROWS;
    for (int round = 0; round < 3; round++) {
        double fastest = 1e9;
        for (double start = now_ms(), before = start; before - start < 500; before = now_ms()) {
            draw(scene, rows, before - start);
            CHECK(clFinish(queue));
            if (now_ms() - before < fastest) fastest = now_ms() - before;
        }
        if (round < 2) rows = rows * WORK_MS / fastest / 2 + 1, rows = rows < MAX_ROWS / 2 ? 2 * rows : MAX_ROWS;
    }
    return rows;
}

static void print_list(const char *name, const double *values, int count) {
    printf("\"%s\": [", name);
    for (int i = 0; i < count; i++) printf("%s%.3f", i ? ", " : "", values[i]);
    printf("]");
}

int main(void) {
    static double frames[MAX_FRAMES], waits[EFFECTS];
    cl_platform_id platform;
    cl_int status;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    CHECK(status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    CHECK(status);
    pixels = clCreateBuffer(context, 0, sizeof(cl_float4) * WIDTH * MAX_ROWS, NULL, &status);
    CHECK(status);
    cl_kernel scene = build(SCENE);
    size_t rows = calibrate(scene);

    pthread_t builder;
    sem_init(&asked, 0, 0);
    CHECK(pthread_create(&builder, NULL, build_effects, NULL));
    int frame = 0, used = 0;
    for (; (frame < EFFECTS * EVERY || used < EFFECTS) && frame < MAX_FRAMES; frame++) {
        double start = now_ms();
        if (frame % EVERY == 0 && frame < EFFECTS * EVERY) waits[frame / EVERY] = start, sem_post(&asked);
        int is_new = used < ready;
        if (is_new && used > 0) CHECK(clReleaseKernel(effects[used - 1]));
        used += is_new;
        draw(scene, rows, frame / 60.0f);
        if (used > 0) draw(effects[used - 1], EFFECT_ROWS, frame / 60.0f);
        CHECK(clFinish(queue));
        frames[frame] = now_ms() - start;
        // A kernel's wait ends with the first frame that shows it.
        if (is_new) waits[used - 1] = now_ms() - waits[used - 1];
        if (frames[frame] < FRAME_MS) nanosleep(&(struct timespec){.tv_nsec = (FRAME_MS - frames[frame]) * 1e6}, NULL);
    }
    CHECK(used != EFFECTS || pthread_join(builder, NULL));
    printf("{");
    print_list("frames", frames, frame);
    printf(", ");
    print_list("waits", waits, EFFECTS);
    printf("}\n");
    return 0;
}
