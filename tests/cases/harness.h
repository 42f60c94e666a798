/* Runner and helpers shared by the OpenCL stress cases.
 *
 *   cc -O2 -pthread cases.c -o cases -lOpenCL -ldl -lm
 *   cases         runs every case
 *   cases NAME    runs one
 *
 * Each case runs in a forked child, inside a scratch directory of its own, with an empty kernel
 * cache. The device is number CL_DEVICE_INDEX (default 0) of the first platform. Verdicts go to
 * stdout; whatever the runtime prints goes to stderr. */
#ifndef HARNESS_H
#define HARNESS_H

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef TIMEOUT_SECONDS
#define TIMEOUT_SECONDS 60
#endif
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SOURCE(...) #__VA_ARGS__
#define CASE(function) {#function, function}

struct test_case {
    const char *name;
    void (*run)(void);
};

/* ---- Reporting ---- */

/* Shared by the runner, the case and every process that the case starts. */
static struct report {
    atomic_int problem_count;
    char problems[4][240];
    char step[80];
    int returned;
} *report;

/* Names what the case is doing, so that a failure, crash or timeout can be placed. */
#define step(...) snprintf(report->step, sizeof report->step, __VA_ARGS__)

/* Marks the case as failed and carries on. */
__attribute__((format(printf, 1, 2))) static inline void problem(const char *format, ...)
{
    char text[sizeof report->problems[0]];
    int used = report->step[0] ? sprintf(text, "[%s] ", report->step) : 0;
    va_list args;
    va_start(args, format);
    vsnprintf(text + used, sizeof text - used, format, args);
    va_end(args);
    for (char *c = text; (c = strpbrk(c, "\r\n"));)
        *c = ' ';
    size_t slot = (size_t)atomic_fetch_add(&report->problem_count, 1);
    if (slot < COUNT(report->problems))
        strcpy(report->problems[slot], text);
}

enum { EXIT_REPORTED = 97 };
#define fail(...) (problem(__VA_ARGS__), _exit(EXIT_REPORTED))
#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
#define CHECK(call) check_status((call), #call)

static inline void check_status(cl_int status, const char *call)
{
    REQUIRE(status == CL_SUCCESS, "%.*s gave %d", (int)strcspn(call, "("), call, status);
}

static inline void expect_words(const cl_uint *got, const cl_uint *want, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (got[i] != want[i]) {
            problem("word %zu is %#x, expected %#x", i, got[i], want[i]);
            return;
        }
}

static inline void expect_bytes(const cl_uchar *got, const cl_uchar *want, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (got[i] != want[i]) {
            problem("byte %zu is %#x, expected %#x", i, got[i], want[i]);
            return;
        }
}

/* ---- Files and processes ---- */

static inline void make_dir(const char *path)
{
    REQUIRE(mkdir(path, 0700) == 0 || errno == EEXIST, "cannot create %s", path);
}

static inline void write_file(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(data, 1, size, file) == size && !fclose(file), "cannot write %s", path);
}

static inline void write_text(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

/* Returns the contents, followed by a NUL that `size` does not count. */
static inline char *read_file(const char *path, size_t *size)
{
    struct stat info;
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fstat(fileno(file), &info) == 0, "cannot read %s", path);
    char *data = calloc(info.st_size + 1, 1);
    *size = fread(data, 1, info.st_size, file);
    fclose(file);
    return data;
}

/* The absolute path of `name` in the scratch directory. */
static inline char *scratch_path(const char *name)
{
    char here[PATH_MAX], *path;
    REQUIRE(getcwd(here, sizeof here) && asprintf(&path, "%s/%s", here, name) > 0, "no path");
    return path;
}

static inline void use_cache_dir(const char *name)
{
    char *path = scratch_path(name);
    mkdir(path, 0700);
    setenv("XDG_CACHE_HOME", path, 1);
    setenv("OCL_CACHE_DIR", path, 1);
    free(path);
}

static inline void sleep_ms(long ms)
{
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

static inline void note_exit_status(int status)
{
    if (WIFSIGNALED(status))
        problem("killed by signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0 && WEXITSTATUS(status) != EXIT_REPORTED)
        problem("exited with status %d", WEXITSTATUS(status));
}

/* Runs body(argument) in a new process. The caller must not have used OpenCL. */
static inline pid_t start_process(void (*body)(int), int argument)
{
    pid_t pid = fork();
    REQUIRE(pid >= 0, "fork failed");
    if (pid == 0) {
        body(argument);
        exit(0);
    }
    return pid;
}

static inline void wait_process(pid_t pid)
{
    int status;
    REQUIRE(waitpid(pid, &status, 0) == pid, "waitpid failed");
    note_exit_status(status);
}

static inline void run_process(void (*body)(int), int argument)
{
    wait_process(start_process(body, argument));
}

/* ---- OpenCL ---- */

static _Thread_local cl_device_id device;
static _Thread_local cl_context context;
static _Thread_local cl_command_queue queue;

#define SET_ARG(kernel, index, value) CHECK(clSetKernelArg(kernel, index, sizeof(value), &(value)))
#define DEVICE_INFO(name, value) CHECK(clGetDeviceInfo(device, name, sizeof(value), &(value), NULL))

/* Gives the calling thread a context and an in-order queue. */
static inline void open_device(void)
{
    const char *setting = getenv("CL_DEVICE_INDEX");
    cl_uint index = setting ? (cl_uint)atoi(setting) : 0, count;
    cl_platform_id platform;
    cl_device_id devices[32];
    cl_int status;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, COUNT(devices), devices, &count));
    REQUIRE(index < count && index < COUNT(devices), "there is no device %u", index);
    device = devices[index];
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check_status(status, "clCreateContext");
    queue = clCreateCommandQueue(context, device, 0, &status);
    check_status(status, "clCreateCommandQueue");
}

static inline cl_program new_program(const char *source)
{
    cl_int status;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check_status(status, "clCreateProgramWithSource");
    return program;
}

/* Records a problem and returns 0 if the build fails. */
static inline int try_build(cl_program program, const char *options)
{
    cl_int status = clBuildProgram(program, 1, &device, options, NULL, NULL);
    if (status == CL_SUCCESS)
        return 1;
    char log[16384] = "";
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
    fprintf(stderr, "%s\n", log);
    problem("clBuildProgram gave %d", status);
    return 0;
}

static inline cl_program build(const char *source, const char *options)
{
    cl_program program = new_program(source);
    if (!try_build(program, options))
        _exit(EXIT_REPORTED);
    return program;
}

static inline cl_kernel new_kernel(cl_program program, const char *name)
{
    cl_int status;
    cl_kernel kernel = clCreateKernel(program, name, &status);
    check_status(status, "clCreateKernel");
    return kernel;
}

static inline cl_mem new_buffer_with(cl_mem_flags flags, void *data, size_t size)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, flags, size, data, &status);
    check_status(status, "clCreateBuffer");
    return buffer;
}

/* A buffer that holds a copy of `data`, or zeros if `data` is null. */
static inline cl_mem new_buffer(const void *data, size_t size)
{
    void *zeros = data ? NULL : calloc(size, 1);
    cl_mem buffer = new_buffer_with(CL_MEM_COPY_HOST_PTR, data ? (void *)data : zeros, size);
    free(zeros);
    return buffer;
}

static inline cl_event new_user_event(void)
{
    cl_int status;
    cl_event event = clCreateUserEvent(context, &status);
    check_status(status, "clCreateUserEvent");
    return event;
}

/* Enqueues a one-dimensional range; a `local` of 0 leaves the choice to the runtime. */
static inline void launch(cl_kernel kernel, size_t global, size_t local)
{
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, local ? &local : NULL, 0, NULL,
                                 NULL));
}

static inline void read_buffer(cl_mem buffer, void *data, size_t size)
{
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, data, 0, NULL, NULL));
}

static inline void expect_buffer(cl_mem buffer, const cl_uint *want, size_t count)
{
    cl_uint *got = malloc(count * sizeof *got);
    read_buffer(buffer, got, count * sizeof *got);
    expect_words(got, want, count);
    free(got);
}

/* For cases in which the kernel does not matter: "ramp" writes BASE + 3 * id. */
#define RAMP_SOURCE \
    "kernel void ramp(global uint *out) { uint i = get_global_id(0); out[i] = BASE + 3 * i; }\n"

/* Runs the program's "ramp" kernel, checks it and releases the program. */
static inline void expect_ramp(cl_program program, cl_uint base)
{
    cl_uint want[96];
    for (cl_uint i = 0; i < COUNT(want); i++)
        want[i] = base + 3 * i;
    cl_kernel kernel = new_kernel(program, "ramp");
    cl_mem out = new_buffer(NULL, sizeof want);
    SET_ARG(kernel, 0, out);
    launch(kernel, COUNT(want), 0);
    expect_buffer(out, want, COUNT(want));
    CHECK(clReleaseMemObject(out));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseProgram(program));
}

static inline void build_and_expect_ramp(cl_uint base)
{
    char options[32];
    snprintf(options, sizeof options, "-DBASE=%uu", base);
    expect_ramp(build(RAMP_SOURCE, options), base);
}

/* A repeatable pseudo-random word. */
static inline cl_uint noise(cl_uint seed)
{
    seed = (seed + 1) * 2654435761u;
    return seed ^ seed >> 15;
}

/* ---- Runner ---- */

static inline int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *at)
{
    (void)info, (void)kind, (void)at;
    remove(path);
    return 0;
}

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Waits for the case's process, then ends whatever is left of its process group. */
static inline void supervise(pid_t pid)
{
    double deadline = seconds_now() + TIMEOUT_SECONDS;
    siginfo_t ended = {0};
    int status = 0;
    while (!waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) && !ended.si_pid &&
           seconds_now() < deadline)
        sleep_ms(5);
    kill(-pid, SIGKILL);
    waitpid(pid, &status, 0);
    if (!ended.si_pid)
        problem("timed out after %d s", TIMEOUT_SECONDS);
    else
        note_exit_status(status);
    if (!report->returned && report->problem_count == 0)
        problem("the process ended before the case did");
}

static inline int run_case(const struct test_case *test)
{
    const char *temp = getenv("TMPDIR");
    char scratch[PATH_MAX];
    snprintf(scratch, sizeof scratch, "%s/cl-case-XXXXXX", temp && *temp ? temp : P_tmpdir);
    report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fflush(stdout);
    pid_t pid = report != MAP_FAILED && mkdtemp(scratch) ? fork() : -1;
    if (pid < 0) {
        perror("cannot start a case");
        exit(2);
    }
    if (pid == 0) {
        setpgid(0, 0);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        REQUIRE(chdir(scratch) == 0, "cannot enter the scratch directory");
        use_cache_dir("cache");
        test->run();
        report->returned = 1;
        step("process exit");
        exit(0);
    }
    setpgid(pid, pid);
    supervise(pid);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);

    size_t problems = (size_t)report->problem_count;
    printf("%s %s", problems ? "FAIL" : "PASS", test->name);
    for (size_t i = 0; i < problems && i < COUNT(report->problems); i++)
        printf("%s%s", i ? "; " : ": ", report->problems[i]);
    printf("\n");
    munmap(report, sizeof *report);
    return problems == 0;
}

static inline int run_cases(const struct test_case *cases, size_t count, int argc, char **argv)
{
    int ran = 0, passed = 0;
    for (size_t i = 0; i < count; i++)
        if (argc < 2 || strcmp(argv[1], cases[i].name) == 0) {
            ran++;
            passed += run_case(&cases[i]);
        }
    if (ran == 0) {
        fprintf(stderr, "no case is named %s; the cases are:\n", argv[1]);
        for (size_t i = 0; i < count; i++)
            fprintf(stderr, "  %s\n", cases[i].name);
        return 2;
    }
    printf("%d/%d cases pass\n", passed, ran);
    return passed != ran;
}

#endif
