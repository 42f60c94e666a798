/* Kernels on the host's own threads: its job system helps with a queued launch, and an audio thread runs a prepared
 * launch itself. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_cruller.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { TABLE = 1 << 20, SAMPLES = 128, BLOCKS = 100, THREADS = 4 };

static const char *SOURCE =
    "kernel void make_wave(global float *wave) { wave[get_global_id(0)] = sinpi(get_global_id(0) / 64.0f); }\n"
    "kernel void play(global float *block, global const float *wave, uint start) {\n"
    "    block[get_global_id(0)] = 0.5f * wave[start + get_global_id(0)];\n"
    "}\n";

static _Alignas(128) float block[SAMPLES];

static void CL_CALLBACK stop_with_reason(const char *reason, const void *details, size_t size, void *user)
{
    (void)details, (void)size, (void)user;
    fprintf(stderr, "%s\n", reason);
    exit(1);
}

/* This stands for an engine's job system, which would put the job in the queue of a thread that it has already. */
struct job {
    cl_job_function_cruller function;
    void *data;
};

static void *run_job(void *job)
{
    ((struct job *)job)->function(((struct job *)job)->data);
    free(job);
    return NULL;
}

static void CL_CALLBACK spawn(cl_job_function_cruller function, void *data, void *count)
{
    pthread_t thread;
    struct job *job = malloc(sizeof *job);
    if (job)
        *job = (struct job){function, data};
    ++*(atomic_int *)count;
    if (job && pthread_create(&thread, NULL, run_job, job) == 0) {
        pthread_detach(thread);
    } else {
        /* Each job must be called exactly once. */
        free(job);
        function(data);
    }
}

/* Nothing here allocates, waits for a lock or makes a system call. */
static void *audio_thread(void *play)
{
    cl_ulong parts;
    clGetPreparedLaunchInfoCRULLER(play, CL_PREPARED_LAUNCH_PARTS_CRULLER, sizeof parts, &parts, NULL);
    for (cl_uint start = 0; start < BLOCKS * SAMPLES; start += SAMPLES) {
        clSetPreparedLaunchArgCRULLER(play, 2, sizeof start, &start);
        clRunPreparedLaunchCRULLER(play, 0, parts);
        /* The samples are in `block` now, for the sound card. */
    }
    return NULL;
}

int main(void)
{
    static atomic_int jobs;
    cl_platform_id platform;
    cl_device_id cpu;
    cl_context context;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &cpu, NULL) ||
        !(context = clCreateContext(NULL, 1, &cpu, stop_with_reason, NULL, NULL)))
        return fputs("there is no CPU device\n", stderr), 1;
    clSetContextExecutorCRULLER(context, THREADS, spawn, &jobs);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    clBuildProgram(program, 0, NULL, "", NULL, NULL);

    cl_command_queue queue = clCreateCommandQueueWithProperties(context, cpu, NULL, NULL);
    cl_mem wave = clCreateBuffer(context, CL_MEM_READ_WRITE, TABLE * sizeof(float), NULL, NULL);
    cl_kernel make_wave = clCreateKernel(program, "make_wave", NULL);
    clSetKernelArg(make_wave, 0, sizeof wave, &wave);
    clEnqueueNDRangeKernel(queue, make_wave, 1, NULL, &(size_t){TABLE}, NULL, 0, NULL, NULL);
    /* No queue orders a prepared launch, so what it reads must be finished first. */
    clFinish(queue);
    printf("the wave took %d jobs\n", jobs);

    cl_mem out = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof block, block, NULL);
    cl_kernel kernel = clCreateKernel(program, "play", NULL);
    clSetKernelArg(kernel, 0, sizeof out, &out);
    clSetKernelArg(kernel, 1, sizeof wave, &wave);
    clSetKernelArg(kernel, 2, sizeof(cl_uint), &(cl_uint){0});
    cl_prepared_launch_cruller play = clCreatePreparedLaunchCRULLER(kernel, 1, NULL, &(size_t){SAMPLES}, NULL, NULL);
    pthread_t audio;
    if (pthread_create(&audio, NULL, audio_thread, play) != 0)
        return fputs("cannot start the audio thread\n", stderr), 1;
    pthread_join(audio, NULL);
    printf("the last block peaks at %.2f\n", block[SAMPLES / 4]);
    clReleasePreparedLaunchCRULLER(play);
    return 0;
}
