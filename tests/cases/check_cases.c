/* Checked kernels, as a C program turns them on and hears of a fault. See harness.h for usage. */
#include "api.h"

#include <CL/cl_cruller.h>

#define REPORT                                                                                               \
    "program.cl:2: kernel clear, work-item (8, 0, 0): a write of 4 bytes at offset 32 is outside `out`, "    \
    "which has 32 bytes"

static const size_t too_many = 9;

static cl_kernel set_up(void)
{
    reopen_with((cl_context_properties[]){CL_CONTEXT_SETTINGS_CRULLER, (cl_context_properties)"OCL_CHECK = 1", 0});
    cl_kernel clear = new_kernel(build("kernel void clear(global int *out) {\n out[get_global_id(0)] = 0; }", ""), "clear");
    cl_mem out = new_buffer(NULL, 32);
    SET_ARG(clear, 0, out);
    return clear;
}

static void a_fault_fails_the_event_and_reaches_the_callback(void)
{
    cl_kernel clear = set_up();
    cl_event event;
    cl_int status;
    CHECK(clEnqueueNDRangeKernel(queue, clear, 1, NULL, &too_many, NULL, 0, NULL, &event));
    EXPECT(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, clWaitForEvents(1, &event));
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    EXPECT(CL_OUT_OF_RESOURCES, status);
    expect_reason(REPORT);
    step("the command's own report has come before that of the call");
    expect_reason("clWaitForEvents");

    step("the queue goes on");
    launch(clear, 8, 8);
    CHECK(clFinish(queue));
}

static void a_fault_fails_a_prepared_launch(void)
{
    cl_prepared_launch_cruller prepared = clCreatePreparedLaunchCRULLER(set_up(), 1, NULL, &too_many, NULL, &made);
    CHECK(made);
    EXPECT(CL_OUT_OF_RESOURCES, clRunPreparedLaunchCRULLER(prepared, 0, 1));
    expect_reason(REPORT);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(a_fault_fails_the_event_and_reaches_the_callback),
        CASE(a_fault_fails_a_prepared_launch),
    };
    return run_cases(cases, COUNT(cases), argc, argv);
}
