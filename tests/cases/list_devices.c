/* Prints a line for each platform: its name, and the first word of each device's. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
    cl_platform_id platforms[8];
    cl_device_id devices[8];
    cl_uint platform_count = 0;
    char name[256];
    clGetPlatformIDs(8, platforms, &platform_count);
    for (cl_uint i = 0; i < platform_count; i++) {
        cl_uint device_count = 0;
        clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL);
        printf("%s:", name);
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 8, devices, &device_count);
        for (cl_uint j = 0; j < device_count; j++) {
            clGetDeviceInfo(devices[j], CL_DEVICE_NAME, sizeof name, name, NULL);
            printf(" %s", strtok(name, " "));
        }
        printf("\n");
    }
}
