/* Command buffers and their updates. The platform must have two devices. See harness.h for usage. */
#include "api.h"
#include "command_buffer.h"

#include <stdint.h>

/* The first and the last parameters of a clCommand* that needs none of them. */
#define INTO(commands) commands, NULL, NULL
#define PLAIN 0, NULL, NULL, NULL

typedef cl_mutable_dispatch_config_khr config;
typedef cl_mutable_dispatch_arg_khr argument;

enum { WORDS = 4, BYTES = 4 * WORDS };
static const size_t words = WORDS;

static const char *KERNELS = SOURCE(
    kernel void append(global uint *x, uint digit) { x[get_global_id(0)] = x[get_global_id(0)] * 10 + digit; }
    kernel void two_locals(global uint *x, local uint *a, local uint *b) {
        a[0] = 1, b[0] = 2;
        barrier(CLK_LOCAL_MEM_FENCE);
        x[get_global_id(0)] = a[0] + b[0];
    }
    kernel void say(uint n) { printf("said %u\n", n); });

static cl_program program;
/* Each launch appends a decimal digit to every word, so the result shows what ran, and in which order. */
static cl_kernel append;
static cl_mem digits;

static void set_up(void)
{
    reopen_with(NULL);
    find_command_buffer_functions(device);
    program = build(KERNELS, "");
    append = new_kernel(program, "append");
    digits = new_buffer(NULL, BYTES);
    SET_ARG(append, 0, digits);
}

static cl_command_buffer_khr new_commands(cl_properties flags)
{
    cl_properties properties[] = {CL_COMMAND_BUFFER_FLAGS_KHR, flags, 0};
    cl_command_buffer_khr commands = clCreateCommandBufferKHR(1, &queue, properties, &made);
    CHECK(made);
    return commands;
}

static cl_mutable_command_khr record(cl_command_buffer_khr commands, cl_kernel kernel)
{
    cl_mutable_command_khr launch;
    CHECK(clCommandNDRangeKernelKHR(INTO(commands), kernel, 1, NULL, &words, NULL, 0, NULL, NULL, &launch));
    return launch;
}

static cl_mutable_command_khr record_digit(cl_command_buffer_khr commands, cl_uint digit)
{
    SET_ARG(append, 1, digit);
    return record(commands, append);
}

static cl_int replay(cl_command_buffer_khr commands)
{
    return clEnqueueCommandBufferKHR(0, NULL, commands, 0, NULL, NULL);
}

static cl_int update_digit(cl_command_buffer_khr commands, cl_mutable_command_khr launch, cl_uint digit)
{
    return update_arg(commands, launch, 1, sizeof digit, &digit);
}

static cl_int update_both(cl_command_buffer_khr commands, config first, config second)
{
    return clUpdateMutableCommandsKHR(commands, 2, (cl_uint[2]){0}, (const void *[]){&first, &second});
}

static void expect_digits(cl_uint want)
{
    expect_buffer(digits, (cl_uint[]){want, want, want, want}, WORDS);
}

static void expect_state(cl_command_buffer_khr commands, cl_uint want)
{
    cl_uint state;
    CHECK(clGetCommandBufferInfoKHR(commands, CL_COMMAND_BUFFER_STATE_KHR, sizeof state, &state, NULL));
    REQUIRE(state == want, "the state is %u, not %u", state, want);
}

static void every_command_runs_in_order(void)
{
    set_up();
    cl_image_desc square = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 2, .image_height = 2};
    cl_mem first = new_image(0, square, NULL), second = new_image(0, square, NULL);
    cl_mem middle = new_buffer(NULL, BYTES), out = new_buffer(NULL, 2 * BYTES);
    const size_t zero[3] = {0}, whole[3] = {2, 2, 1}, corner[3] = {1, 1, 0}, texel[3] = {1, 1, 1};
    cl_uint pattern = 7;
    cl_sync_point_khr filled;
    cl_command_buffer_khr commands = new_commands(0);
    CHECK(clCommandFillBufferKHR(INTO(commands), digits, &pattern, 4, 0, BYTES, 0, NULL, &filled, NULL));
    CHECK(clCommandBarrierWithWaitListKHR(INTO(commands), 1, &filled, NULL, NULL));
    record_digit(commands, 1), record_digit(commands, 2);
    CHECK(clCommandCopyBufferToImageKHR(INTO(commands), digits, first, 0, zero, whole, PLAIN));
    CHECK(clCommandFillImageKHR(INTO(commands), first, (float[]){1, 0, 0, 1}, corner, texel, PLAIN));
    CHECK(clCommandCopyImageKHR(INTO(commands), first, second, zero, zero, whole, PLAIN));
    CHECK(clCommandCopyImageToBufferKHR(INTO(commands), second, middle, zero, whole, 0, PLAIN));
    CHECK(clCommandCopyBufferRectKHR(INTO(commands), middle, out, zero, zero, (size_t[]){8, 2, 1}, 8, 0, 16, 0, PLAIN));
    CHECK(clCommandCopyBufferKHR(INTO(commands), middle, out, 12, 28, 4, PLAIN));
    CHECK(clFinalizeCommandBufferKHR(commands));
    expect_digits(0);

    step("what the commands were made from is gone");
    pattern = 0;
    CHECK(clReleaseMemObject(first) | clReleaseMemObject(second) | clReleaseMemObject(middle));
    CHECK(clReleaseKernel(append) | clReleaseProgram(program));
    CHECK(replay(commands));
    CHECK(replay(commands));
    CHECK(clReleaseCommandBufferKHR(commands));
    expect_buffer(out, (cl_uint[]){712, 712, 0, 0, 712, 0xFF0000FF, 0, 0xFF0000FF}, 8);
}

static void each_replay_keeps_what_it_was_enqueued_with(void)
{
    set_up();
    cl_command_buffer_khr commands = new_commands(CL_COMMAND_BUFFER_MUTABLE_KHR | CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR);
    cl_mutable_command_khr launch = record_digit(commands, 0);
    record_digit(commands, 9);
    CHECK(clFinalizeCommandBufferKHR(commands));
    cl_command_queue any_order = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, &made);
    cl_event events[4] = {new_user_event()};
    for (cl_uint digit = 1; digit <= 3; digit++) {
        CHECK(update_digit(commands, launch, digit));
        CHECK(clEnqueueCommandBufferKHR(1, &any_order, commands, 1, &events[digit - 1], &events[digit]));
    }
    CHECK(clReleaseCommandBufferKHR(commands));
    expect_digits(0);
    CHECK(clSetUserEventStatus(events[0], CL_COMPLETE));
    CHECK(clWaitForEvents(1, &events[3]));
    expect_digits(192939);
}

static void buffers_and_ranges_change(void)
{
    set_up();
    cl_command_buffer_khr commands = new_commands(CL_COMMAND_BUFFER_MUTABLE_KHR);
    cl_mutable_command_khr launch = record_digit(commands, 1);
    CHECK(clFinalizeCommandBufferKHR(commands));
    CHECK(update_both(commands, (config){launch, .global_work_size = &(size_t){2}},
                      (config){launch, .global_work_offset = &(size_t){1}, .local_work_size = &(size_t){2}}));
    CHECK(replay(commands));
    cl_mem other = new_buffer(NULL, BYTES);
    CHECK(update_arg(commands, launch, 0, sizeof other, &other));
    CHECK(replay(commands));
    CHECK(update_launch(commands, (config){launch, .global_work_size = &(size_t){0}}));
    CHECK(replay(commands));
    expect_buffer(digits, (cl_uint[]){0, 1, 1, 0}, WORDS);
    expect_buffer(other, (cl_uint[]){0, 1, 1, 0}, WORDS);
}

static void a_failed_update_changes_nothing(void)
{
    set_up();
    cl_command_buffer_khr commands = new_commands(CL_COMMAND_BUFFER_MUTABLE_KHR);
    cl_mutable_command_khr first = record_digit(commands, 1), second = record_digit(commands, 2);
    CHECK(clFinalizeCommandBufferKHR(commands));
    cl_uint digit = 5;
    config good = {first, .num_args = 1, .arg_list = &(argument){1, 4, &digit}, .global_work_size = &(size_t){2}};
    EXPECT(CL_INVALID_ARG_SIZE, update_both(commands, good, (config){second, 1, .arg_list = &(argument){1, 2, &digit}}));
    EXPECT(CL_INVALID_ARG_INDEX, update_both(commands, good, (config){second, 1, .arg_list = &(argument){2, 4, &digit}}));
    EXPECT(CL_INVALID_WORK_GROUP_SIZE, update_both(commands, good, (config){second, .local_work_size = &(size_t){3}}));
    expect_reason("clUpdateMutableCommandsKHR: the local size [3, 1, 1] does not divide");
    size_t global;
    CHECK(clGetMutableCommandInfoKHR(first, CL_MUTABLE_DISPATCH_GLOBAL_WORK_SIZE_KHR, sizeof global, &global, NULL));
    REQUIRE(global == WORDS, "the global size has become %zu", global);
    CHECK(replay(commands));

    step("nor does a later update bring any of it back");
    CHECK(update_both(commands, (config){first}, (config){second}));
    CHECK(replay(commands));
    expect_digits(1212);
}

static void only_the_end_of_an_update_must_fit(void)
{
    set_up();
    cl_ulong room;
    DEVICE_INFO(CL_DEVICE_LOCAL_MEM_SIZE, room);
    const size_t most = room / 4 * 3;
    cl_kernel kernel = new_kernel(program, "two_locals");
    SET_ARG(kernel, 0, digits);
    CHECK(clSetKernelArg(kernel, 1, 4, NULL) | clSetKernelArg(kernel, 2, most, NULL));
    cl_command_buffer_khr commands = new_commands(CL_COMMAND_BUFFER_MUTABLE_KHR);
    cl_mutable_command_khr launch = record(commands, kernel);
    CHECK(clFinalizeCommandBufferKHR(commands));
    EXPECT(CL_OUT_OF_RESOURCES, update_arg(commands, launch, 1, most, NULL));
    CHECK(update_launch(commands, (config){launch, .num_args = 2, .arg_list = (argument[]){{1, most}, {2, 4}}}));
    CHECK(replay(commands));
    expect_digits(3);
}

static void arguments_may_come_after_recording(void)
{
    set_up();
    cl_kernel bare = new_kernel(program, "append");
    EXPECT(CL_INVALID_KERNEL_ARGS, clCommandNDRangeKernelKHR(INTO(new_commands(0)), bare, 1, NULL, &words, NULL, PLAIN));
    cl_command_buffer_khr commands = new_commands(CL_COMMAND_BUFFER_MUTABLE_KHR);
    record_digit(commands, 1);
    cl_mutable_command_khr late = record(commands, bare);
    record_digit(commands, 3);
    expect_state(commands, CL_COMMAND_BUFFER_STATE_RECORDING_KHR);
    CHECK(clFinalizeCommandBufferKHR(commands));
    CHECK(update_digit(commands, late, 2));
    expect_state(commands, CL_COMMAND_BUFFER_STATE_FINALIZED_KHR);
    EXPECT(CL_INVALID_OPERATION, replay(commands));
    expect_reason("an argument is not set");
    for (int twice = 0; twice < 2; twice++)
        CHECK(update_arg(commands, late, 0, sizeof digits, &digits));
    expect_state(commands, CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR);
    CHECK(replay(commands));
    expect_digits(123);
}

static void each_replay_prints(void)
{
    REQUIRE(freopen("printed", "w", stdout), "cannot redirect stdout");
    set_up();
    cl_kernel say = new_kernel(program, "say");
    cl_command_buffer_khr commands = new_commands(CL_COMMAND_BUFFER_MUTABLE_KHR);
    cl_mutable_command_khr launch;
    CHECK(clCommandNDRangeKernelKHR(INTO(commands), say, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL, &launch));
    CHECK(clFinalizeCommandBufferKHR(commands));
    for (cl_uint n = 1; n <= 2; n++)
        CHECK(update_arg(commands, launch, 0, sizeof n, &n)), CHECK(replay(commands));
    CHECK(clFinish(queue));
    fflush(stdout);
    char *printed = read_file("printed", &(size_t){0});
    REQUIRE(!strcmp(printed, "said 1\nsaid 2\n"), "the replays printed \"%s\"", printed);
}

static void wrong_recordings_are_refused(void)
{
    set_up();
    REFUSED(CL_INVALID_VALUE, clCreateCommandBufferKHR(0, &queue, NULL, &made));
    REFUSED(CL_INVALID_VALUE, clCreateCommandBufferKHR(2, (cl_command_queue[]){queue, queue}, NULL, &made));
    REFUSED(CL_INVALID_COMMAND_QUEUE, clCreateCommandBufferKHR(1, (void *)&context, NULL, &made));
    REFUSED(CL_INVALID_VALUE, clCreateCommandBufferKHR(1, &queue, (cl_properties[]){1, 0, 0}, &made));
    EXPECT(CL_INVALID_COMMAND_BUFFER_KHR, clFinalizeCommandBufferKHR((void *)queue));

    cl_command_buffer_khr commands = new_commands(0);
    cl_mutable_command_khr launch = record_digit(commands, 1);
    cl_properties exec_info[] = {CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR, CL_MUTABLE_DISPATCH_EXEC_INFO_KHR, 0};
    EXPECT(CL_INVALID_COMMAND_BUFFER_KHR, clReleaseCommandBufferKHR((void *)launch));
    EXPECT(CL_INVALID_COMMAND_QUEUE, clCommandBarrierWithWaitListKHR(commands, queue, NULL, PLAIN));
    EXPECT(CL_INVALID_VALUE, clCommandBarrierWithWaitListKHR(commands, NULL, exec_info, PLAIN));
    EXPECT(CL_INVALID_VALUE, clCommandBarrierWithWaitListKHR(INTO(commands), 0, NULL, NULL, &launch));
    EXPECT(CL_INVALID_WORK_DIMENSION, clCommandNDRangeKernelKHR(INTO(commands), append, 4, NULL, &words, NULL, PLAIN));
    EXPECT(CL_MEM_COPY_OVERLAP, clCommandCopyBufferKHR(INTO(commands), digits, digits, 0, 4, 8, PLAIN));
    EXPECT(CL_INVALID_VALUE, clCommandFillBufferKHR(INTO(commands), digits, &words, 4, SIZE_MAX - 3, 8, PLAIN));
    EXPECT(CL_INVALID_VALUE, clCommandFillBufferKHR(INTO(commands), digits, &words, 3, 0, 12, PLAIN));
    expect_reason("clCommandFillBufferKHR: a pattern has");
    EXPECT(CL_INVALID_SYNC_POINT_WAIT_LIST_KHR, clCommandBarrierWithWaitListKHR(INTO(commands), 1, NULL, NULL, NULL));
    EXPECT(CL_INVALID_SYNC_POINT_WAIT_LIST_KHR, clCommandBarrierWithWaitListKHR(INTO(commands), 1, &(cl_uint){2}, NULL, NULL));
    EXPECT(CL_INVALID_OPERATION, replay(commands));

    CHECK(clFinalizeCommandBufferKHR(commands));
    EXPECT(CL_INVALID_OPERATION, clFinalizeCommandBufferKHR(commands));
    EXPECT(CL_INVALID_OPERATION, clCommandFillBufferKHR(INTO(commands), digits, &words, 4, 0, 4, PLAIN));
    EXPECT(CL_INVALID_OPERATION, update_digit(commands, launch, 2));
    expect_reason("CL_COMMAND_BUFFER_MUTABLE_KHR");
    CHECK(replay(commands));
    expect_digits(1);
}

static void wrong_updates_are_refused(void)
{
    set_up();
    cl_command_buffer_khr commands = new_commands(CL_COMMAND_BUFFER_MUTABLE_KHR);
    cl_mutable_command_khr stranger = record_digit(new_commands(CL_COMMAND_BUFFER_MUTABLE_KHR), 1), launch;
    cl_properties only_size[] = {CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR, CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR, 0};
    CHECK(clCommandNDRangeKernelKHR(commands, NULL, only_size, append, 1, NULL, &words, NULL, 0, NULL, NULL, &launch));
    EXPECT(CL_INVALID_OPERATION, update_launch(commands, (config){launch}));
    CHECK(clFinalizeCommandBufferKHR(commands));
    CHECK(clUpdateMutableCommandsKHR(commands, 0, NULL, NULL));
    EXPECT(CL_INVALID_VALUE, clUpdateMutableCommandsKHR(commands, 1, NULL, NULL));
    EXPECT(CL_INVALID_VALUE, clUpdateMutableCommandsKHR(commands, 1, &(cl_uint){0}, (const void *[]){NULL}));
    EXPECT(CL_INVALID_VALUE, clUpdateMutableCommandsKHR(commands, 1, &(cl_uint){9}, (const void *[]){&(config){launch}}));
    EXPECT(CL_INVALID_VALUE, update_launch(commands, (config){launch, .num_args = 1}));
    EXPECT(CL_INVALID_MUTABLE_COMMAND_KHR, update_launch(commands, (config){NULL}));
    EXPECT(CL_INVALID_MUTABLE_COMMAND_KHR, update_launch(commands, (config){stranger}));
    EXPECT(CL_INVALID_OPERATION, update_launch(commands, (config){launch, .work_dim = 2}));
    EXPECT(CL_INVALID_OPERATION, update_launch(commands, (config){launch, .global_work_offset = &words}));
    EXPECT(CL_INVALID_OPERATION, update_digit(commands, launch, 2));
    expect_reason("leave out its arguments");
    CHECK(replay(commands));
    expect_digits(1);
}

static void execution_info_is_checked_as_for_a_kernel(void)
{
    set_up();
    cl_command_buffer_khr commands = new_commands(CL_COMMAND_BUFFER_MUTABLE_KHR);
    cl_mutable_command_khr launch = record_digit(commands, 1);
    CHECK(clFinalizeCommandBufferKHR(commands));
    cl_mutable_dispatch_exec_info_khr no_pointers = {CL_KERNEL_EXEC_INFO_SVM_PTRS, 0, NULL}, unknown = {1, 0, NULL};
    EXPECT(clSetKernelExecInfo(append, CL_KERNEL_EXEC_INFO_SVM_PTRS, 0, NULL),
           update_launch(commands, (config){launch, .num_exec_infos = 1, .exec_info_list = &no_pointers}));
    EXPECT(CL_INVALID_VALUE, update_launch(commands, (config){launch, .num_exec_infos = 1, .exec_info_list = &unknown}));
    CHECK(replay(commands));
    expect_digits(1);
}

static void other_contexts_and_devices_are_refused(void)
{
    set_up();
    cl_platform_id platform;
    cl_device_id devices[2];
    DEVICE_INFO(CL_DEVICE_PLATFORM, platform);
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, NULL));
    cl_command_queue of_another_context = queue;
    context = clCreateContext(NULL, 2, devices, NULL, NULL, &made);
    queue = clCreateCommandQueue(context, devices[0], 0, &made);
    cl_command_queue of_another_device = clCreateCommandQueue(context, devices[1], 0, &made);
    cl_command_buffer_khr commands = new_commands(0);
    EXPECT(CL_INVALID_CONTEXT, clCommandFillBufferKHR(INTO(commands), digits, &words, 4, 0, 4, PLAIN));
    EXPECT(CL_INVALID_CONTEXT, clCommandNDRangeKernelKHR(INTO(commands), append, 1, NULL, &words, NULL, PLAIN));
    CHECK(clFinalizeCommandBufferKHR(commands));
    EXPECT(CL_INVALID_CONTEXT, clEnqueueCommandBufferKHR(1, &of_another_context, commands, 0, NULL, NULL));
    EXPECT(CL_INVALID_DEVICE, clEnqueueCommandBufferKHR(1, &of_another_device, commands, 0, NULL, NULL));
    CHECK(replay(commands));
    CHECK(clFinish(queue));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(every_command_runs_in_order),
        CASE(each_replay_keeps_what_it_was_enqueued_with),
        CASE(buffers_and_ranges_change),
        CASE(a_failed_update_changes_nothing),
        CASE(only_the_end_of_an_update_must_fit),
        CASE(arguments_may_come_after_recording),
        CASE(each_replay_prints),
        CASE(wrong_recordings_are_refused),
        CASE(wrong_updates_are_refused),
        CASE(execution_info_is_checked_as_for_a_kernel),
        CASE(other_contexts_and_devices_are_refused),
    };
    return run_cases(cases, COUNT(cases), argc, argv);
}
