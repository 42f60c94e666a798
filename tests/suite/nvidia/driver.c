/* Stands in for libcuda.so.1: one Pascal GPU with one multiprocessor.
 *
 * It is as lazy as a GPU may be. Work is done only when the host asks about it, and other streams' only if that work
 * waits for it, so a wait that is missing gives wrong bytes. Copies from or to pageable memory are refused.
 *
 * With MIX in the environment, every kernel is taken to be `mix` of api/model.rs. Otherwise launches are only printed.
 * VERSION, WATCHDOG, ASSEMBLY_MS and FIRST_CONTEXT, the result of the first cuCtxCreate, come from the environment too. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, NOT_READY = 600, SHARED_MEMORY = 48 << 10, MOST_RANGES = 1 << 14, TEXTURE_ALIGN = 512, ROW_ALIGN = 32 };

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

#ifdef STUB
#define SUCCEEDS(name) int name() { return 34; }
#else
#define SUCCEEDS(name) int name() { return 0; }
#endif
SUCCEEDS(cuInit) SUCCEEDS(cuDeviceGet) SUCCEEDS(cuCtxDestroy_v2) SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2) SUCCEEDS(cuLinkCreate_v2) SUCCEEDS(cuLinkDestroy)
SUCCEEDS(cuModuleLoadData) SUCCEEDS(cuModuleUnload) SUCCEEDS(cuModuleGetFunction) SUCCEEDS(cuFuncGetAttribute)
SUCCEEDS(cuGraphExecDestroy) SUCCEEDS(cuDestroyExternalMemory) SUCCEEDS(cuDestroyExternalSemaphore)

/* Like the real assembler, this cannot bear its exit handler running while it works. */
static _Atomic int assembling;
__attribute__((destructor)) static void end_the_assembler(void) { if (assembling) abort(); }
int cuLinkAddData_v2(void)
{
    assembling++;
    nanosleep(&(struct timespec){0, setting("ASSEMBLY_MS", 0) * 1000000L}, NULL);
    return assembling--, 0;
}
int is_assembling(void) { return assembling; }

int cuGetErrorString() { return INVALID_VALUE; }
int cuDriverGetVersion(int *version) { return *version = setting("VERSION", 12000), 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "Pascal"), 0; }
int cuDeviceGetUuid(char *uuid) { return memset(uuid, 7, 16), 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = 1 << 30, 0; }
int cuLinkComplete(void *link, const char **code, size_t *size) { return *code = "code", *size = 4, 0; }
int cuFuncSetAttribute(void *function, int attribute, int bytes) { return bytes > SHARED_MEMORY ? INVALID_VALUE : 0; }

int cuDeviceGetAttribute(int *value, int attribute)
{
    enum { ALIGNMENT = 14, KERNEL_EXEC_TIMEOUT = 17, PITCH_ALIGNMENT = 51, MOST_PITCH = 72, CAPABILITY_MAJOR = 75, SHARED_MEMORY_OPTIN = 97 };
    *value = attribute == KERNEL_EXEC_TIMEOUT ? setting("WATCHDOG", 0)
           : attribute == ALIGNMENT           ? TEXTURE_ALIGN
           : attribute == PITCH_ALIGNMENT     ? ROW_ALIGN
           : attribute == MOST_PITCH          ? 1 << 20
           : attribute == CAPABILITY_MAJOR    ? 6
           : attribute == SHARED_MEMORY_OPTIN ? SHARED_MEMORY : 1;
    return 0;
}

int cuCtxCreate_v2()
{
    static int calls;
    return calls++ == 0 ? setting("FIRST_CONTEXT", 0) : 0;
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void unlock(int *unused) { pthread_mutex_unlock(&mutex); }
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&mutex)

/* ---- Memory that the GPU can reach ---- */

static struct { char *start, *end; } ranges[MOST_RANGES];
static int range_count;

int cuMemHostRegister_v2(char *start, size_t size)
{
    LOCKED;
    ranges[range_count].start = start, ranges[range_count++].end = start + size;
    return 0;
}

int cuMemHostUnregister(char *start)
{
    LOCKED;
    for (int i = 0; i < range_count; i++)
        if (ranges[i].start == start) return ranges[i] = ranges[--range_count], 0;
    return INVALID_VALUE;
}

int cuMemAlloc_v2(char **start, size_t size)
{
    *start = memset(aligned_alloc(TEXTURE_ALIGN, size), 0xa5, size);
    return cuMemHostRegister_v2(*start, size);
}

int cuMemAllocManaged(char **start, size_t size) { return cuMemAlloc_v2(start, size); }
int cuMemHostAlloc(char **start, size_t size) { return cuMemAlloc_v2(start, size); }

/* Another API's memory is any file. It is mapped in a span of its own, and never unmapped. */
typedef struct { int type; union { int descriptor; void *others[2]; }; size_t size; } External;
static char imports[1 << 20] __attribute__((aligned(4096)));
static _Atomic size_t imported_bytes;

int cuMemFree_v2(char *start)
{
    int is_imported = start >= imports && start < imports + sizeof imports;
    return cuMemHostUnregister(start) ?: (free(is_imported ? NULL : start), 0);
}

int cuImportExternalMemory(char **start, const External *given)
{
    char *place = imports + (imported_bytes += (given->size + 4095) & ~4095) - ((given->size + 4095) & ~4095);
    *start = mmap(place, given->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, given->descriptor, 0);
    return *start == MAP_FAILED ? INVALID_VALUE : close(given->descriptor);
}

int cuExternalMemoryGetMappedBuffer(char **start, char *whole, const size_t offset_and_size[2])
{
    return cuMemHostRegister_v2(*start = whole + offset_and_size[0], offset_and_size[1]);
}

static void require_reachable(const char *start, size_t size)
{
    for (int i = 0; i < range_count; i++)
        if (ranges[i].start <= start && start + size <= ranges[i].end) return;
    fprintf(stderr, "the GPU cannot reach %zu bytes at %p\n", size, start), abort();
}

/* ---- Textures. Each is its description. ---- */

typedef struct { int type; char *start; int format; unsigned channels; size_t width, height, pitch; } Texture;

int cuTexObjectCreate(Texture **texture, const Texture *given)
{
    LOCKED;
    if ((uintptr_t)given->start % TEXTURE_ALIGN || given->pitch % ROW_ALIGN) return INVALID_VALUE;
    require_reachable(given->start, given->pitch * (given->height - 1) + given->width * given->channels);
    *texture = memcpy(malloc(sizeof *given), given, sizeof *given);
    return fputs("texture made\n", stderr), 0;
}

int cuTexObjectDestroy(Texture *texture) { return free(texture), fputs("texture destroyed\n", stderr), 0; }

/* ---- Work, in the layouts of cuda.h ---- */

typedef struct { size_t x, y, z, level; int type; char *host, *device; void *array, *reserved; size_t pitch, height; } Side;
typedef struct { Side from, to; size_t width, height, depth; } Copy;
typedef struct { char *to; size_t pitch; unsigned value, unit; size_t width, height; } Set;
typedef struct { void *function; unsigned grid[3], block[3], shared; void **parameters, **extra; } Call;
typedef struct { uint32_t *to, *from, count, by; } Mix;

typedef struct Stream Stream;
typedef struct { Stream *stream; size_t position; double time; } Event;
typedef struct {
    enum { NOTHING, COPY, SET, MIX, WAIT, STAMP, COUNT } kind;
    union { Copy copy; Set set; Mix mix; Event waited; Event *stamped; uint32_t *count; };
} Work;

/* A graph is a stream that is never run. */
struct Stream { Work *work; size_t count, done; };

static void run_until(Stream *stream, size_t position);

static void run(Work work)
{
    struct timespec now;
    switch (work.kind) {
    case NOTHING: break;
    case COPY:
        for (size_t z = 0; z < work.copy.depth; z++)
            for (size_t y = 0; y < work.copy.height; y++) {
                char *from = work.copy.from.device + (z * work.copy.from.height + y) * work.copy.from.pitch;
                char *to = work.copy.to.device + (z * work.copy.to.height + y) * work.copy.to.pitch;
                require_reachable(from, work.copy.width), require_reachable(to, work.copy.width);
                memcpy(to, from, work.copy.width);
            }
        break;
    case SET:
        for (size_t y = 0; y < work.set.height; y++)
            for (size_t x = 0; x < work.set.width; x++)
                memcpy(work.set.to + y * work.set.pitch + x * work.set.unit, &work.set.value, work.set.unit);
        break;
    case MIX:
        for (uint32_t i = 0; i < work.mix.count; i++) work.mix.to[i] = work.mix.to[i] * 3 + work.mix.from[i] + work.mix.by;
        break;
    case COUNT: ++*work.count; break;
    case WAIT: run_until(work.waited.stream, work.waited.position); break;
    case STAMP: clock_gettime(CLOCK_MONOTONIC, &now), work.stamped->time = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    }
}

static void run_until(Stream *stream, size_t position)
{
    while (stream->done < position) run(stream->work[stream->done++]);
}

static size_t append(Stream *stream, Work work)
{
    if ((stream->count & (stream->count - 1)) == 0) stream->work = realloc(stream->work, (2 * stream->count + 1) * sizeof work);
    stream->work[stream->count] = work;
    return ++stream->count;
}

static int add(Stream *stream, Work work) { LOCKED; return append(stream, work), 0; }

static Work launch(const Call *call)
{
    if (!getenv("MIX")) {
        unsigned threads = 1;
        for (int axis = 0; axis < 3; axis++) threads *= call->grid[axis] * call->block[axis];
        return fprintf(stderr, "grid %u\n", threads), (Work){NOTHING};
    }
    Mix mix;
    memcpy(&mix.to, call->parameters[0], 8), memcpy(&mix.from, call->parameters[1], 8);
    memcpy(&mix.count, call->parameters[2], 4), memcpy(&mix.by, call->parameters[3], 4);
    return (Work){MIX, .mix = mix};
}

/* ---- Streams and events ---- */

int cuStreamCreate(Stream **stream) { return *stream = calloc(1, sizeof **stream), 0; }
int cuStreamSynchronize(Stream *stream) { LOCKED; return run_until(stream, stream->count), 0; }
int cuStreamWaitEvent(Stream *stream, Event *event) { return add(stream, (Work){WAIT, .waited = *event}); }
int cuEventCreate(Event **event) { return *event = calloc(1, sizeof **event), 0; }
int cuEventSynchronize(Event *event) { LOCKED; return run_until(event->stream, event->position), 0; }
int cuEventQuery(Event *event) { return random() % 4 ? NOT_READY : cuEventSynchronize(event); }
int cuEventElapsedTime(float *time, Event *start, Event *end) { return *time = end->time - start->time, 0; }

int cuEventRecord(Event *event, Stream *stream)
{
    LOCKED;
    *event = (Event){stream, append(stream, (Work){STAMP, .stamped = event})};
    return 0;
}

int cuMemcpy3DAsync_v2(Copy *copy, Stream *stream) { return add(stream, (Work){COPY, .copy = *copy}); }

int cuMemcpyAsync(char *to, char *from, size_t size, Stream *stream)
{
    return cuMemcpy3DAsync_v2(&(Copy){{.device = from}, {.device = to}, size, 1, 1}, stream);
}

#define MEMSET(bits) \
    int cuMemsetD2D##bits##Async(char *to, size_t pitch, uint##bits##_t value, size_t width, size_t height, Stream *stream) \
    { \
        if (((uintptr_t)to | pitch) % (bits / 8)) return INVALID_VALUE; \
        return add(stream, (Work){SET, .set = {to, pitch, value, bits / 8, width, height}}); \
    } \
    int cuMemsetD##bits##Async(char *to, uint##bits##_t value, size_t count, Stream *stream) \
    { \
        return cuMemsetD2D##bits##Async(to, 0, value, count, 1, stream); \
    }
MEMSET(8) MEMSET(16) MEMSET(32)

int cuLaunchKernel(void *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth,
                   unsigned shared, Stream *stream, void **parameters)
{
    Call call = {function, {x, y, z}, {width, height, depth}, shared, parameters};
    return shared > SHARED_MEMORY ? INVALID_VALUE : add(stream, launch(&call));
}

/* ---- Another API's semaphores. Each is a file of three counts. ---- */

typedef struct { uint32_t signals_given, signals_done, waits_done; } Semaphore;

int cuImportExternalSemaphore(char **semaphore, const External *given)
{
    return cuImportExternalMemory(semaphore, &(External){.descriptor = given->descriptor, .size = sizeof(Semaphore)});
}

int cuSignalExternalSemaphoresAsync(Semaphore **semaphore, void *values, unsigned count, Stream *stream)
{
    (*semaphore)->signals_given++;
    return add(stream, (Work){COUNT, .count = &(*semaphore)->signals_done});
}

int cuWaitExternalSemaphoresAsync(Semaphore **semaphore, void *values, unsigned count, Stream *stream)
{
    return add(stream, (Work){COUNT, .count = &(*semaphore)->waits_done});
}

/* ---- Graphs. A node is its place, from 1 on. ---- */

#define NODE(name, type, work) \
    int cuGraphAdd##name##Node(size_t *node, Stream *graph, size_t *after, size_t count, type *given) \
    { \
        return (count ? *after : 0) != graph->count ? INVALID_VALUE : (*node = append(graph, work), 0); \
    }
NODE(Kernel, Call, launch(given))
NODE(Memcpy, Copy, ((Work){COPY, .copy = *given}))
NODE(Memset, Set, ((Work){SET, .set = *given}))

int cuGraphCreate(Stream **graph) { return cuStreamCreate(graph); }
int cuGraphDestroy(Stream *graph) { return free(graph->work), free(graph), 0; }
int cuGraphInstantiate_v2(Stream **executable, Stream *graph) { return *executable = graph, 0; }
int cuGraphExecKernelNodeSetParams(Stream *graph, size_t node, Call *call) { return graph->work[node - 1] = launch(call), 0; }

int cuGraphLaunch(Stream *graph, Stream *stream)
{
    fputs("graph\n", stderr);
    for (size_t node = 0; node < graph->count; node++) add(stream, graph->work[node]);
    return 0;
}
