// Times what an engine asks of a runtime besides one hot kernel, and checks the results.
#include "rows.h"

#include <pthread.h>
#include <stdint.h>

enum { WIDTH = 1920, HEIGHT = 1080, PIXELS = WIDTH * HEIGHT, FRAME = 4 * PIXELS, SMALL = 256, STEPS = 200, LANES = 4 };

static const char *SOURCE =
    "kernel void add(global uint *x, uint by) { x[get_global_id(0)] += by; }\n"
    "kernel void invert(global uint *to, global const uint *from) { to[get_global_id(0)] = ~from[get_global_id(0)]; }\n"
    "kernel void unpack(global float4 *to, global const uchar4 *from) {\n"
    "    to[get_global_id(0)] = convert_float4(from[get_global_id(0)]) / 255; }\n"
    "kernel void expose(global float4 *to, global const float4 *from, float gain) {\n"
    "    to[get_global_id(0)] = from[get_global_id(0)] * gain; }\n"
    "kernel void curve(global float4 *to, global const float4 *from) {\n"
    "    float4 c = from[get_global_id(0)]; to[get_global_id(0)] = c * c * (3 - 2 * c); }\n"
    "kernel void soften(global float4 *to, global const float4 *from, int step, int count) {\n"
    "    int i = get_global_id(0);\n"
    "    to[i] = (from[max(i - step, 0)] + 2 * from[i] + from[min(i + step, count - 1)]) / 4; }\n"
    "kernel void pack(global uchar4 *to, global const float4 *from) {\n"
    "    to[get_global_id(0)] = convert_uchar4_sat_rte(from[get_global_id(0)] * 255); }\n";

static cl_command_queue timed_queue, any_order, lanes[LANES];
static cl_kernel add, invert, lane_add[LANES], pass[6];
static cl_mem small, lane_small[LANES], frame[4], image[2], stage[5], pinned_buffer[4];
static uint32_t *host, *back, *pinned[4], added, lane_added;

static const size_t ORIGIN[3], WHOLE[3] = {WIDTH, HEIGHT, 1};

static cl_mem buffer(cl_mem_flags flags, size_t bytes, void *from) { return MADE(clCreateBuffer(context, flags, bytes, from, &status)); }
static cl_kernel kernel(const char *name) { return MADE(clCreateKernel(program, name, &status)); }

static void launch(cl_command_queue on, cl_kernel which, size_t items, cl_event *event) {
    CHECK(clEnqueueNDRangeKernel(on, which, 1, NULL, &items, NULL, 0, NULL, event));
}

static void touch(cl_mem memory) { // so that a lazy runtime must really put it on the device
    ARG(invert, 0, memory), ARG(invert, 1, small);
    launch(queue, invert, 1, NULL);
    CHECK(clFinish(queue));
}

static uint32_t last_word(cl_mem memory, size_t bytes) {
    uint32_t word;
    CHECK(clEnqueueReadBuffer(queue, memory, CL_TRUE, bytes - 4, 4, &word, NONE));
    return word;
}

/* ---- Rows. Each is one timed round, and has a check that runs after the last round. ---- */

static int small_adds_up(void) { return last_word(small, 4 * SMALL) == added; }
static int back_is_host(void) { return !memcmp(back + 1, host + 1, FRAME - 4); }
static int back_is_inverted(void) { return back[PIXELS - 1] == ~host[PIXELS - 1] && back[7] == ~host[7]; }
static int frame_is_host(void) { return last_word(frame[1], FRAME) == host[PIXELS - 1]; }

static void launches(void) {
    for (uint32_t i = 0; i < STEPS; i++) ARG(add, 1, i), launch(queue, add, SMALL, NULL), added += i;
    CHECK(clFinish(queue));
}

static void launches_flushed(void) {
    for (uint32_t i = 0; i < STEPS; i++) {
        ARG(add, 1, i), launch(queue, add, SMALL, NULL), added += i;
        CHECK(clFlush(queue));
    }
    CHECK(clFinish(queue));
}

static void launches_profiled(void) {
    cl_event events[STEPS];
    cl_ulong end;
    for (uint32_t i = 0; i < STEPS; i++) ARG(add, 1, i), launch(timed_queue, add, SMALL, &events[i]), added += i;
    CHECK(clFinish(timed_queue));
    for (int i = 0; i < STEPS; i++) {
        CHECK(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
        CHECK(clReleaseEvent(events[i]));
    }
}

static void launch_polled(void) {
    cl_event event;
    cl_int state;
    ARG(add, 1, 1u), launch(queue, add, SMALL, &event), added++;
    CHECK(clFlush(queue));
    do CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
    while (state > CL_COMPLETE);
    CHECK(clReleaseEvent(event));
}

static void launches_across_queues(void) {
    cl_event before = NULL, after;
    size_t items = SMALL;
    for (uint32_t i = 0; i < STEPS; i++, before = after) {
        ARG(add, 1, i), added += i;
        CHECK(clEnqueueNDRangeKernel(lanes[i % 2], add, 1, NULL, &items, NULL, !!before, before ? &before : NULL, &after));
        CHECK(clFlush(lanes[i % 2]));
        if (before) CHECK(clReleaseEvent(before));
    }
    CHECK(clWaitForEvents(1, &after));
    CHECK(clReleaseEvent(after));
}

static int lanes_add_up(void) {
    for (int lane = 0; lane < LANES; lane++) if (last_word(lane_small[lane], 4 * SMALL) != lane_added) return 0;
    return 1;
}

static void launches_any_order(void) {
    for (int i = 0; i < STEPS / LANES; i++, lane_added++) {
        for (int lane = 0; lane < LANES; lane++) launch(any_order, lane_add[lane], SMALL, NULL);
        CHECK(clEnqueueBarrierWithWaitList(any_order, NONE));
    }
    CHECK(clFinish(any_order));
}

static void *lane_thread(void *which) {
    intptr_t lane = (intptr_t)which;
    for (int i = 0; i < STEPS; i++) launch(lanes[lane], lane_add[lane], SMALL, NULL);
    CHECK(clFinish(lanes[lane]));
    return NULL;
}

static void launches_from_threads(void) {
    pthread_t threads[LANES];
    for (intptr_t lane = 0; lane < LANES; lane++) pthread_create(&threads[lane], NULL, lane_thread, (void *)lane);
    for (int lane = 0; lane < LANES; lane++) pthread_join(threads[lane], NULL);
    lane_added += STEPS;
}

static void mixed_commands(void) { // uniforms up, a clear, a launch and a copy, as in a frame
    static const uint32_t zero;
    for (uint32_t i = 0; i < STEPS / 4; i++) {
        CHECK(clEnqueueWriteBuffer(queue, frame[2], CL_FALSE, 0, 256, host, NONE));
        CHECK(clEnqueueFillBuffer(queue, frame[3], &zero, 4, 0, 4096, NONE));
        ARG(add, 1, i), launch(queue, add, SMALL, NULL), added += i;
        CHECK(clEnqueueCopyBuffer(queue, small, frame[3], 0, 0, 4 * SMALL, NONE));
    }
    CHECK(clFinish(queue));
}

static void small_exchange(void) { // an audio block: in, process, out
    uint32_t block[SMALL];
    for (int i = 0; i < SMALL; i++) block[i] = added;
    CHECK(clEnqueueWriteBuffer(queue, small, CL_FALSE, 0, sizeof block, block, NONE));
    ARG(add, 1, 1u), launch(queue, add, SMALL, NULL), added++;
    CHECK(clEnqueueReadBuffer(queue, small, CL_TRUE, 0, sizeof block, block, NONE));
}

static void temporary(size_t bytes) {
    cl_mem memory = buffer(CL_MEM_READ_WRITE, bytes, NULL);
    touch(memory);
    CHECK(clReleaseMemObject(memory));
}
static void temporary_small(void) { temporary(4096); }
static void temporary_frame(void) { temporary(FRAME); }

static void new_kernel(void) {
    cl_kernel fresh = kernel("add");
    ARG(fresh, 0, small), ARG(fresh, 1, 1u), launch(queue, fresh, SMALL, NULL), added++;
    CHECK(clFinish(queue));
    CHECK(clReleaseKernel(fresh));
}

static void upload(void) { CHECK(clEnqueueWriteBuffer(queue, frame[1], CL_TRUE, 0, FRAME, host, NONE)); touch(frame[1]); }
static void upload_pinned(void) { CHECK(clEnqueueWriteBuffer(queue, frame[1], CL_TRUE, 0, FRAME, pinned[0], NONE)); touch(frame[1]); }
static void download(void) { touch(frame[0]); CHECK(clEnqueueReadBuffer(queue, frame[0], CL_TRUE, 0, FRAME, back, NONE)); }

static void mapped(void) {
    touch(frame[0]);
    uint32_t *words = MADE(clEnqueueMapBuffer(queue, frame[0], CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, FRAME, NONE, &status));
    back[PIXELS - 1] = ~words[PIXELS - 1], back[7] = ~words[7];
    CHECK(clEnqueueUnmapMemObject(queue, frame[0], words, NONE));
}

static void copy(void) { CHECK(clEnqueueCopyBuffer(queue, frame[0], frame[1], 0, 0, FRAME, NONE)); touch(frame[1]); }
static void fill(void) { CHECK(clEnqueueFillBuffer(queue, frame[1], &host[PIXELS - 1], 4, 0, FRAME, NONE)); touch(frame[1]); }

static void copy_rectangle(void) { // the right half of a frame
    size_t from[3] = {2 * WIDTH}, region[3] = {2 * WIDTH, HEIGHT, 1};
    CHECK(clEnqueueCopyBufferRect(queue, frame[0], frame[1], from, from, region, 4 * WIDTH, 0, 4 * WIDTH, 0, NONE));
    touch(frame[1]);
}

static void image_trip(void) {
    CHECK(clEnqueueWriteImage(queue, image[0], CL_FALSE, ORIGIN, WHOLE, 0, 0, host, NONE));
    CHECK(clEnqueueCopyImage(queue, image[0], image[1], ORIGIN, ORIGIN, WHOLE, NONE));
    CHECK(clEnqueueCopyImageToBuffer(queue, image[1], frame[1], ORIGIN, WHOLE, 0, NONE));
    touch(frame[1]);
}

static void stream(void) { // eight frames up, through a kernel and down, on two queues with pinned memory
    for (int i = 0; i < 8; i++) {
        int lane = i % 2;
        CHECK(clEnqueueWriteBuffer(lanes[lane], stage[lane], CL_FALSE, 0, FRAME, pinned[lane], NONE));
        ARG(invert, 0, frame[2 + lane]), ARG(invert, 1, stage[lane]), launch(lanes[lane], invert, PIXELS, NULL);
        CHECK(clEnqueueReadBuffer(lanes[lane], frame[2 + lane], CL_FALSE, 0, FRAME, pinned[2 + lane], NONE));
        CHECK(clFlush(lanes[lane]));
    }
    CHECK(clFinish(lanes[0]));
    CHECK(clFinish(lanes[1]));
    back[PIXELS - 1] = pinned[3][PIXELS - 1], back[7] = pinned[2][7];
}

static void six_passes(void) { // a post-processing chain, written pass by pass
    for (int i = 0; i < 6; i++) launch(queue, pass[i], PIXELS, NULL);
    CHECK(clFinish(queue));
}

static double curved(int pixel, int channel) {
    double c = ((uint8_t *)host)[4 * pixel + channel] / 255.0 * 0.75;
    return c * c * (3 - 2 * c);
}

static int passes_are_right(void) {
    CHECK(clEnqueueReadBuffer(queue, frame[1], CL_TRUE, 0, FRAME, back, NONE));
    for (int pixel = 2 * WIDTH; pixel < PIXELS - 2 * WIDTH; pixel += 997) {
        double sum = 0;
        for (int y = -1; y <= 1; y++)
            for (int x = -1; x <= 1; x++) sum += (2 - abs(x)) * (2 - abs(y)) * curved(pixel + y * WIDTH + x, pixel % 4);
        if (abs(((uint8_t *)back)[4 * pixel + pixel % 4] - (int)(sum / 16 * 255 + 0.5)) > 1) return 0;
    }
    return 1;
}

#define ROW(name, check) {#name, name, check}
static const struct { const char *name; void (*round)(void); int (*check)(void); } ROWS[] = {
    ROW(launches, small_adds_up), ROW(launches_flushed, small_adds_up), ROW(launches_profiled, small_adds_up),
    ROW(launch_polled, small_adds_up), ROW(launches_across_queues, small_adds_up), ROW(launches_any_order, lanes_add_up),
    ROW(launches_from_threads, lanes_add_up), ROW(mixed_commands, small_adds_up), ROW(small_exchange, small_adds_up),
    ROW(temporary_small, small_adds_up), ROW(temporary_frame, small_adds_up), ROW(new_kernel, small_adds_up),
    ROW(upload, frame_is_host), ROW(upload_pinned, frame_is_host), ROW(download, back_is_host), ROW(mapped, back_is_inverted),
    ROW(copy, frame_is_host), ROW(fill, frame_is_host), ROW(copy_rectangle, frame_is_host), ROW(image_trip, frame_is_host),
    ROW(stream, back_is_inverted), ROW(six_passes, passes_are_right),
};

/* ---- Set-up ---- */

static void make_objects(void) {
    static uint32_t zeros[SMALL];
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = WIDTH, .image_height = HEIGHT};
    timed_queue = MADE(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &status));
    any_order = MADE(clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, &status));
    host = malloc(FRAME), back = malloc(FRAME);
    for (uint32_t i = 0; i < PIXELS; i++) host[i] = (i + 1) * 2654435761u;
    small = buffer(CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros);
    add = kernel("add"), invert = kernel("invert"), ARG(add, 0, small);
    for (int i = 0; i < LANES; i++) {
        lanes[i] = MADE(clCreateCommandQueue(context, device, 0, &status));
        lane_small[i] = buffer(CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros);
        lane_add[i] = kernel("add"), ARG(lane_add[i], 0, lane_small[i]), ARG(lane_add[i], 1, 1u);
        frame[i] = buffer(CL_MEM_COPY_HOST_PTR, FRAME, host);
        pinned_buffer[i] = buffer(CL_MEM_ALLOC_HOST_PTR, FRAME, NULL);
        pinned[i] = MADE(clEnqueueMapBuffer(queue, pinned_buffer[i], CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, FRAME, NONE, &status));
        memcpy(pinned[i], host, FRAME);
    }
    for (int i = 0; i < 2; i++) image[i] = MADE(clCreateImage(context, CL_MEM_READ_WRITE, &format, &desc, NULL, &status));
    const char *passes[6] = {"unpack", "expose", "curve", "soften", "soften", "pack"};
    for (int i = 0; i < 5; i++) stage[i] = buffer(CL_MEM_READ_WRITE, 4 * FRAME, NULL);
    for (int i = 0; i < 6; i++)
        pass[i] = kernel(passes[i]), ARG(pass[i], 0, i < 5 ? stage[i] : frame[1]), ARG(pass[i], 1, i ? stage[i - 1] : frame[0]);
    ARG(pass[1], 2, 0.75f), ARG(pass[3], 2, 1), ARG(pass[3], 3, PIXELS), ARG(pass[4], 2, WIDTH), ARG(pass[4], 3, PIXELS);
}

int main(int argc, char **argv) {
    static const uint32_t zero;
    open_device(argc, argv, SOURCE, "");
    make_objects();
    for (size_t row = 0; row < sizeof ROWS / sizeof *ROWS; row++) {
        if (!is_wanted(ROWS[row].name, argc, argv)) continue;
        memset(back, 0, FRAME); // so that no check passes on an earlier row's work
        CHECK(clEnqueueFillBuffer(queue, frame[1], &zero, 4, 0, FRAME, NONE));
        CHECK(clFinish(queue));
        double us = median_us(ROWS[row].round, atof(argv[2]));
        report(ROWS[row].name, us, ROWS[row].check());
    }
    return 0;
}
