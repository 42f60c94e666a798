/* Simulates a galaxy in Cruller, draws each frame with Vulkan from the same memory, and writes the last as a PNG.
 *
 * If Cruller has the renderer's GPU, the stars stay there, and semaphores order the two sides. Otherwise the CPU simulates
 * them in pages that Vulkan imports, and the host waits for each side in turn. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
#include <string.h>

#include "renderer.h"

enum { STARS = 100000, BYTES = STARS * STAR_BYTES, FRAMES = 90, MOST_DEVICES = 16, MOST_SOURCE_BYTES = 1 << 16 };
/* No Vulkan driver asks for more of memory that it imports. */
enum { PAGES_ALIGNMENT = 1 << 16 };

#define VULKAN_FUNCTION(name) ((PFN_##name)vulkan_function(#name))

/* Each of these is one thing, as OpenCL has it and as Vulkan does. */
struct stars { cl_mem cl; VkBuffer vk; };
struct semaphore { cl_semaphore_khr cl; VkSemaphore vk; };

static struct renderer renderer;
static cl_context context;
static cl_command_queue queue;
static cl_kernel scatter, advance;

static void CL_CALLBACK stop_with_reason(const char *reason, const void *details, size_t size, void *user)
{
    (void)details, (void)size, (void)user;
    FAIL("%s", reason);
}

static PFN_vkVoidFunction vulkan_function(const char *name)
{
    PFN_vkVoidFunction function = vkGetDeviceProcAddr(renderer.device, name);
    if (!function)
        FAIL("%s has no %s", renderer.name, name);
    return function;
}

/* The renderer's own GPU, if it imports descriptors. */
static cl_device_id same_gpu(void)
{
    cl_device_id devices[MOST_DEVICES];
    cl_uint count = 0;
    clGetDeviceIDs(NULL, CL_DEVICE_TYPE_GPU, MOST_DEVICES, devices, &count);
    for (cl_uint i = 0; i < count && i < MOST_DEVICES; i++) {
        cl_uchar uuid[CL_UUID_SIZE_KHR];
        size_t handle_types;
        clGetDeviceInfo(devices[i], CL_DEVICE_UUID_KHR, sizeof uuid, uuid, NULL);
        clGetDeviceInfo(devices[i], CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR, 0, NULL, &handle_types);
        if (handle_types > 0 && memcmp(uuid, renderer.uuid, sizeof uuid) == 0)
            return devices[i];
    }
    return NULL;
}

static void build_kernels(const char *path)
{
    static char source[MOST_SOURCE_BYTES];
    FILE *file = fopen(path, "r");
    if (!file || fread(source, 1, sizeof source - 1, file) == 0 || !feof(file))
        FAIL("cannot read all of %s", path);
    fclose(file);
    cl_program program = clCreateProgramWithSource(context, 1, &(const char *){source}, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    scatter = clCreateKernel(program, "scatter", NULL);
    advance = clCreateKernel(program, "advance", NULL);
}

static VkBuffer unbound_buffer(VkExternalMemoryHandleTypeFlags handle_type, VkMemoryRequirements *needs)
{
    VkExternalMemoryBufferCreateInfo external = {VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL, handle_type};
    VkBufferCreateInfo description = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, &external, .size = BYTES,
                                      .usage = VK_BUFFER_USAGE_VERTEX_BUFFER_BIT};
    VkBuffer buffer;
    VK(vkCreateBuffer(renderer.device, &description, NULL, &buffer));
    vkGetBufferMemoryRequirements(renderer.device, buffer, needs);
    return buffer;
}

/* Vulkan allocates them, and OpenCL imports that memory's descriptor. */
static struct stars stars_in_the_gpu(void)
{
    VkExternalMemoryHandleTypeFlagBits handle_type = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;
    VkMemoryRequirements needs;
    VkBuffer buffer = unbound_buffer(handle_type, &needs);
    VkExportMemoryAllocateInfo export = {VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, NULL, handle_type};
    VkDeviceMemory memory = allocate(&renderer, needs.size, needs.memoryTypeBits, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, &export);
    VK(vkBindBufferMemory(renderer.device, buffer, memory, 0));

    VkMemoryGetFdInfoKHR request = {VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR, NULL, memory, handle_type};
    int descriptor;
    VK(VULKAN_FUNCTION(vkGetMemoryFdKHR)(renderer.device, &request, &descriptor));
    cl_mem_properties import[] = {CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR, descriptor, 0};
    return (struct stars){clCreateBufferWithProperties(context, import, 0, needs.size, NULL, NULL), buffer};
}

/* The host allocates them, and both sides work in those pages. */
static struct stars stars_in_the_host(void)
{
    VkExternalMemoryHandleTypeFlagBits handle_type = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
    size_t size = (BYTES + PAGES_ALIGNMENT - 1) / PAGES_ALIGNMENT * PAGES_ALIGNMENT;
    void *pages = aligned_alloc(PAGES_ALIGNMENT, size);
    if (!pages)
        FAIL("there is no memory for the stars");
    VkMemoryHostPointerPropertiesEXT offers = {.sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    VK(VULKAN_FUNCTION(vkGetMemoryHostPointerPropertiesEXT)(renderer.device, handle_type, pages, &offers));

    VkMemoryRequirements needs;
    VkBuffer buffer = unbound_buffer(handle_type, &needs);
    VkImportMemoryHostPointerInfoEXT import = {VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, NULL, handle_type, pages};
    uint32_t types = needs.memoryTypeBits & offers.memoryTypeBits;
    VkDeviceMemory memory = allocate(&renderer, size, types, VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, &import);
    VK(vkBindBufferMemory(renderer.device, buffer, memory, 0));
    return (struct stars){clCreateBuffer(context, CL_MEM_USE_HOST_PTR, BYTES, pages, NULL), buffer};
}

static struct semaphore shared_semaphore(void)
{
    VkExternalSemaphoreHandleTypeFlagBits handle_type = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT;
    VkExportSemaphoreCreateInfo export = {VK_STRUCTURE_TYPE_EXPORT_SEMAPHORE_CREATE_INFO, NULL, handle_type};
    VkSemaphoreCreateInfo description = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &export, 0};
    VkSemaphore semaphore;
    VK(vkCreateSemaphore(renderer.device, &description, NULL, &semaphore));

    VkSemaphoreGetFdInfoKHR request = {VK_STRUCTURE_TYPE_SEMAPHORE_GET_FD_INFO_KHR, NULL, semaphore, handle_type};
    int descriptor;
    VK(VULKAN_FUNCTION(vkGetSemaphoreFdKHR)(renderer.device, &request, &descriptor));
    cl_semaphore_properties_khr import[] = {CL_SEMAPHORE_TYPE_KHR, CL_SEMAPHORE_TYPE_BINARY_KHR,
                                            CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR, descriptor, 0};
    return (struct semaphore){clCreateSemaphoreWithPropertiesKHR(context, import, NULL), semaphore};
}

static void simulate(cl_mem stars, int frame)
{
    size_t count = STARS;
    if (frame == 0) {
        clSetKernelArg(scatter, 0, sizeof stars, &stars);
        clSetKernelArg(advance, 0, sizeof stars, &stars);
        clSetKernelArg(advance, 1, sizeof(float), &(float){1.0f / 60});
        clEnqueueNDRangeKernel(queue, scatter, 1, NULL, &count, NULL, 0, NULL, NULL);
    }
    clEnqueueNDRangeKernel(queue, advance, 1, NULL, &count, NULL, 0, NULL, NULL);
}

/* The host only hands out work here. It never waits for the GPU. */
static void run_in_the_gpu(void)
{
    struct stars stars = stars_in_the_gpu();
    struct semaphore simulated = shared_semaphore(), drawn = shared_semaphore();
    VkCommandBuffer commands = record_frame(&renderer, stars.vk, STARS, 1);
    VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .waitSemaphoreCount = 1, .pWaitSemaphores = &simulated.vk,
                               .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
                               .commandBufferCount = 1, .pCommandBuffers = &commands,
                               .signalSemaphoreCount = 1, .pSignalSemaphores = &drawn.vk};
    for (int frame = 0; frame < FRAMES; frame++) {
        if (frame > 0)
            clEnqueueWaitSemaphoresKHR(queue, 1, &drawn.cl, NULL, 0, NULL, NULL);
        clEnqueueAcquireExternalMemObjectsKHR(queue, 1, &stars.cl, 0, NULL, NULL);
        simulate(stars.cl, frame);
        clEnqueueReleaseExternalMemObjectsKHR(queue, 1, &stars.cl, 0, NULL, NULL);
        clEnqueueSignalSemaphoresKHR(queue, 1, &simulated.cl, NULL, 0, NULL, NULL);
        VK(vkQueueSubmit(renderer.queue, 1, &submission, VK_NULL_HANDLE));
    }
}

static void run_in_the_host(void)
{
    struct stars stars = stars_in_the_host();
    VkCommandBuffer commands = record_frame(&renderer, stars.vk, STARS, 0);
    VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    for (int frame = 0; frame < FRAMES; frame++) {
        VK(vkQueueWaitIdle(renderer.queue));
        simulate(stars.cl, frame);
        clFinish(queue);
        VK(vkQueueSubmit(renderer.queue, 1, &submission, VK_NULL_HANDLE));
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        FAIL("usage: particles galaxy.cl OUTPUT.png");
    renderer = open_renderer();
    cl_device_id gpu = same_gpu(), device = gpu;
    if (!gpu && clGetDeviceIDs(NULL, CL_DEVICE_TYPE_CPU, 1, &device, NULL) != CL_SUCCESS)
        FAIL("OCL_DEVICES offers neither the renderer's GPU nor the CPU");
    context = clCreateContext(NULL, 1, &device, stop_with_reason, NULL, NULL);
    queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    build_kernels(argv[1]);

    char name[256] = "";
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    const char *way = gpu ? "in the GPU's memory, ordered by semaphores" : "in the host's memory";
    printf("%s draws what %s simulates, %s\n", renderer.name, name, way);
    if (gpu)
        run_in_the_gpu();
    else
        run_in_the_host();
    clFinish(queue);
    write_picture(&renderer, argv[2]);
    printf("wrote %s\n", argv[2]);
    return 0;
}
