/* Semaphores and external memory through the C API. The devices are the stand-in for NVIDIA's driver, which takes any
 * file for exported memory, and then the CPU. */
#include "api.h"
#include <CL/cl_ext.h>

/* Debian 12's headers have an older name and number for these. */
enum { MEMORY_DEVICES = 0x2051, SEMAPHORE_DEVICES = 0x2053 };
#define BINARY CL_SEMAPHORE_TYPE_KHR, CL_SEMAPHORE_TYPE_BINARY_KHR
#define MEMORY(descriptor) CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR, (cl_properties)(descriptor)
#define LIST(...) (cl_properties[]){__VA_ARGS__, 0}

static int exported(const void *bytes, size_t size)
{
    int descriptor = memfd_create("exported", 0);
    REQUIRE(write(descriptor, bytes, size) == (ssize_t)size, "cannot make a file");
    return descriptor;
}

static int is_open(int descriptor) { return fcntl(descriptor, F_GETFD) != -1; }

static void open_device_number(const char *number)
{
    setenv("CL_DEVICE_INDEX", number, 1);
    reopen_with(NULL);
}

static int has_extension(const char *name)
{
    char names[8192];
    CHECK(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, sizeof names, names, NULL));
    return strstr(names, name) != NULL;
}

static void only_the_gpu_imports(void)
{
    for (int is_gpu = 0; is_gpu < 2; is_gpu++) {
        open_device_number(is_gpu ? "0" : "1");
        size_t size;
        CHECK(clGetDeviceInfo(device, CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR, 0, NULL, &size));
        EXPECT(is_gpu, size > 0);
        EXPECT(is_gpu, has_extension("cl_khr_external_memory_opaque_fd"));
        EXPECT(is_gpu, has_extension("cl_khr_external_semaphore_opaque_fd"));
        EXPECT(1, has_extension("cl_khr_semaphore"));
        int descriptor = exported("four", 4);
        clCreateBufferWithProperties(context, LIST(MEMORY(descriptor)), 0, 4, NULL, &made);
        EXPECT(is_gpu ? CL_SUCCESS : CL_INVALID_DEVICE, made);
        EXPECT(!is_gpu, is_open(descriptor));
    }
}

static void a_buffer_and_a_semaphore_are_shared(void)
{
    open_device_number("0");
    cl_uint words[4] = {1, 2, 3, 4}, counts[3] = {0}, nine = 9;
    int memory = exported(words, sizeof words), signals = exported(counts, sizeof counts);
    cl_properties properties[] = {MEMORY(dup(memory)), MEMORY_DEVICES, (cl_properties)device, 0, 0}, given_back[6];
    cl_mem buffer = clCreateBufferWithProperties(context, properties, 0, sizeof words, NULL, &made);
    CHECK(made);
    CHECK(clGetMemObjectInfo(buffer, CL_MEM_PROPERTIES, sizeof given_back, given_back, NULL));
    EXPECT(0, memcmp(given_back, properties, sizeof properties));
    cl_semaphore_khr semaphore =
        clCreateSemaphoreWithPropertiesKHR(context, LIST(BINARY, CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR, dup(signals)), &made);
    CHECK(made);

    cl_event signalled;
    CHECK(clEnqueueAcquireExternalMemObjectsKHR(queue, 1, &buffer, 0, NULL, NULL));
    expect_buffer(buffer, words, 4);
    CHECK(clEnqueueFillBuffer(queue, buffer, &nine, 4, 4, 8, 0, NULL, NULL));
    CHECK(clEnqueueReleaseExternalMemObjectsKHR(queue, 1, &buffer, 0, NULL, NULL));
    CHECK(clEnqueueSignalSemaphoresKHR(queue, 1, &semaphore, NULL, 0, NULL, &signalled));
    CHECK(clReleaseSemaphoreKHR(semaphore));
    CHECK(clWaitForEvents(1, &signalled));
    REQUIRE(pread(memory, words, sizeof words, 0) > 0 && pread(signals, counts, sizeof counts, 0) > 0, "cannot read");
    expect_words(words, (cl_uint[]){1, 9, 9, 4}, 4);
    expect_words(counts, (cl_uint[]){1, 1, 0}, 3);
}

static void an_image_is_made_of_an_imported_buffer(void)
{
    open_device_number("0");
    cl_uint texels[] = {1, 2, 0, 3, 4, 0}, read[4];
    cl_image_desc description = {CL_MEM_OBJECT_IMAGE2D, .image_width = 2, .image_height = 2, .image_row_pitch = 12};
    cl_properties import[] = {MEMORY(exported(texels, sizeof texels)), 0};
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    REFUSED(CL_IMAGE_FORMAT_NOT_SUPPORTED, clCreateImageWithProperties(context, import, 0, &format, &description, NULL, &made));
    description.buffer = clCreateBufferWithProperties(context, import, 0, sizeof texels, NULL, &made);
    CHECK(made);
    cl_mem image = new_image(0, description, NULL);
    CHECK(made);
    CHECK(clEnqueueAcquireExternalMemObjectsKHR(queue, 1, &description.buffer, 0, NULL, NULL));
    CHECK(clEnqueueReadImage(queue, image, CL_TRUE, (size_t[3]){0}, (size_t[]){2, 2, 1}, 0, 0, read, 0, NULL, NULL));
    expect_words(read, (cl_uint[]){1, 2, 3, 4}, 4);
}

static void wrong_imports_are_refused_and_keep_the_descriptor(void)
{
    open_device_number("1");
    cl_properties cpu = (cl_properties)device;
    open_device_number("0");
    int file = exported("four", 4), ends[2];
    REQUIRE(pipe(ends) == 0, "no pipe");
#define IMPORT(flags, size, pointer, ...) clCreateBufferWithProperties(context, LIST(__VA_ARGS__), flags, size, pointer, &made)
    REFUSED(CL_INVALID_VALUE, IMPORT(0, 4, NULL, MEMORY(-1)));
    REFUSED(CL_INVALID_VALUE, IMPORT(0, 4, NULL, MEMORY(ends[0])));
    expect_reason("exported on this GPU");
    REFUSED(CL_INVALID_PROPERTY, IMPORT(0, 4, NULL, MEMORY(file), MEMORY(file)));
    REFUSED(CL_INVALID_PROPERTY, IMPORT(0, 4, NULL, CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, file));
    REFUSED(CL_INVALID_PROPERTY, IMPORT(0, 4, NULL, MEMORY_DEVICES, (cl_properties)device, 0));
    REFUSED(CL_INVALID_DEVICE, IMPORT(0, 4, NULL, MEMORY(file), MEMORY_DEVICES, cpu, 0));
    REFUSED(CL_INVALID_VALUE, IMPORT(CL_MEM_ALLOC_HOST_PTR, 4, NULL, MEMORY(file)));
    REFUSED(CL_INVALID_HOST_PTR, IMPORT(0, 4, ends, MEMORY(file)));
    REFUSED(CL_INVALID_BUFFER_SIZE, IMPORT(0, 0, NULL, MEMORY(file)));
    EXPECT(1, is_open(file) && is_open(ends[0]));

    cl_mem plain = new_buffer("four", 4);
    EXPECT(CL_INVALID_MEM_OBJECT, clEnqueueAcquireExternalMemObjectsKHR(queue, 1, &plain, 0, NULL, NULL));
    EXPECT(CL_INVALID_VALUE, clEnqueueReleaseExternalMemObjectsKHR(queue, 0, &plain, 0, NULL, NULL));
}

static void a_semaphore_orders_two_queues(void)
{
    open_device_number("1");
    cl_semaphore_khr semaphore =
        clCreateSemaphoreWithPropertiesKHR(context, LIST(BINARY, SEMAPHORE_DEVICES, (cl_properties)device, 0), &made);
    CHECK(made);
    cl_command_queue consumer = clCreateCommandQueue(context, device, 0, &made);
    cl_uint word = 0, seven = 7;
    cl_mem buffer = new_buffer(&word, 4);
    cl_event read;
    CHECK(clEnqueueWaitSemaphoresKHR(consumer, 1, &semaphore, NULL, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(consumer, buffer, CL_FALSE, 0, 4, &word, 0, NULL, &read));
    step("releasing a queue that waits");
    CHECK(clReleaseCommandQueue(consumer));
    CHECK(clEnqueueFillBuffer(queue, buffer, &seven, 4, 0, 4, 0, NULL, NULL));
    CHECK(clEnqueueSignalSemaphoresKHR(queue, 1, &semaphore, NULL, 0, NULL, NULL));
    CHECK(clWaitForEvents(1, &read));
    EXPECT(7, word);

    step("refusals");
    REFUSED(CL_INVALID_VALUE, clCreateSemaphoreWithPropertiesKHR(context, NULL, &made));
    REFUSED(CL_INVALID_PROPERTY, clCreateSemaphoreWithPropertiesKHR(context, LIST(CL_SEMAPHORE_TYPE_KHR, 9), &made));
    EXPECT(CL_INVALID_SEMAPHORE_KHR, clEnqueueWaitSemaphoresKHR(queue, 1, (void *)&buffer, NULL, 0, NULL, NULL));
    open_device_number("0");
    EXPECT(CL_INVALID_COMMAND_QUEUE, clEnqueueSignalSemaphoresKHR(queue, 1, &semaphore, NULL, 0, NULL, NULL));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(only_the_gpu_imports),
        CASE(a_buffer_and_a_semaphore_are_shared),
        CASE(an_image_is_made_of_an_imported_buffer),
        CASE(wrong_imports_are_refused_and_keep_the_descriptor),
        CASE(a_semaphore_orders_two_queues),
    };
    return run_cases(cases, COUNT(cases), argc, argv);
}
