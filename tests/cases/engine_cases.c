/* The host's executor and prepared launches. This links Cruller's library itself, whose devices must be the CPU and
 * then a GPU. See harness.h for usage. */
#include "api.h"

#include <CL/cl_cruller.h>
#include <pthread.h>
#include <stdint.h>

enum { ITEMS = 4096, GROUP = 64, GROUPS = ITEMS / GROUP, THREADS = 4 };
static const size_t items = ITEMS, group = GROUP;

static const char *KERNELS = SOURCE(
    kernel void add(global uint *x, uint by) { x[get_global_id(0)] += by + get_group_id(0); }
    kernel void stir(global uint *x, uint rounds) {
        uint value = get_global_id(0);
        for (uint i = 0; i < rounds; i++) value = value * value + i;
        x[get_global_id(0)] = value;
    }
    kernel void stay(volatile global uint *flags, uint unused) {
        atomic_xchg(&flags[0], 1);
        while (!atomic_or(&flags[1], 0)) {}
    });

static cl_mem words;

static cl_kernel set_up(const char *name, cl_uint number)
{
    reopen_with(NULL);
    cl_kernel kernel = new_kernel(build(KERNELS, ""), name);
    words = new_buffer(NULL, ITEMS * sizeof(cl_uint));
    SET_ARG(kernel, 0, words);
    SET_ARG(kernel, 1, number);
    return kernel;
}

/* ---- The executor ---- */

enum { ROUNDS = 4000 };

static struct job {
    cl_job_function_cruller function;
    void *data;
    pthread_t thread;
} jobs[256];
static atomic_uint job_count;

static void *run_job(void *job)
{
    ((struct job *)job)->function(((struct job *)job)->data);
    return NULL;
}

/* With user data, each job starts at once on a new thread. Without, it is only kept. */
static void CL_CALLBACK spawn(cl_job_function_cruller function, void *data, void *at_once)
{
    struct job *job = &jobs[job_count++];
    *job = (struct job){function, data};
    if (at_once)
        pthread_create(&job->thread, NULL, run_job, job);
}

static void stir_with_executor(void *at_once)
{
    static cl_uint want[ITEMS];
    cl_kernel stir = set_up("stir", ROUNDS);
    CHECK(clSetContextExecutorCRULLER(context, THREADS, spawn, at_once));
    launch(stir, ITEMS, GROUP);
    for (cl_uint item = 0; item < ITEMS; item++) {
        want[item] = item;
        for (cl_uint i = 0; i < ROUNDS; i++)
            want[item] = want[item] * want[item] + i;
    }
    expect_buffer(words, want, ITEMS);
    REQUIRE(job_count == THREADS - 1, "the executor got %u jobs", job_count);
    cl_program program;
    CHECK(clGetKernelInfo(stir, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    CHECK(clReleaseKernel(stir) | clReleaseProgram(program) | clReleaseMemObject(words));
    CHECK(clReleaseCommandQueue(queue) | clReleaseContext(context));
}

static void the_executor_helps_with_a_launch(void)
{
    stir_with_executor(jobs);
    for (cl_uint i = 0; i < job_count; i++)
        REQUIRE(pthread_join(jobs[i].thread, NULL) == 0, "job %u had no thread", i);
}

static void jobs_may_come_after_their_context_is_gone(void)
{
    stir_with_executor(NULL);
    for (cl_uint i = 0; i < job_count; i++)
        run_job(&jobs[i]);
}

static void wrong_executors_are_refused(void)
{
    reopen_with(NULL);
    EXPECT(CL_INVALID_CONTEXT, clSetContextExecutorCRULLER((void *)queue, 2, spawn, NULL));
    EXPECT(CL_INVALID_VALUE, clSetContextExecutorCRULLER(context, 2, NULL, NULL));
    EXPECT(CL_INVALID_VALUE, clSetContextExecutorCRULLER(context, 0, spawn, NULL));
    EXPECT(CL_INVALID_VALUE, clSetContextExecutorCRULLER(context, UINT32_MAX, spawn, NULL));
    CHECK(clSetContextExecutorCRULLER(context, 2, spawn, NULL));
    EXPECT(CL_INVALID_OPERATION, clSetContextExecutorCRULLER(context, 2, spawn, NULL));
    expect_reason("has an executor already");
}

/* ---- Prepared launches ---- */

static cl_prepared_launch_cruller prepared;

static void prepare(cl_kernel kernel, size_t global, size_t local)
{
    prepared = clCreatePreparedLaunchCRULLER(kernel, 1, NULL, &global, &local, &made);
    CHECK(made);
}

/* The first `groups` have had `add` run once. */
static void expect_added(cl_mem buffer, cl_uint by, cl_uint groups)
{
    cl_uint want[ITEMS];
    for (cl_uint i = 0; i < ITEMS; i++)
        want[i] = i / GROUP < groups ? by + i / GROUP : 0;
    expect_buffer(buffer, want, ITEMS);
}

static void *run_share(void *thread)
{
    CHECK(clRunPreparedLaunchCRULLER(prepared, (uintptr_t)thread * GROUPS / THREADS, GROUPS / THREADS));
    return NULL;
}

static void threads_share_the_parts(void)
{
    prepare(set_up("add", 5), ITEMS, GROUP);
    cl_ulong parts;
    CHECK(clGetPreparedLaunchInfoCRULLER(prepared, CL_PREPARED_LAUNCH_PARTS_CRULLER, sizeof parts, &parts, NULL));
    REQUIRE(parts == GROUPS, "there are %lu parts", parts);
    run_share(0);
    expect_added(words, 5, GROUPS / THREADS);
    pthread_t threads[THREADS];
    for (uintptr_t i = 1; i < THREADS; i++)
        pthread_create(&threads[i], NULL, run_share, (void *)i);
    for (int i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    expect_added(words, 5, GROUPS);
}

static void it_has_arguments_of_its_own(void)
{
    cl_kernel add = set_up("add", 5);
    prepare(add, ITEMS, GROUP);
    CHECK(clSetKernelArg(add, 1, 4, &(cl_uint){6}));
    CHECK(clReleaseKernel(add));
    CHECK(clRetainPreparedLaunchCRULLER(prepared));
    CHECK(clReleasePreparedLaunchCRULLER(prepared));
    CHECK(clRunPreparedLaunchCRULLER(prepared, 0, GROUPS));

    cl_mem other = new_buffer(NULL, ITEMS * sizeof(cl_uint));
    CHECK(clSetPreparedLaunchArgCRULLER(prepared, 0, sizeof other, &other));
    CHECK(clSetPreparedLaunchArgCRULLER(prepared, 1, 4, &(cl_uint){7}));
    CHECK(clRunPreparedLaunchCRULLER(prepared, 0, GROUPS));
    CHECK(clReleasePreparedLaunchCRULLER(prepared));
    expect_added(words, 5, GROUPS);
    expect_added(other, 7, GROUPS);
}

static void *run_first_part(void *unused)
{
    CHECK(clRunPreparedLaunchCRULLER(prepared, 0, 1));
    return unused;
}

static void no_argument_changes_under_a_run(void)
{
    static _Alignas(128) atomic_uint flags[2];
    cl_kernel stay = set_up("stay", 0);
    cl_mem shared = new_buffer_with(CL_MEM_USE_HOST_PTR, flags, sizeof flags);
    SET_ARG(stay, 0, shared);
    prepare(stay, 1, 1);
    pthread_t thread;
    pthread_create(&thread, NULL, run_first_part, NULL);
    while (!flags[0])
        sleep_ms(1);
    EXPECT(CL_INVALID_OPERATION, clSetPreparedLaunchArgCRULLER(prepared, 1, 4, &(cl_uint){1}));
    expect_reason("another thread");
    flags[1] = 1;
    pthread_join(thread, NULL);
    CHECK(clSetPreparedLaunchArgCRULLER(prepared, 1, 4, &(cl_uint){1}));
}

static void wrong_prepared_launches_are_refused(void)
{
    cl_kernel add = set_up("add", 5), bare = new_kernel(build(KERNELS, ""), "add");
    REFUSED(CL_INVALID_KERNEL, clCreatePreparedLaunchCRULLER(NULL, 1, NULL, &items, NULL, &made));
    REFUSED(CL_INVALID_KERNEL_ARGS, clCreatePreparedLaunchCRULLER(bare, 1, NULL, &items, NULL, &made));
    REFUSED(CL_INVALID_WORK_DIMENSION, clCreatePreparedLaunchCRULLER(add, 0, NULL, &items, NULL, &made));
    REFUSED(CL_INVALID_GLOBAL_WORK_SIZE, clCreatePreparedLaunchCRULLER(add, 1, NULL, NULL, NULL, &made));
    REFUSED(CL_INVALID_WORK_GROUP_SIZE, clCreatePreparedLaunchCRULLER(add, 1, NULL, &(size_t){65}, &group, &made));

    prepare(add, ITEMS, GROUP);
    EXPECT(CL_INVALID_PREPARED_LAUNCH_CRULLER, clRunPreparedLaunchCRULLER(NULL, 0, 1));
    EXPECT(CL_INVALID_PREPARED_LAUNCH_CRULLER, clReleasePreparedLaunchCRULLER((void *)add));
    EXPECT(CL_INVALID_VALUE, clRunPreparedLaunchCRULLER(prepared, 2, UINT64_MAX));
    EXPECT(CL_INVALID_VALUE, clRunPreparedLaunchCRULLER(prepared, GROUPS, 1));
    expect_reason("clRunPreparedLaunchCRULLER: parts 64..65");
    EXPECT(CL_INVALID_VALUE, clGetPreparedLaunchInfoCRULLER(prepared, 0, 0, NULL, NULL));
    EXPECT(CL_INVALID_ARG_INDEX, clSetPreparedLaunchArgCRULLER(prepared, 2, 4, &items));
    EXPECT(CL_INVALID_ARG_SIZE, clSetPreparedLaunchArgCRULLER(prepared, 1, 8, &items));
    EXPECT(CL_INVALID_ARG_VALUE, clSetPreparedLaunchArgCRULLER(prepared, 1, 4, NULL));
    EXPECT(CL_INVALID_MEM_OBJECT, clSetPreparedLaunchArgCRULLER(prepared, 0, sizeof queue, &queue));
    CHECK(clRunPreparedLaunchCRULLER(prepared, GROUPS, 0));
    CHECK(clRunPreparedLaunchCRULLER(prepared, 0, GROUPS));
    expect_added(words, 5, GROUPS);

    step("a context without the CPU");
    setenv("CL_DEVICE_INDEX", "1", 1);
    REFUSED(CL_INVALID_DEVICE, clCreatePreparedLaunchCRULLER(set_up("add", 5), 1, NULL, &items, NULL, &made));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(the_executor_helps_with_a_launch),
        CASE(jobs_may_come_after_their_context_is_gone),
        CASE(wrong_executors_are_refused),
        CASE(threads_share_the_parts),
        CASE(it_has_arguments_of_its_own),
        CASE(no_argument_changes_under_a_run),
        CASE(wrong_prepared_launches_are_refused),
    };
    return run_cases(cases, COUNT(cases), argc, argv);
}
