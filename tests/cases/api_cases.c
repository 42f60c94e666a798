/* The C API's own behaviour: errors, lifetimes, builds, memory and the extension. See harness.h for usage. */
#include "api.h"
#include <CL/cl_ext.h>

#include <CL/cl_cruller.h>
#include <pthread.h>
#include <stdint.h>

static const size_t one = 1;

static void null_and_wrong_handles(void)
{
    open_device();
    cl_mem buffer = new_buffer(NULL, 64);
    cl_kernel kernel = new_kernel(build(RAMP_SOURCE, "-DBASE=0"), "ramp");
    cl_event gate = new_user_event();
    void *wrong[] = {NULL, device};
    for (size_t i = 0; i < COUNT(wrong); i++) {
        EXPECT(CL_INVALID_CONTEXT, clRetainContext(wrong[i]));
        EXPECT(CL_INVALID_COMMAND_QUEUE, clFinish(wrong[i]));
        EXPECT(CL_INVALID_MEM_OBJECT, clReleaseMemObject(wrong[i]));
        EXPECT(CL_INVALID_PROGRAM, clBuildProgram(wrong[i], 0, NULL, NULL, NULL, NULL));
        EXPECT(CL_INVALID_KERNEL, clEnqueueTask(queue, wrong[i], 0, NULL, NULL));
        EXPECT(CL_INVALID_SAMPLER, clRetainSampler(wrong[i]));
        EXPECT(CL_INVALID_EVENT, clWaitForEvents(2, (cl_event[]){gate, wrong[i]}));
        EXPECT(CL_INVALID_EVENT_WAIT_LIST, clEnqueueMarkerWithWaitList(queue, 1, (cl_event *)&wrong[i], NULL));
    }
    EXPECT(CL_INVALID_MEM_OBJECT, clSetKernelArg(kernel, 0, sizeof queue, &queue));
    EXPECT(CL_INVALID_MEM_OBJECT, clGetImageInfo(buffer, CL_IMAGE_WIDTH, 0, NULL, NULL));

    step("a release too many, of an object that another keeps alive");
    cl_mem part = clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 8}, &made);
    CHECK(clReleaseMemObject(buffer));
    EXPECT(CL_INVALID_MEM_OBJECT, clReleaseMemObject(buffer));
    expect_buffer(part, (cl_uint[]){0, 0}, 2);

    step("an argument that has been released");
    SET_ARG(kernel, 0, part);
    CHECK(clReleaseMemObject(part));
    EXPECT(CL_INVALID_KERNEL_ARGS, clEnqueueTask(queue, kernel, 0, NULL, NULL));
}

static void sizes_that_overflow(void)
{
    const size_t huge = SIZE_MAX, half = SIZE_MAX / 2 + 1, zero[3] = {0};
    char host[64];
    open_device();
    cl_mem buffer = new_buffer(NULL, sizeof host);
    REFUSED(CL_INVALID_BUFFER_SIZE, clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, huge, host, &made));
    REFUSED(CL_INVALID_VALUE, clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){128, huge - 100}, &made));
    EXPECT(CL_INVALID_VALUE, clEnqueueReadBuffer(queue, buffer, CL_TRUE, huge, 2, host, 0, NULL, NULL));
    EXPECT(CL_INVALID_VALUE, clEnqueueFillBuffer(queue, buffer, host, 1, 2, huge, 0, NULL, NULL));
    EXPECT(CL_INVALID_VALUE, clEnqueueReadBufferRect(queue, buffer, CL_TRUE, zero, zero, (size_t[]){1, 3, 1}, half, 0, 0, 0, host, 0, NULL, NULL));
    EXPECT(CL_INVALID_VALUE, clEnqueueReadBufferRect(queue, buffer, CL_TRUE, (size_t[]){0, half, 0}, zero, (size_t[]){2, 1, 1}, 0, 0, 0, 0, host, 0, NULL, NULL));
    REFUSED(CL_INVALID_IMAGE_SIZE, new_image(0, (cl_image_desc){CL_MEM_OBJECT_IMAGE2D, .image_width = half, .image_height = 2}, NULL));
    REFUSED(CL_MEM_OBJECT_ALLOCATION_FAILURE, new_image(CL_MEM_USE_HOST_PTR, (cl_image_desc){CL_MEM_OBJECT_IMAGE2D, 1, 2, .image_row_pitch = half}, host));

    cl_kernel kernel = new_kernel(build("kernel void k(local int *a, local int *b) {}", NULL), "k");
    CHECK(clSetKernelArg(kernel, 0, half, NULL));
    CHECK(clSetKernelArg(kernel, 1, half, NULL));
    EXPECT(CL_OUT_OF_RESOURCES, clEnqueueTask(queue, kernel, 0, NULL, NULL));
    CHECK(clSetKernelArg(kernel, 0, 4, NULL));
    CHECK(clSetKernelArg(kernel, 1, 4, NULL));
    EXPECT(CL_INVALID_GLOBAL_OFFSET, clEnqueueNDRangeKernel(queue, kernel, 1, &huge, &half, NULL, 0, NULL, NULL));
    EXPECT(CL_INVALID_GLOBAL_WORK_SIZE, clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){half, 2}, NULL, 0, NULL, NULL));
    EXPECT(CL_INVALID_WORK_GROUP_SIZE, clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, zero, 0, NULL, NULL));
}

static void reasons_reach_the_callback(void)
{
    reopen_with(NULL);
    cl_kernel kernel = new_kernel(build("kernel void scale(float by) {}", NULL), "scale");
    EXPECT(CL_INVALID_ARG_SIZE, clSetKernelArg(kernel, 0, sizeof(double), &(double){2}));
    REQUIRE(strstr(last_reason, "clSetKernelArg: argument 0 of scale is `float by`"), "it said: %s", last_reason);
    EXPECT(CL_KERNEL_ARG_INFO_NOT_AVAILABLE, clGetKernelArgInfo(kernel, 0, CL_KERNEL_ARG_NAME, 0, NULL, NULL));
    REQUIRE(strstr(last_reason, "-cl-kernel-arg-info"), "it said: %s", last_reason);
    REFUSED(CL_INVALID_OPERATION, clCreatePipe(context, 0, 4, 4, NULL, &made));
    REQUIRE(strstr(last_reason, "clCreatePipe: no device supports pipes"), "it said: %s", last_reason);
    EXPECT(CL_BUILD_PROGRAM_FAILURE, clBuildProgram(new_program("kernel void k() { oops; }"), 0, NULL, "", NULL, NULL));
    REQUIRE(strstr(last_reason, "'oops'"), "it said: %s", last_reason);
}

static char deaths[8];

static void CL_CALLBACK note_death(void *object, void *letter)
{
    (void)object;
    strcat(deaths, letter);
}

static void objects_outlive_their_handles(void)
{
    open_device();
    cl_uint host = 0;
    cl_mem buffer = new_buffer_with(CL_MEM_USE_HOST_PTR, &host, sizeof host);
    cl_program program = build(RAMP_SOURCE, "-DBASE=7");
    cl_kernel kernel = new_kernel(program, "ramp");
    cl_event gate = new_user_event(), done;
    CHECK(clSetMemObjectDestructorCallback(buffer, (void(CL_CALLBACK *)(cl_mem, void *))note_death, "b"));
    CHECK(clSetMemObjectDestructorCallback(buffer, (void(CL_CALLBACK *)(cl_mem, void *))note_death, "a"));
    CHECK(clSetContextDestructorCallback(context, (void(CL_CALLBACK *)(cl_context, void *))note_death, "c"));
    SET_ARG(kernel, 0, buffer);
    CHECK(clEnqueueTask(queue, kernel, 1, &gate, &done));
    CHECK(clReleaseContext(context) | clReleaseCommandQueue(queue) | clReleaseProgram(program));
    CHECK(clReleaseKernel(kernel) | clReleaseMemObject(buffer));
    REQUIRE(!deaths[0], "'%s' died before the launch", deaths);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE) | clWaitForEvents(1, &done));
    REQUIRE(host == 7 && !strcmp(deaths, "ab"), "the kernel wrote %u, and '%s' died", host, deaths);
    CHECK(clReleaseEvent(gate) | clReleaseEvent(done));
    REQUIRE(!strcmp(deaths, "abc"), "'%s' died", deaths);
}

/* A decoder may still be filling the mapping while the unmap waits for its signal. */
static void an_unmap_keeps_its_buffer(void)
{
    open_device();
    cl_mem buffer = new_buffer(NULL, sizeof(cl_uint));
    cl_event filled = new_user_event();
    CHECK(clSetMemObjectDestructorCallback(buffer, (void(CL_CALLBACK *)(cl_mem, void *))note_death, "b"));
    cl_uint *mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, sizeof *mapped, 0, NULL, NULL, &made);
    CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, 1, &filled, NULL));
    CHECK(clReleaseMemObject(buffer));
    REQUIRE(!deaths[0], "the buffer died before the unmap");
    *mapped = 1;
    CHECK(clSetUserEventStatus(filled, CL_COMPLETE));
    CHECK(clFinish(queue));
    REQUIRE(!strcmp(deaths, "b"), "the buffer outlived the unmap");
}

static atomic_uint seen_at_death;

static void CL_CALLBACK note_word(cl_context dying, void *word)
{
    (void)dying;
    seen_at_death = 1 + *(cl_uint *)word;
}

/* The kernel waits for the host's word, so that it is under way while every handle is released. */
static void a_context_outlives_its_commands(void)
{
    static volatile cl_uint words[2];
    open_device();
    cl_program program = build("kernel void k(global volatile uint *w) { while (!w[0]); w[1] = 7; }", NULL);
    cl_kernel kernel = new_kernel(program, "k");
    cl_mem buffer = new_buffer_with(CL_MEM_USE_HOST_PTR, (void *)words, sizeof words);
    CHECK(clSetContextDestructorCallback(context, note_word, (void *)&words[1]));
    SET_ARG(kernel, 0, buffer);
    launch(kernel, 1, 0);
    CHECK(clReleaseKernel(kernel) | clReleaseProgram(program) | clReleaseMemObject(buffer));
    CHECK(clReleaseCommandQueue(queue) | clReleaseContext(context));
    words[0] = 1;
    while (!seen_at_death)
        sleep_ms(1);
    REQUIRE(seen_at_death == 1 + 7, "the context died before its kernel ended");
}

static void the_last_release_of_a_queue_waits_for_its_reads(void)
{
    cl_uint word = 0;
    open_device();
    cl_program program = build("kernel void k(global volatile uint *w) { while (++*w < 20000000); }", NULL);
    cl_kernel kernel = new_kernel(program, "k");
    cl_mem buffer = new_buffer_with(CL_MEM_COPY_HOST_PTR, &word, sizeof word);
    SET_ARG(kernel, 0, buffer);
    launch(kernel, 1, 0);
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof word, &word, 0, NULL, NULL));
    CHECK(clReleaseCommandQueue(queue));
    REQUIRE(word == 20000000, "the read was still under way");

    step("a read that waits for the host");
    cl_event gate = new_user_event(), read;
    queue = clCreateCommandQueue(context, device, 0, NULL);
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof word, &word, 1, &gate, &read));
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clWaitForEvents(1, &read));
}

static void transfers_of_no_bytes_only_order(void)
{
    cl_uint word = 5;
    open_device();
    cl_mem buffer = new_buffer(NULL, sizeof word);
    cl_event gate = new_user_event(), read;
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, 0, &word, 0, NULL, NULL));
    CHECK(clEnqueueFillBuffer(queue, buffer, &word, sizeof word, sizeof word, 0, 0, NULL, NULL));
    CHECK(clEnqueueCopyBuffer(queue, buffer, buffer, 0, 0, 0, 0, NULL, NULL));
    expect_buffer(buffer, (cl_uint[]){0}, 1);
    EXPECT(CL_INVALID_VALUE, clEnqueueReadBuffer(queue, buffer, CL_TRUE, sizeof word + 1, 0, &word, 0, NULL, NULL));
    EXPECT(CL_INVALID_VALUE, clEnqueueReadBufferRect(queue, buffer, CL_TRUE, (size_t[3]){0}, (size_t[3]){0}, (size_t[]){0, 1, 1}, 0, 0, 0, 0, &word, 0, NULL, NULL));
    REFUSED(CL_INVALID_VALUE, clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 0, 0, NULL, NULL, &made));
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 0, &word, 1, &gate, &read));
    CHECK(clSetUserEventStatus(gate, -1));
    EXPECT(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, clWaitForEvents(1, &read));
}

static pthread_mutex_t host_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int calls;

static void CL_CALLBACK take_host_lock(cl_event event, cl_int status, void *user)
{
    (void)event, (void)status, (void)user;
    pthread_mutex_lock(&host_lock);
    calls++;
    pthread_mutex_unlock(&host_lock);
}

static void callback_takes_a_lock_that_the_waiter_holds(void)
{
    open_device();
    cl_event gate = new_user_event(), done;
    CHECK(clEnqueueMarkerWithWaitList(queue, 1, &gate, &done));
    CHECK(clSetEventCallback(done, CL_COMPLETE, take_host_lock, NULL));
    pthread_mutex_lock(&host_lock);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE) | clFinish(queue));
    pthread_mutex_unlock(&host_lock);
    while (!calls)
        sleep_ms(1);
}

static void CL_CALLBACK enqueue_the_next(cl_event ended, cl_int status, void *links)
{
    cl_event next;
    (void)status;
    CHECK(clGetEventInfo(ended, CL_EVENT_COMMAND_QUEUE, sizeof queue, &queue, NULL));
    CHECK(clReleaseEvent(ended));
    if (++calls < (intptr_t)links) {
        CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &next));
        CHECK(clSetEventCallback(next, CL_COMPLETE, enqueue_the_next, links));
    }
}

static void a_chain_of_callbacks_does_not_recurse(void)
{
    enum { LINKS = 200000 };
    cl_event first;
    open_device();
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &first));
    CHECK(clSetEventCallback(first, CL_COMPLETE, enqueue_the_next, (void *)LINKS));
    while (calls < LINKS)
        sleep_ms(1);
}

static void CL_CALLBACK count_build(cl_program program, void *user)
{
    (void)program, (void)user;
    calls++;
}

static cl_uint tier_of(cl_kernel kernel)
{
    cl_uint tier;
    CHECK(clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_TIER_CRULLER, sizeof tier, &tier, NULL));
    return tier;
}

static cl_uint pending(cl_context_info what)
{
    cl_uint count;
    CHECK(clGetContextInfo(context, what, sizeof count, &count, NULL));
    return count;
}

static void engine_extension(void)
{
    cl_context_properties properties[] = {CL_CONTEXT_SETTINGS_CRULLER, (intptr_t) "OCL_TIER = auto\nOCL_HOT_THRESHOLD = 0", 0};
    cl_platform_id platform;
    reopen_with(properties);
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    clHoldPromotionsCRULLER_fn hold = clGetExtensionFunctionAddressForPlatform(platform, "clHoldPromotionsCRULLER");
    CHECK(hold(context, CL_TRUE));

    step("background build");
    cl_program program = new_program(RAMP_SOURCE);
    CHECK(clBuildProgram(program, 0, NULL, "-DBASE=1", count_build, NULL));
    while (!calls)
        sleep_ms(1);
    cl_kernel kernel = new_kernel(program, "ramp");
    REQUIRE(tier_of(kernel) == 1 && !pending(CL_CONTEXT_PENDING_BUILDS_CRULLER), "the build has not made tier 1");

    step("held promotion");
    cl_mem out = new_buffer(NULL, 4096 * sizeof(cl_uint));
    SET_ARG(kernel, 0, out);
    while (!pending(CL_CONTEXT_PENDING_PROMOTIONS_CRULLER))
        launch(kernel, 4096, 0), CHECK(clFinish(queue));
    sleep_ms(100);
    REQUIRE(tier_of(kernel) == 1, "the kernel was promoted while promotions were held");
    CHECK(hold(context, CL_FALSE));
    EXPECT(CL_INVALID_OPERATION, hold(context, CL_FALSE));
    while (pending(CL_CONTEXT_PENDING_PROMOTIONS_CRULLER))
        sleep_ms(1);
    REQUIRE(tier_of(kernel) == 2, "the kernel was not promoted");

    step("bad settings");
    properties[1] = (intptr_t) "OCL_THREADS = many";
    REFUSED(CL_INVALID_PROPERTY, clCreateContext(properties, 1, &device, keep_reason, NULL, &made));
    REQUIRE(strstr(last_reason, "OCL_THREADS is \"many\""), "it said: %s", last_reason);
}

static cl_program through_binary(cl_program program)
{
    size_t size;
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *bytes = malloc(size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL));
    REFUSED(CL_INVALID_BINARY, clCreateProgramWithBinary(context, 1, &device, &(size_t){size - 1}, (const unsigned char **)&bytes, NULL, &made));
    program = clCreateProgramWithBinary(context, 1, &device, &size, (const unsigned char **)&bytes, NULL, &made);
    CHECK(made);
    return program;
}

/* A size of 0 now, and a binary at the next call, would overrun the host's memory. */
static void a_binary_waits_for_its_build(void)
{
    open_device();
    cl_program program = new_program(RAMP_SOURCE);
    CHECK(clBuildProgram(program, 0, NULL, "-DBASE=4", count_build, NULL));
    size_t size;
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    REQUIRE(size > 0, "the binary is empty");
    expect_ramp(through_binary(program), 4);
}

static void compile_and_link_through_binaries(void)
{
    open_device();
    cl_program header = new_program("uint base(void);\n#define BASE base()\n");
    cl_program parts[] = {new_program("#include \"lib/base.h\"\n" RAMP_SOURCE), new_program("uint base(void) { return 12; }")};
    for (size_t i = 0; i < COUNT(parts); i++) {
        CHECK(clCompileProgram(parts[i], 0, NULL, NULL, 1, &header, (const char *[]){"lib/base.h"}, NULL, NULL));
        parts[i] = through_binary(parts[i]);
    }
    char log[1024];
    cl_program failed = clLinkProgram(context, 0, NULL, NULL, 1, parts, NULL, NULL, &made);
    EXPECT(CL_LINK_PROGRAM_FAILURE, made);
    CHECK(clGetProgramBuildInfo(failed, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
    REQUIRE(strstr(log, "base"), "the log does not name the missing function: %s", log);

    parts[1] = through_binary(clLinkProgram(context, 0, NULL, "-create-library", 1, &parts[1], NULL, NULL, &made));
    cl_program whole = through_binary(clLinkProgram(context, 0, NULL, NULL, 2, parts, NULL, NULL, &made));
    CHECK(clReleaseKernel(new_kernel(whole, "ramp"))); /* Many hosts leave out the build of a binary. */
    if (try_build(whole, NULL))
        expect_ramp(whole, 12);
}

static void sources_as_people_save_them(void)
{
    static const char first[] = "\xef\xbb\xbf// caf\xe9\r\n#include \"base.h\"\r\n", second[] = "\xef\xbb\xbf" RAMP_SOURCE;
    open_device();
    make_dir("en-t\xc3\xaates \xe9");
    write_text("en-t\xc3\xaates \xe9/base.h", "\xef\xbb\xbf/* \xa9 */\r\n#define BASE \\\r\n 5");
    cl_program program = clCreateProgramWithSource(context, 2, (const char *[]){first, second}, (size_t[]){sizeof first, 0}, &made);
    if (try_build(program, "-I \"en-t\xc3\xaates \xe9\""))
        expect_ramp(program, 5);
}

static void images_share_their_memory(void)
{
    const size_t zero[3] = {0};
    cl_uint texels[12] = {0};
    size_t row_pitch;
    open_device();
    cl_mem buffer = new_buffer_with(CL_MEM_USE_HOST_PTR, texels, sizeof texels);
    cl_mem image = new_image(0, (cl_image_desc){CL_MEM_OBJECT_IMAGE2D, 3, 3, .image_row_pitch = 16, .buffer = buffer}, NULL);
    CHECK(made);
    CHECK(clEnqueueFillImage(queue, image, (float[]){1, 0.5f, -1, 2}, (size_t[]){1, 1, 0}, (size_t[]){2, 2, 1}, 0, NULL, NULL));
    const cl_uint c = 0xff0080ff;
    expect_buffer(buffer, (cl_uint[]){0, 0, 0, 0, 0, c, c, 0, 0, c, c, 0}, 12);
    void *mapped = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ, (size_t[]){1, 2, 0}, (size_t[]){1, 1, 1}, &row_pitch, NULL, 0, NULL, NULL, &made);
    REQUIRE(mapped == &texels[9] && row_pitch == 16, "the mapping is not in the host's memory");
    CHECK(clEnqueueUnmapMemObject(queue, image, mapped, 0, NULL, NULL));
    EXPECT(CL_INVALID_VALUE, clEnqueueUnmapMemObject(queue, image, mapped, 0, NULL, NULL));
    EXPECT(CL_MEM_COPY_OVERLAP, clEnqueueCopyImageToBuffer(queue, image, buffer, zero, (size_t[]){2, 1, 1}, 4, 0, NULL, NULL));

    step("rows to layers");
    cl_mem array = new_image(0, (cl_image_desc){CL_MEM_OBJECT_IMAGE1D_ARRAY, 2, .image_array_size = 3}, NULL);
    CHECK(clEnqueueCopyImage(queue, image, array, zero, zero, (size_t[]){2, 3, 1}, 0, NULL, NULL));
    cl_uint layers[6];
    CHECK(clEnqueueReadImage(queue, array, CL_TRUE, zero, (size_t[]){2, 3, 1}, 0, 0, layers, 0, NULL, NULL));
    expect_words(layers, (cl_uint[]){0, 0, 0, c, 0, c}, 6);
}

/* The test runner offers two devices. */
static void one_context_two_devices(void)
{
    cl_device_id devices[2];
    context = clCreateContextFromType(NULL, CL_DEVICE_TYPE_ALL, NULL, NULL, &made);
    CHECK(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL));
    cl_program program = new_program("kernel void fold(global uint *x, uint by) { *x = *x * 3 + by; }");
    cl_command_queue queues[] = {clCreateCommandQueue(context, devices[0], 0, NULL), clCreateCommandQueue(context, devices[1], 0, NULL)};
    CHECK(clBuildProgram(program, 1, devices, NULL, NULL, NULL));
    cl_kernel kernel = new_kernel(program, "fold");
    cl_mem total = new_buffer(NULL, sizeof(cl_uint));
    cl_uint want = 0;
    SET_ARG(kernel, 0, total);
    SET_ARG(kernel, 1, want);
    EXPECT(CL_INVALID_PROGRAM_EXECUTABLE, clEnqueueTask(queues[1], kernel, 0, NULL, NULL));
    EXPECT(CL_INVALID_OPERATION, clBuildProgram(program, 1, devices + 1, NULL, NULL, NULL));
    CHECK(clReleaseKernel(kernel) | clBuildProgram(program, 1, devices + 1, NULL, NULL, NULL));

    kernel = new_kernel(program, "fold");
    SET_ARG(kernel, 0, total);
    cl_event last = NULL;
    for (cl_uint by = 1; by <= 10; want = want * 3 + by++) {
        SET_ARG(kernel, 1, by);
        CHECK(clEnqueueTask(queue = queues[by % 2], kernel, last != NULL, last ? &last : NULL, &last));
    }
    expect_buffer(total, &want, 1);
}

#define OP(code, ...) (COUNT(((cl_uint[]){0, __VA_ARGS__})) << 16 | (code)), __VA_ARGS__

/* The kernel `k` stores the square of specialisation constant 7. */
static void a_spirv_module_is_specialised(void)
{
    const cl_uint module[] = {
        0x07230203, 0x10400, 0, 10, 0,
        OP(17, 4), OP(17, 6), OP(14, 2, 2), /* Capabilities, and the memory model */
        OP(15, 6, 1, 'k'), OP(71, 6, 1, 7), /* The entry point, and the SpecId */
        OP(19, 2), OP(21, 3, 32, 0), OP(32, 4, 5, 3), OP(33, 5, 2, 4), /* void, uint, a pointer, a function */
        OP(50, 3, 6, 5), OP(52, 3, 7, 132, 6, 6), /* The constant, and its square */
        OP(54, 2, 1, 0, 5), OP(55, 4, 8), OP(248, 9), OP(62, 8, 7), 1 << 16 | 253, 1 << 16 | 56,
    };
    reopen_with(NULL);
    REFUSED(CL_INVALID_VALUE, clCreateProgramWithIL(context, NULL, sizeof module, &made));
    REFUSED(CL_INVALID_VALUE, clCreateProgramWithIL(context, module, sizeof module - 12, &made));
    expect_reason("claims 3 words");
    cl_program program = clCreateProgramWithIL(context, module, sizeof module, &made);
    cl_uint value = 9, back[COUNT(module)];
    CHECK(made | clGetProgramInfo(program, CL_PROGRAM_IL, sizeof back, back, NULL));
    expect_words(back, module, COUNT(module));
    EXPECT(CL_INVALID_SPEC_ID, clSetProgramSpecializationConstant(program, 6, sizeof value, &value));
    EXPECT(CL_INVALID_VALUE, clSetProgramSpecializationConstant(program, 7, 2, &value));
    EXPECT(CL_INVALID_PROGRAM, clSetProgramSpecializationConstant(new_program(""), 7, sizeof value, &value));
    cl_mem out = new_buffer(NULL, sizeof value);
    for (int is_set = 0; is_set < 2; is_set++) {
        CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
        /* It counts from the next build. */
        CHECK(clSetProgramSpecializationConstant(program, 7, sizeof value, &value));
        cl_kernel kernel = new_kernel(program, "k");
        SET_ARG(kernel, 0, out);
        launch(kernel, 1, 1);
        expect_buffer(out, &(cl_uint){is_set ? 81 : 25}, 1);
        CHECK(clReleaseKernel(kernel));
    }
}

static void what_opencl_3_1_adds(void)
{
    typedef cl_int suggestion(cl_command_queue, cl_kernel, cl_uint, const size_t *, const size_t *, size_t *);
    open_device();
    cl_uchar uuid[16] = {0}, none[16] = {0};
    CHECK(clGetDeviceInfo(device, CL_DEVICE_UUID_KHR, sizeof uuid, uuid, NULL));
    REQUIRE(memcmp(uuid, none, sizeof uuid), "the UUID is zero");

    const char *source = "kernel void k(global uint *out, local int *unused) {"
                         "    vstore3((uint3)(get_local_size(0), get_local_size(1), __OPENCL_C_VERSION__), 0, out);"
                         "}";
    cl_kernel kernel = new_kernel(build(source, "-cl-std=CL3.1 -Werror"), "k");
    cl_platform_id platform;
    DEVICE_INFO(CL_DEVICE_PLATFORM, platform);
    suggestion *suggest = clGetExtensionFunctionAddressForPlatform(platform, "clGetKernelSuggestedLocalWorkSizeKHR");
    size_t global[2] = {90, 56}, local[2];
    EXPECT(CL_INVALID_KERNEL_ARGS, suggest(queue, kernel, 2, NULL, global, local));
    cl_mem out = new_buffer(NULL, 3 * sizeof(cl_uint));
    SET_ARG(kernel, 0, out);
    CHECK(clSetKernelArg(kernel, 1, 0, NULL));
    EXPECT(CL_INVALID_GLOBAL_WORK_SIZE, suggest(queue, kernel, 2, NULL, NULL, local));
    EXPECT(CL_INVALID_VALUE, suggest(queue, kernel, 2, NULL, global, NULL));
    CHECK(suggest(queue, kernel, 2, NULL, global, local));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global, NULL, 0, NULL, NULL));
    expect_buffer(out, (cl_uint[]){local[0], local[1], 310}, 3);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(null_and_wrong_handles),
        CASE(sizes_that_overflow),
        CASE(reasons_reach_the_callback),
        CASE(objects_outlive_their_handles),
        CASE(an_unmap_keeps_its_buffer),
        CASE(a_context_outlives_its_commands),
        CASE(the_last_release_of_a_queue_waits_for_its_reads),
        CASE(transfers_of_no_bytes_only_order),
        CASE(callback_takes_a_lock_that_the_waiter_holds),
        CASE(a_chain_of_callbacks_does_not_recurse),
        CASE(engine_extension),
        CASE(a_binary_waits_for_its_build),
        CASE(compile_and_link_through_binaries),
        CASE(a_spirv_module_is_specialised),
        CASE(what_opencl_3_1_adds),
        CASE(sources_as_people_save_them),
        CASE(images_share_their_memory),
        CASE(one_context_two_devices),
    };
    return run_cases(cases, COUNT(cases), argc, argv);
}
