/* A host for gdb and perf: run_kernel FILE OPTIONS GLOBAL LOCAL LAUNCHES
 *
 * It launches the file's kernel `k` on a buffer of `int`s that count from 0, and on the number 7, and prints the first few. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static char text[1 << 16];
static int values[1 << 16];

int main(int count, char **words)
{
    FILE *file = count == 6 ? fopen(words[1], "rb") : NULL;
    if (!file)
        return 2;
    size_t size = fread(text, 1, sizeof text, file), global = atoi(words[3]), local = atoi(words[4]);
    for (size_t i = 0; i < global; i++)
        values[i] = i;

    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &(const char *){text}, &size, NULL);
    if (clBuildProgram(program, 0, NULL, words[2], NULL, NULL) != CL_SUCCESS) {
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL);
        return puts(text), 1;
    }
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clSetKernelArg(kernel, 1, sizeof(int), &(int){7});
    for (int launch = 0; launch < atoi(words[5]); launch++)
        if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL) || clFinish(queue))
            return 1;
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    printf("values: %d %d %d %d\n", values[0], values[1], values[2], values[3]);
}
