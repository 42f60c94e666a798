/* Direct calls as an audio thread makes them. This program counts that thread's uses of the allocator, and marks its
 * calls so that strace can show any system call among them. See harness.h for usage. */
#include "api.h"

#include <CL/cl_cruller.h>
#include <pthread.h>

static _Thread_local unsigned long allocator_calls;

/* These stand in for glibc's in the whole process. */
#define COUNTED(result, name, own_name, parameters, arguments) \
    result own_name parameters;                                \
    result name parameters { return allocator_calls++, own_name arguments; }
COUNTED(void *, malloc, __libc_malloc, (size_t size), (size))
COUNTED(void *, calloc, __libc_calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, __libc_realloc, (void *old, size_t size), (old, size))
COUNTED(void *, aligned_alloc, __libc_memalign, (size_t alignment, size_t size), (alignment, size))
COUNTED(void, free, __libc_free, (void *old), (old))

int posix_memalign(void **result, size_t alignment, size_t size)
{
    return (*result = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}

enum { ITEMS = 256, CALLS = 10000, CALLS_WHILE_HELD = 1000, CALLS_AT_TIER_2 = 1000 };

static const char *KERNEL =
    SOURCE(kernel void add(global uint *x, uint by, uint8 more) { x[get_global_id(0)] += by + more.s7; });

static clSetPreparedLaunchArgCRULLER_fn set_arg;
static clRunPreparedLaunchCRULLER_fn run;
static clGetPreparedLaunchInfoCRULLER_fn get_info;
static cl_prepared_launch_cruller prepared;
static cl_mem blocks[2];
static cl_uint sums[2];
static atomic_uint calls;

static void *call_until_promoted(void *unused)
{
    cl_uint calls_at[3] = {0}, tier;
    cl_ulong parts;
    unsigned long before = allocator_calls;
    access("calls begin", F_OK);
    CHECK(get_info(prepared, CL_PREPARED_LAUNCH_PARTS_CRULLER, sizeof parts, &parts, NULL));
    for (cl_uint call = 0; call < CALLS || calls_at[2] < CALLS_AT_TIER_2; calls = ++call) {
        cl_uint8 more = {.s = {[7] = noise(call)}};
        CHECK(set_arg(prepared, 0, sizeof(cl_mem), &blocks[call % 2]));
        CHECK(set_arg(prepared, 1, sizeof call, &call));
        CHECK(set_arg(prepared, 2, sizeof more, &more));
        CHECK(get_info(prepared, CL_PREPARED_LAUNCH_TIER_CRULLER, sizeof tier, &tier, NULL));
        CHECK(run(prepared, 0, parts));
        sums[call % 2] += call + more.s[7];
        calls_at[tier]++;
    }
    access("calls end", F_OK);
    REQUIRE(allocator_calls == before, "%u calls used the allocator %lu times", calls, allocator_calls - before);
    REQUIRE(calls_at[1] >= CALLS_WHILE_HELD, "only %u calls ran at tier 1", calls_at[1]);
    return unused;
}

static void direct_calls_allocate_nothing(void)
{
    reopen_with(NULL);
    cl_platform_id platform;
    DEVICE_INFO(CL_DEVICE_PLATFORM, platform);
#define FIND(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))
    set_arg = FIND(clSetPreparedLaunchArgCRULLER);
    run = FIND(clRunPreparedLaunchCRULLER);
    get_info = FIND(clGetPreparedLaunchInfoCRULLER);

    CHECK(FIND(clHoldPromotionsCRULLER)(context, CL_TRUE));
    cl_kernel add = new_kernel(build(KERNEL, ""), "add");
    cl_uint by = 1, want[ITEMS];
    cl_uint8 more = {0};
    blocks[0] = new_buffer(NULL, sizeof want), blocks[1] = new_buffer(NULL, sizeof want);
    SET_ARG(add, 0, blocks[0]), SET_ARG(add, 1, by), SET_ARG(add, 2, more);
    unsigned long before = allocator_calls;
    prepared = FIND(clCreatePreparedLaunchCRULLER)(add, 1, NULL, &(size_t){ITEMS}, NULL, &made);
    CHECK(made);
    REQUIRE(allocator_calls > before, "the library's allocations are not counted");

    /* A new thread has none of the library's thread-local storage yet, which glibc would allocate at its first use. */
    pthread_t audio;
    pthread_create(&audio, NULL, call_until_promoted, NULL);
    while (calls < CALLS_WHILE_HELD)
        sleep_ms(1);
    CHECK(FIND(clHoldPromotionsCRULLER)(context, CL_FALSE));
    pthread_join(audio, NULL);
    for (int block = 0; block < 2; block++) {
        for (int i = 0; i < ITEMS; i++)
            want[i] = sums[block];
        expect_buffer(blocks[block], want, ITEMS);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {CASE(direct_calls_allocate_nothing)};
    return run_cases(cases, COUNT(cases), argc, argv);
}
