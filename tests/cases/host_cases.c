/* The runtime is a guest in this process, and must leave it as it was. See harness.h for usage.
 * SOAK_RELOADS sets the length of the soak, which makes 50 launches for each reload. */
#define TIMEOUT_SECONDS 300
#include "harness.h"

#include <CL/cl_cruller.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <ucontext.h>

static int count_entries(const char *folder)
{
    DIR *entries = opendir(folder);
    int count = -2;
    while (readdir(entries))
        count++;
    closedir(entries);
    return count;
}

static int count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (int byte; (byte = fgetc(maps)) != EOF;)
        count += byte == '\n';
    fclose(maps);
    return count;
}

static long resident_mib(void)
{
    FILE *statm = fopen("/proc/self/statm", "r");
    long pages = 0;
    REQUIRE(fscanf(statm, "%*d %ld", &pages) == 1, "cannot read statm");
    fclose(statm);
    return pages * getpagesize() >> 20;
}

/* Leaves launches, and soon a promotion, under way. */
static void start_work(void)
{
    static const char source[] = SOURCE(
        kernel void churn(global float *x) {
            for (int i = 0; i < 64; i++)
                x[get_global_id(0)] = sin(x[get_global_id(0)] + i);
        });
    open_device();
    cl_kernel kernel = new_kernel(build(source, NULL), "churn");
    cl_mem values = new_buffer(NULL, 4096 * sizeof(float));
    SET_ARG(kernel, 0, values);
    for (int i = 0; i < 30; i++)
        launch(kernel, 4096, 0);
    CHECK(clFlush(queue));
}

static void no_thread_before_the_first_context(void)
{
    cl_platform_id platform;
    char name[256];
    CHECK(clGetPlatformIDs(1, &platform, NULL) | clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    DEVICE_INFO(CL_DEVICE_NAME, name);
    REQUIRE(count_entries("/proc/self/task") == 1, "a thread has been started");
}

static void signals_environment_and_output_stay(void)
{
    struct sigaction before[NSIG] = {0}, after;
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    size_t variables = 0, printed;
    while (environ[variables])
        variables++;
    char **environment = memcpy(malloc((variables + 1) * sizeof *environ), environ, (variables + 1) * sizeof *environ);
    int capture = open("printed", O_WRONLY | O_CREAT, 0600);
    REQUIRE(dup2(capture, STDOUT_FILENO) >= 0 && dup2(capture, STDERR_FILENO) >= 0, "cannot redirect");

    start_work();
    clBuildProgram(new_program("#warning noise\nkernel void k() { oops; }"), 0, NULL, NULL, NULL, NULL);
    CHECK(clFinish(queue));

    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &after) == 0 && after.sa_handler != before[number].sa_handler)
            problem("the handler of signal %d has changed", number);
    REQUIRE(!memcmp(environment, environ, (variables + 1) * sizeof *environ), "the environment has changed");
    REQUIRE(!strcmp(setlocale(LC_ALL, NULL), "C"), "the locale has changed");
    const char *text = read_file("printed", &printed);
    REQUIRE(printed == 0, "it printed: %s", text);

    /* If one of the runtime's threads could take this signal, it would end the process. */
    step("a signal that the host waits for");
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    kill(getpid(), SIGUSR1);
    sleep_ms(20);
    REQUIRE(sigwaitinfo(&wanted, NULL) == SIGUSR1, "the signal did not come");
}

static long context_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

static long cpu_ms(void)
{
    return clock() / (CLOCKS_PER_SEC / 1000);
}

/* A thread that polls or spins would never let a quiet interval come. */
static void idle_threads_sleep(void)
{
    start_work();
    CHECK(clFinish(queue));
    for (int tries = 0; tries < 100; tries++) {
        long switches = context_switches(), used = cpu_ms();
        sleep_ms(200);
        if (context_switches() - switches <= 2 && cpu_ms() - used <= 2)
            return;
    }
    fail("the process never went quiet");
}

static void use_in_child(int fresh)
{
    if (fresh) {
        open_device();
        build_and_expect_ramp(3);
    } else {
        cl_int status;
        REQUIRE(clFinish(queue) < 0 && !clCreateBuffer(context, 0, 4, NULL, &status) && status < 0, "the child got no error");
    }
}

static void forks_never_hang(void)
{
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    step("before the first context");
    run_process(use_in_child, 1);
    step("with work under way");
    start_work();
    for (int i = 0; i < 20; i++)
        run_process(use_in_child, 0);
    CHECK(clFinish(queue));
}

static void use_at_exit(void)
{
    /* The compiler may have shut down, so whatever needs it may fail, but must end. */
    clFinish(queue);
    cl_program program = new_program(RAMP_SOURCE);
    if (clBuildProgram(program, 0, NULL, "-DBASE=9", NULL, NULL) == CL_SUCCESS)
        expect_ramp(program, 9);
    cl_mem zeros = new_buffer(NULL, sizeof(cl_uint));
    expect_buffer(zeros, (cl_uint[]){0}, 1);
    CHECK(clReleaseCommandQueue(queue) | clReleaseContext(context));
}

static void CL_CALLBACK ignore_build(cl_program program, void *user)
{
    (void)program, (void)user;
}

static void exit_after(int round)
{
    if (round % 2)
        atexit(use_at_exit);
    if (round % 4 == 3)
        setenv("OCL_TRACE", "trace.json", 1), setenv("OCL_LOG", "cruller_core::kernel=info", 1), freopen("log", "w", stderr);
    setenv("OCL_CACHE_SIZE", "0", 1);
    start_work();
    CHECK(clBuildProgram(new_program(RAMP_SOURCE), 0, NULL, "-DBASE=1", ignore_build, NULL));
    sleep_ms(4 * round);
}

static void exit_with_work_under_way(void)
{
    for (int round = 0; round < 12; round++) {
        step("round %d", round);
        run_process(exit_after, round);
    }
}

static void another_llvm_is_loaded(void)
{
    /* Intel's compiler brings this one. Its symbols come before ours from here on. */
    void *llvm = dlopen("libLLVM-14.so.1", RTLD_NOW | RTLD_GLOBAL);
    REQUIRE(llvm, "%s", dlerror());
    void *(*create)(void) = dlsym(llvm, "LLVMContextCreate");
    void (*dispose)(void *) = dlsym(llvm, "LLVMContextDispose");
    void *hosts = create();
    setenv("OCL_TIER", "2", 1);
    open_device();
    build_and_expect_ramp(5);
    dispose(hosts);
}

static void fill_cache(int beside_another_llvm)
{
    REQUIRE(!beside_another_llvm || dlopen("libLLVM-14.so.1", RTLD_NOW), "%s", dlerror());
    setenv("OCL_TIER", "1", 1);
    open_device();
    build_and_expect_ramp(5);
}

/* A game's graphics driver often brings an LLVM, and `cruller warm` has none but ours. */
static void another_llvm_shares_the_cache(void)
{
    run_process(fill_cache, 0);
    int entries = count_entries("cache/kernels-1");
    run_process(fill_cache, 1);
    REQUIRE(count_entries("cache/kernels-1") == entries, "the program was compiled again");
}

/* A write past the limit would end the process with SIGXFSZ. */
static void files_are_limited_in_size(void)
{
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1024, 1024}) == 0, "cannot set the limit");
    open_device();
    build_and_expect_ramp(5);
}

static void CL_CALLBACK ask_status(cl_event event, cl_int status, void *answer)
{
    (void)status;
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(cl_int), answer, NULL));
}

/* Limits the address space to what is in use and `bytes` more. 0 lifts the limit. */
static void leave_room(rlim_t bytes)
{
    long pages;
    REQUIRE(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1, "cannot read statm");
    rlim_t room = bytes ? pages * sysconf(_SC_PAGESIZE) + bytes : RLIM_INFINITY;
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){room, RLIM_INFINITY}) == 0, "cannot set the limit");
}

/* With no room for another thread's stack, the callback runs on the caller's. */
static void no_thread_can_start(void)
{
    cl_int answer = CL_SUBMITTED;
    open_device();
    cl_event event = clCreateUserEvent(context, NULL);
    CHECK(clSetEventCallback(event, CL_COMPLETE, ask_status, &answer));
    leave_room(2 << 20);
    CHECK(clSetUserEventStatus(event, CL_COMPLETE));
    REQUIRE(answer == CL_COMPLETE, "the callback has not run");
}

static cl_kernel new_ramp(void)
{
    cl_kernel kernel = new_kernel(build(RAMP_SOURCE, "-DBASE=1"), "ramp");
    cl_mem out = new_buffer(NULL, 4096 * sizeof(cl_uint));
    SET_ARG(kernel, 0, out);
    return kernel;
}

/* Leaves the build in the cache, and with `launches` its tier 1. The next process then starts no compiler for them. */
static void cache_ramp(int launches)
{
    open_device();
    cl_kernel kernel = new_ramp();
    if (launches)
        launch(kernel, 1, 0);
    CHECK(clFinish(queue));
}

static void a_launch_works_once_the_compiler_can_start(void)
{
    cl_event later;
    run_process(cache_ramp, 0);
    open_device();
    cl_kernel kernel = new_ramp();
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
    /* Too little for the thread that starts the compiler. */
    leave_room(64 << 10);
    launch(kernel, 1, 0);
    step("a later event is not to blame");
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &later));
    CHECK(clWaitForEvents(1, &later));
    REQUIRE(clFinish(queue) == CL_OUT_OF_RESOURCES, "the failure was not reported");
    step("with room again");
    leave_room(0);
    launch(kernel, 1, 0);
    CHECK(clFinish(queue));
}

static void promotions_and_workers_come_once_threads_can_start(void)
{
    cl_uint tier = 1;
    run_process(cache_ramp, 1);
    setenv("OCL_HOT_THRESHOLD", "0", 1), setenv("OCL_THREADS", "2", 1);
    open_device();
    cl_kernel kernel = new_ramp();
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
    leave_room(512 << 10);
    launch(kernel, 4096, 0);
    CHECK(clFinish(queue));
    leave_room(0);
    for (int tries = 0; tier == 1 && tries < 6000; tries++, sleep_ms(10)) {
        launch(kernel, 4096, 0);
        CHECK(clFinish(queue));
        CHECK(clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_TIER_CRULLER, sizeof tier, &tier, NULL));
    }
    REQUIRE(tier == 2, "the kernel was never promoted");
    /* A kernel's first launch always asks for help. */
    build_and_expect_ramp(2);
    for (int tries = 0; system("grep -qs cruller-worker /proc/$PPID/task/*/comm"); sleep_ms(10))
        REQUIRE(tries++ < 1000, "there is no worker");
}

static void hold_promotions(cl_bool hold)
{
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    clHoldPromotionsCRULLER_fn call = clGetExtensionFunctionAddressForPlatform(platform, "clHoldPromotionsCRULLER");
    CHECK(call(context, hold));
}

static void promote_at_exit(void)
{
    hold_promotions(CL_FALSE);
    for (cl_uint pending = 1; pending; sleep_ms(1))
        CHECK(clGetContextInfo(context, CL_CONTEXT_PENDING_PROMOTIONS_CRULLER, sizeof pending, &pending, NULL));
}

static void exit_with_a_promotion_due(int unused)
{
    (void)unused;
    setenv("OCL_LOG", "warn", 1), setenv("OCL_HOT_THRESHOLD", "0", 1);
    REQUIRE(freopen("log", "w", stderr), "cannot redirect");
    atexit(promote_at_exit);
    open_device();
    hold_promotions(CL_TRUE);
    launch(new_ramp(), 1, 0);
    CHECK(clFinish(queue));
}

static void a_normal_exit_logs_no_failure(void)
{
    size_t size;
    run_process(exit_with_a_promotion_due, 0);
    const char *log = read_file("log", &size);
    REQUIRE(size == 0, "it logged %s", log);
}

/* As under systemd's MemoryDenyWriteExecute. Linux has had this switch since 6.3. */
static void memory_may_not_become_executable(void)
{
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
    if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0L, 0L, 0L))
        fprintf(stderr, "this kernel cannot deny it\n");
    /* The disk cache opens files in the background. */
    setenv("OCL_TIER", "2", 1), setenv("OCL_CACHE_SIZE", "0", 1);
    open_device();
    int descriptors = count_entries("/proc/self/fd");
    launch(new_ramp(), 1, 0);
    build_and_expect_ramp(2);
    REQUIRE(count_entries("/proc/self/fd") == descriptors, "a descriptor stays open");
}

enum { TABLE_WORDS = 1 << 17 };

static void *pass_a_table(void *unused)
{
    static cl_uint table[TABLE_WORDS];
    const char source[] = SOURCE(
        typedef struct { uint words[1 << 17]; } Table;
        kernel void pick(global uint *out, Table table) { *out = table.words[*out]; });
    cl_uint place = TABLE_WORDS - 1;
    table[place] = 7;
    open_device();
    cl_kernel kernel = new_kernel(build(source, NULL), "pick");
    cl_mem out = new_buffer(&place, sizeof place);
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, table);
    /* The first launch compiles, perhaps on the queue's own thread. */
    for (int round = 0; round < 20; round++) {
        CHECK(clEnqueueWriteBuffer(queue, out, CL_TRUE, 0, sizeof place, &place, 0, NULL, NULL));
        launch(kernel, 1, 0);
        expect_buffer(out, &table[place], 1);
    }
    return unused;
}

static void a_struct_is_larger_than_the_caller_s_stack(void)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, TABLE_WORDS * sizeof(cl_uint) / 2);
    REQUIRE(!pthread_create(&thread, &small, pass_a_table, NULL) && !pthread_join(thread, NULL), "no thread");
}

static void printf_ignores_the_host_s_rounding(void)
{
    size_t size;
    REQUIRE(freopen("printed", "w", stdout), "cannot redirect");
    fesetround(FE_UPWARD);
    open_device();
    launch(new_kernel(build("kernel void say() { printf(\"%.1f\", 0.3125f); }", NULL), "say"), 1, 0);
    CHECK(clFinish(queue));
    const char *text = read_file("printed", &size);
    REQUIRE(!strcmp(text, "0.3"), "it printed %s", text);
    REQUIRE(fegetround() == FE_UPWARD, "the host's rounding has changed");
}

static void the_host_traps_on_everything(void)
{
    size_t size;
    setenv("OCL_TRACE", "trace.json", 1);
    feenableexcept(FE_ALL_EXCEPT);
    open_device();
    cl_program program = build(RAMP_SOURCE, "-DBASE=5");
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    REQUIRE(clBuildProgram(program, 1, NULL, NULL, NULL, NULL) == CL_INVALID_VALUE, "a null list was taken");
    expect_ramp(program, 5);
}

static pthread_key_t exit_key;

/* It sets its key again, so that it also runs after every handler of the runtime's. */
static void use_at_thread_exit(void *value)
{
    static int round;
    build_and_expect_ramp(++round);
    if (round < 3)
        pthread_setspecific(exit_key, value);
}

static void *leave_work_to_exit(void *unused)
{
    open_device();
    build_and_expect_ramp(0);
    pthread_key_create(&exit_key, use_at_thread_exit);
    pthread_setspecific(exit_key, &exit_key);
    return unused;
}

static void calls_from_a_thread_s_exit_handler(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, leave_work_to_exit, NULL) && !pthread_join(thread, NULL), "no thread");
}

static void CL_CALLBACK note_build(cl_program program, void *built)
{
    (void)program;
    *(atomic_int *)built = 1;
}

/* The loader would keep the library open, so this goes round it. */
static void dlclose_with_a_build_under_way(void)
{
#define OWN(function) ((typeof(&function))dlsym(library, #function))
    static atomic_int built;
    const char *source = RAMP_SOURCE;
    void *library = dlopen(getenv("OCL_ICD_VENDORS"), RTLD_NOW);
    REQUIRE(library, "%s", dlerror());
    context = OWN(clCreateContextFromType)(NULL, CL_DEVICE_TYPE_DEFAULT, NULL, NULL, NULL);
    cl_program program = OWN(clCreateProgramWithSource)(context, 1, &source, NULL, NULL);
    CHECK(OWN(clBuildProgram)(program, 0, NULL, "-DBASE=1", note_build, &built));
    CHECK(dlclose(library));
    while (!built)
        sleep_ms(1);
}

static cl_context soak_context;
static cl_device_id soak_device;
static atomic_int reloads_left;

static void *reload_and_launch(void *unused)
{
    context = soak_context, device = soak_device;
    queue = clCreateCommandQueue(context, device, 0, NULL);
    for (int left; (left = reloads_left--) > 0;) {
        static atomic_uint version;
        char options[32];
        snprintf(options, sizeof options, "-DBASE=%uu", version++);
        cl_program program = build(RAMP_SOURCE, options);
        cl_kernel kernel = new_kernel(program, "ramp");
        cl_mem out = new_buffer(NULL, 1 << (10 + left % 12));
        SET_ARG(kernel, 0, out);
        for (int i = 0; i < 49; i++)
            launch(kernel, 256, 0);
        CHECK(clReleaseKernel(kernel) | clReleaseMemObject(out));
        expect_ramp(program, atoi(options + strlen("-DBASE=")));
    }
    CHECK(clReleaseCommandQueue(queue));
    return unused;
}

static void soak_for(int reloads)
{
    pthread_t threads[4];
    reloads_left = reloads;
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_create(&threads[i], NULL, reload_and_launch, NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

/* Every kernel is hot at once, and is released while its promotion is queued or under way. */
static void soak_stays_flat(void)
{
    int reloads = getenv("SOAK_RELOADS") ? atoi(getenv("SOAK_RELOADS")) : 300;
    setenv("OCL_HOT_THRESHOLD", "0", 1);
    open_device();
    soak_context = context, soak_device = device;
    soak_for(reloads / 3);
    long memory = resident_mib(), mappings = count_mappings(), descriptors = count_entries("/proc/self/fd");
    soak_for(reloads - reloads / 3);
    long grown[] = {resident_mib() - memory, count_mappings() - mappings, count_entries("/proc/self/fd") - descriptors};
    fprintf(stderr, "from %ld MiB, %ld mappings and %ld descriptors, by %+ld, %+ld and %+ld\n", memory, mappings, descriptors, grown[0], grown[1], grown[2]);
    /* The cache keeps up to 32 MiB in memory, and a few threads come and go. */
    REQUIRE(grown[0] <= 48 && grown[1] <= 40 && grown[2] <= 2, "something leaks");
}

static void *work_from_one_core(void *unused)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(!sched_setaffinity(0, sizeof one, &one), "cannot pin the thread");
    /* Only a privileged host may take the first. */
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}))
        REQUIRE(!sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}), "cannot change the policy");
    start_work();
    CHECK(clFinish(queue));
    cpu_set_t all, allowed;
    sched_getaffinity(getpid(), sizeof all, &all);
    int ours = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = atoi(entry->d_name);
        if (!thread || thread == getpid() || thread == gettid() || sched_getaffinity(thread, sizeof allowed, &allowed))
            continue;
        REQUIRE(CPU_EQUAL(&allowed, &all), "a thread has %d of %d cores", CPU_COUNT(&allowed), CPU_COUNT(&all));
        REQUIRE(sched_getscheduler(thread) <= SCHED_OTHER, "a thread has the caller's policy");
        ours++;
    }
    REQUIRE(ours > 0, "there is no thread to look at");
    return unused;
}

static cl_uint *units_seen;

/* 0 pins nothing, 1 the thread that calls first, and 2 the whole process, as `taskset` does. */
static void count_units(int pinned)
{
    pthread_t thread;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (pinned == 1)
        REQUIRE(!pthread_create(&thread, NULL, work_from_one_core, NULL) && !pthread_join(thread, NULL), "no thread");
    REQUIRE(pinned != 2 || !sched_setaffinity(0, sizeof one, &one), "cannot pin the process");
    open_device();
    DEVICE_INFO(CL_DEVICE_MAX_COMPUTE_UNITS, units_seen[pinned]);
}

static void a_pinned_caller_changes_neither_units_nor_threads(void)
{
    units_seen = mmap(NULL, 3 * sizeof *units_seen, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    /* A promotion could be starting a thread, which has not been moved yet, just as the threads are looked at. */
    setenv("OCL_TIER", "1", 1);
    for (int pinned = 0; pinned < 3; pinned++)
        run_process(count_units, pinned);
    REQUIRE(units_seen[1] == units_seen[0], "a pinned thread sees %u of %u units", units_seen[1], units_seen[0]);
    REQUIRE(units_seen[2] == 1, "a process on one core has %u units", units_seen[2]);
}

static void work_and_leave(int unused)
{
    (void)unused;
    setenv("OCL_THREADS", "2", 1), setenv("OCL_HOT_THRESHOLD", "0", 1);
    start_work();
    pthread_exit(NULL);
}

/* A thread of ours that stayed would hold this case until it timed out. */
static void a_process_ends_with_the_host_s_last_thread(void)
{
    run_process(work_and_leave, 0);
}

enum { FIBER_STACK = 32 << 10, LIVE_VECTORS = 600, PAINT = 0xa5 };

/* Runs `calls` on a stack above a guard page, and says how much of it they used. */
static void on_a_fiber(const char *name, void (*calls)(void))
{
    static ucontext_t home, fiber;
    size_t guard = 1 << 20, untouched = 0;
    unsigned char *stack = (unsigned char *)mmap(NULL, guard + FIBER_STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + guard;
    REQUIRE(!mprotect(stack, FIBER_STACK, PROT_READ | PROT_WRITE), "no stack");
    memset(stack, PAINT, FIBER_STACK);
    step("%s", name);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = FIBER_STACK};
    fiber.uc_link = &home;
    makecontext(&fiber, calls, 0);
    swapcontext(&home, &fiber);
    while (stack[untouched] == PAINT)
        untouched++;
    fprintf(stderr, "%s: %zu bytes of stack\n", name, FIBER_STACK - untouched);
}

static cl_program deep_program;

/* Its live values alone are larger than the fiber's stack, and the C library prints its number on a stack too. */
static void build_deep_kernel(void)
{
    char *source;
    size_t size;
    FILE *text = open_memstream(&source, &size);
    fputs("kernel void deep(global uint16 *x, int shift) { x += get_global_id(0);\n", text);
    for (int i = 0; i < LIVE_VECTORS; i++)
        fprintf(text, "uint16 v%d = x[%d];\n", i, i);
    fputs("if (shift) printf(\"%.4000f\", 1e300);\n", text);
    for (int i = 0; i < LIVE_VECTORS; i++)
        fprintf(text, "x[shift + %d] = v%d + 1;\n", i, i);
    fputs("}", text);
    fclose(text);
    /* The harness's `build` keeps a log on the stack. */
    deep_program = new_program(source);
    CHECK(clBuildProgram(deep_program, 0, NULL, NULL, NULL, NULL));
}

static void launch_deep_kernel(void)
{
    cl_kernel kernel = new_kernel(deep_program, "deep");
    cl_mem data = new_buffer(NULL, (LIVE_VECTORS + 1) * sizeof(cl_uint16));
    cl_int shift = 1;
    SET_ARG(kernel, 0, data);
    SET_ARG(kernel, 1, shift);
    /* The queue's own thread may take a launch, but hardly all of them. */
    for (int i = 0; i < 10; i++) {
        launch(kernel, 1, 0);
        CHECK(clFinish(queue));
    }
}

static void link_and_load_a_binary(void)
{
    cl_program program = new_program(RAMP_SOURCE);
    size_t size;
    CHECK(clCompileProgram(program, 0, NULL, "-DBASE=4", 0, NULL, NULL, NULL, NULL));
    program = clLinkProgram(context, 0, NULL, NULL, 1, &program, NULL, NULL, NULL);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    expect_ramp(program, 4);
}

/* The last round finds its code in the cache, and is traced. */
static void call_from_fibers(int round)
{
    setenv("OCL_TIER", round ? "2" : "1", 1);
    if (round == 2)
        setenv("OCL_TRACE", "trace.json", 1);
    REQUIRE(freopen("printed", "w", stdout), "cannot redirect");
    on_a_fiber("the first context", open_device);
    on_a_fiber("a build", build_deep_kernel);
    on_a_fiber("the first launch", launch_deep_kernel);
    on_a_fiber("a link and a binary", link_and_load_a_binary);
}

static void every_call_fits_32_kib_of_stack(void)
{
    for (int round = 0; round < 3; round++)
        run_process(call_from_fibers, round);
}

static void build_launch_and_exit(int traced)
{
    setenv("OCL_TIER", "1", 1);
    if (traced)
        setenv("OCL_TRACE", "trace.json", 1);
    open_device();
    build_and_expect_ramp(5);
}

static void a_short_process_leaves_its_entries(void)
{
    size_t size;
    run_process(build_launch_and_exit, 0);
    run_process(build_launch_and_exit, 1);
    const char *trace = read_file("trace.json", &size);
    REQUIRE(strstr(trace, "cache lookup") && !strstr(trace, "cache write"), "the second process compiled again");
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(no_thread_before_the_first_context),
        CASE(signals_environment_and_output_stay),
        CASE(idle_threads_sleep),
        CASE(forks_never_hang),
        CASE(exit_with_work_under_way),
        CASE(another_llvm_is_loaded),
        CASE(another_llvm_shares_the_cache),
        CASE(files_are_limited_in_size),
        CASE(no_thread_can_start),
        CASE(a_launch_works_once_the_compiler_can_start),
        CASE(promotions_and_workers_come_once_threads_can_start),
        CASE(a_normal_exit_logs_no_failure),
        CASE(memory_may_not_become_executable),
        CASE(a_struct_is_larger_than_the_caller_s_stack),
        CASE(printf_ignores_the_host_s_rounding),
        CASE(the_host_traps_on_everything),
        CASE(calls_from_a_thread_s_exit_handler),
        CASE(dlclose_with_a_build_under_way),
        CASE(soak_stays_flat),
        CASE(a_pinned_caller_changes_neither_units_nor_threads),
        CASE(a_process_ends_with_the_host_s_last_thread),
        CASE(every_call_fits_32_kib_of_stack),
        CASE(a_short_process_leaves_its_entries),
    };
    return run_cases(cases, COUNT(cases), argc, argv);
}
