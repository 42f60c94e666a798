// Times the kernels of kernels.cl on an OpenCL device, or those of kernels.ispc if the device is named `ispc`.
// An OpenCL row is right if it agrees with ispc's. Run it in this folder.
#include "../rows.h"

#include <math.h>
#include <omp.h>
#include <stdint.h>

#include "kernels_ispc.h"
#include "sizes.h"

typedef struct Quad Quad;

/* ---- ispc's tasks, on OpenMP's threads. A launch ends before it returns, so one place holds its arguments. ---- */

typedef void Task(void *arguments, int thread, int threads, int task, int tasks, int x, int y, int z, int nx, int ny, int nz);

void *ISPCAlloc(void **handle, int64_t bytes, int32_t align) {
    static _Alignas(64) char arguments[1024];
    return arguments;
}

void ISPCLaunch(void **handle, Task *task, void *arguments, int tasks, int ny, int nz) {
#pragma omp parallel for schedule(static)
    for (int i = 0; i < tasks; i++) task(arguments, omp_get_thread_num(), omp_get_num_threads(), i, tasks, i, 0, 0, tasks, 1, 1);
}

void ISPCSync(void *handle) {}

/* ---- What the rows share. ---- */

// The same contents for both sides.
typedef struct { void *host; cl_mem device; size_t bytes; } Array;

static int on_ispc;

// The margins let ispc load a whole gang at an edge.
static Array array(size_t bytes) { return (Array){(char *)memset(aligned_alloc(64, bytes + 128), 0, bytes + 128) + 64, NULL, bytes}; }

static cl_mem uploaded(Array *array) {
    if (!array->device) array->device = MADE(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, array->bytes, array->host, &status));
    return array->device;
}

static void *downloaded(Array array) {
    void *copy = malloc(array.bytes);
    CHECK(clEnqueueReadBuffer(queue, array.device, CL_TRUE, 0, array.bytes, copy, NONE));
    return copy;
}

#define KERNEL(name) ({ static cl_kernel made_once; made_once = made_once ?: MADE(clCreateKernel(program, name, &status)); })
#define BUFFERS(kernel, ...) set_buffers(kernel, (Array *[]){__VA_ARGS__, NULL})

static cl_kernel set_buffers(cl_kernel kernel, Array **arrays) {
    for (int i = 0; arrays[i]; i++) ARG(kernel, i, uploaded(arrays[i]));
    return kernel;
}

static void launch(cl_kernel kernel, size_t items) { CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, NONE)); }

static float between(float low, float high) { return low + (high - low) * drand48(); }
static Quad point_within(float reach, float w) { return (Quad){between(-reach, reach), between(-reach, reach), between(-reach, reach), w}; }

// The two round differently, so a ray that grazes an edge may hit on one side alone.
static int floats_agree(Array array) {
    float *ours = downloaded(array), *theirs = array.host;
    size_t count = array.bytes / sizeof *ours, differing = 0;
    for (size_t i = 0; i < count; i++) differing += !(fabsf(ours[i] - theirs[i]) <= 1e-3f * fmaxf(1, fabsf(theirs[i])));
    return differing <= count / 8192;
}

/* ---- Culling. The camera looks along z, and sees three quarters of the spheres or a twentieth. ---- */

static Array visible, visible_count, spheres, planes;

static void make_view(float slope) {
    visible = array(SPHERES * sizeof(int)), visible_count = array(64), spheres = array(SPHERES * sizeof(Quad)), planes = array(6 * sizeof(Quad));
    for (int i = 0; i < SPHERES; i++) ((Quad *)spheres.host)[i] = point_within(100, between(0.5f, 2));
    float c = 1 / hypotf(1, slope), s = slope * c;
    Quad sides[] = {{c, 0, s, 100 * s}, {-c, 0, s, 100 * s}, {0, c, s, 100 * s}, {0, -c, s, 100 * s}, {0, 0, 1, 99}, {0, 0, -1, 100}};
    memcpy(planes.host, sides, sizeof sides);
}

static void make_wide_view(void) { make_view(1.3f); }
static void make_narrow_view(void) { make_view(0.18f); }

static void cull(void) {
    if (on_ispc) return *(int *)visible_count.host = 0, ispc_cull(visible.host, visible_count.host, spheres.host, planes.host);
    CHECK(clEnqueueFillBuffer(queue, uploaded(&visible_count), &(int){0}, sizeof(int), 0, sizeof(int), NONE));
    launch(BUFFERS(KERNEL("cull"), &visible, &visible_count, &spheres, &planes), SPHERES);
}

// The order is free, and a sphere that touches a plane may fall either way.
static int same_are_visible(void) {
    int *balance = calloc(SPHERES, sizeof(int)), *ours = downloaded(visible), differing = 0;
    for (int i = *(int *)downloaded(visible_count); i--;) balance[ours[i]]++;
    for (int i = *(int *)visible_count.host; i--;) balance[((int *)visible.host)[i]]--;
    for (int i = 0; i < SPHERES; i++) differing += abs(balance[i]);
    return differing <= 2;
}

/* ---- Cloth. A round is four steps on a grid, or one step for each of four batches of links, from the same start. ---- */

enum { POINTS = CLOTH_SIDE * CLOTH_SIDE, BATCH = POINTS / 2 };
typedef struct { int a, b; float rest, stiffness; } Link;
static Array crumpled, cloth[2], links;

static void make_cloth(void) {
    crumpled = array(POINTS * sizeof(Quad)), cloth[0] = array(crumpled.bytes), cloth[1] = array(crumpled.bytes);
    links = array(4 * BATCH * sizeof(Link));
    Link *next[4];
    for (int batch = 0; batch < 4; batch++) next[batch] = (Link *)links.host + batch * BATCH;
    for (int i = 0; i < POINTS; i++) {
        int x = i % CLOTH_SIDE, y = i / CLOTH_SIDE;
        Quad off = point_within(0.2f, 0);
        ((Quad *)crumpled.host)[i] = (Quad){x + off.x, y + off.y, off.z, between(0.5f, 1)};
        // The links that join opposite edges are slack.
        *next[x % 2]++ = (Link){i, y * CLOTH_SIDE + (x + 1) % CLOTH_SIDE, 1, x + 1 < CLOTH_SIDE ? 0.9f : 0};
        *next[2 + y % 2]++ = (Link){i, (i + CLOTH_SIDE) % POINTS, 1, y + 1 < CLOTH_SIDE ? 0.9f : 0};
    }
}

static void relax_grid(void) {
    for (int step = 0; step < 4; step++) {
        Array *from = step ? &cloth[step % 2] : &crumpled, *to = &cloth[1 - step % 2];
        if (on_ispc) { ispc_relax_grid(to->host, from->host, 1); continue; }
        cl_kernel kernel = BUFFERS(KERNEL("relax_grid"), to, from);
        ARG(kernel, 2, 1.0f);
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){CLOTH_SIDE, CLOTH_SIDE}, NULL, NONE));
    }
}

static void relax_links(void) {
    if (on_ispc) memcpy(cloth[0].host, crumpled.host, crumpled.bytes);
    else CHECK(clEnqueueCopyBuffer(queue, uploaded(&crumpled), uploaded(&cloth[0]), 0, 0, crumpled.bytes, NONE));
    for (int first = 0; first < 4 * BATCH; first += BATCH) {
        if (on_ispc) { ispc_relax_links(cloth[0].host, links.host, first); continue; }
        cl_kernel kernel = BUFFERS(KERNEL("relax_links"), &cloth[0], &links);
        ARG(kernel, 2, first);
        launch(kernel, BATCH);
    }
}

static int cloth_agrees(void) { return floats_agree(cloth[0]); }

/* ---- Skinning, with four bones to a vertex. ---- */

static Array posed, rest, joints, weights, bones;

static void make_mesh(void) {
    posed = array(VERTICES * 2 * sizeof(Quad)), rest = array(posed.bytes), joints = array(VERTICES * 4);
    weights = array(VERTICES * sizeof(Quad)), bones = array(BONES * 3 * sizeof(Quad));
    for (int i = 0; i < VERTICES * 2; i++) ((Quad *)rest.host)[i] = point_within(1, 0);
    for (int i = 0; i < VERTICES * 4; i++) ((uint8_t *)joints.host)[i] = lrand48() % BONES, ((float *)weights.host)[i] = between(0.1f, 0.4f);
    for (int i = 0; i < BONES * 12; i++) ((float *)bones.host)[i] = (i % 12 % 5 == 0) + between(-0.3f, 0.3f);
}

static void skin(void) {
    if (on_ispc) return ispc_skin(posed.host, rest.host, joints.host, weights.host, bones.host);
    launch(BUFFERS(KERNEL("skin"), &posed, &rest, &joints, &weights, &bones), VERTICES);
}

static int mesh_agrees(void) { return floats_agree(posed); }

/* ---- A radix sort of 32-bit keys, in four passes. ---- */

static Array unsorted, keys[2], counts;

static void make_keys(void) {
    unsorted = array(KEYS * 4), keys[0] = array(KEYS * 4), keys[1] = array(KEYS * 4), counts = array(CHUNKS * DIGITS * 4);
    for (int i = 0; i < KEYS; i++) ((uint32_t *)unsorted.host)[i] = mrand48();
}

static void sort(void) {
    for (int pass = 0; pass < 4; pass++) {
        Array *from = pass ? &keys[pass % 2] : &unsorted, *to = &keys[1 - pass % 2];
        if (on_ispc) { ispc_sort_pass(to->host, from->host, counts.host, 8 * pass); continue; }
        cl_kernel count = BUFFERS(KERNEL("count_digits"), &counts, from), move = BUFFERS(KERNEL("move_keys"), to, from, &counts);
        ARG(count, 2, 8 * pass);
        ARG(move, 3, 8 * pass);
        launch(count, CHUNKS);
        CHECK(clEnqueueNDRangeKernel(queue, BUFFERS(KERNEL("place_digits"), &counts), 1, NULL, &(size_t){DIGITS}, &(size_t){DIGITS}, NONE));
        launch(move, CHUNKS);
    }
}

static int keys_agree(void) { return !memcmp(downloaded(keys[0]), keys[0].host, keys[0].bytes); }

/* ---- Lines of sight through scattered triangles, in a tree that is split at medians. ---- */

static Array distances, rays, nodes, triangles;
static int node_count, split_axis;

static int along_axis(const void *a, const void *b) {
    float first = ((const float *)a)[split_axis], second = ((const float *)b)[split_axis];
    return (first > second) - (first < second);
}

static void build_tree(struct Node *node, int first, int count, int depth) {
    struct Triangle *own = (struct Triangle *)triangles.host + first;
    *node = (struct Node){{INFINITY, INFINITY, INFINITY}, first, {-INFINITY, -INFINITY, -INFINITY}, count};
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < 3; axis++) {
            float corner = (&own[i].corner.x)[axis], edge1 = (&own[i].edge1.x)[axis], edge2 = (&own[i].edge2.x)[axis];
            node->low[axis] = fminf(node->low[axis], corner + fminf(0, fminf(edge1, edge2)));
            node->high[axis] = fmaxf(node->high[axis], corner + fmaxf(0, fmaxf(edge1, edge2)));
        }
    if (count <= 2) return;
    split_axis = depth % 3;
    qsort(own, count, sizeof *own, along_axis);
    node->first = node_count, node->count = 0, node_count += 2;
    build_tree((struct Node *)nodes.host + node->first, first, count / 2, depth + 1);
    build_tree((struct Node *)nodes.host + node->first + 1, first + count / 2, count - count / 2, depth + 1);
}

static void make_scene(void) {
    distances = array(RAYS * sizeof(float)), rays = array(RAYS * sizeof(struct Ray));
    nodes = array(TRIANGLES * sizeof(struct Node)), triangles = array(TRIANGLES * sizeof(struct Triangle));
    for (int i = 0; i < RAYS; i++) ((struct Ray *)rays.host)[i] = (struct Ray){point_within(50, 0), point_within(1, 30)};
    for (int i = 0; i < TRIANGLES; i++)
        ((struct Triangle *)triangles.host)[i] = (struct Triangle){point_within(50, 0), point_within(3, 0), point_within(3, 0)};
    node_count = 1;
    build_tree(nodes.host, 0, TRIANGLES, 0);
}

static void trace(void) {
    if (on_ispc) return ispc_trace(distances.host, rays.host, nodes.host, triangles.host);
    launch(BUFFERS(KERNEL("trace"), &distances, &rays, &nodes, &triangles), RAYS);
}

// A camera looks into the same scene. Each 16 rays are a square of its picture.
static void make_camera(void) {
    make_scene();
    int side = sqrt(RAYS);
    for (int i = 0; i < RAYS; i++) {
        int square = i / 16, x = square % (side / 4) * 4 + i % 4, y = square / (side / 4) * 4 + i % 16 / 4;
        ((struct Ray *)rays.host)[i] = (struct Ray){{0, 0, -100, 0}, {(x + 0.5f) / side - 0.5f, (y + 0.5f) / side - 0.5f, 1, 200}};
    }
}

static void trace_packets(void) {
    if (on_ispc) return ispc_trace_packets(distances.host, rays.host, nodes.host, triangles.host);
    launch(BUFFERS(KERNEL("trace_packets"), &distances, &rays, &nodes, &triangles), RAYS);
}

static int hits_agree(void) { return floats_agree(distances); }

/* ---- A block of stereo sound, from looping voices at up to an octave above or below their own pitch. ---- */

enum { SOUNDS = 32, SOUND_SAMPLES = 8192 };
static Array block, voices, samples;

static void make_voices(void) {
    block = array(FRAMES * 2 * sizeof(float)), voices = array(VOICES * sizeof(struct Voice));
    samples = array(SOUNDS * SOUND_SAMPLES * sizeof(float));
    for (int i = 0; i < SOUNDS * SOUND_SAMPLES; i++)
        ((float *)samples.host)[i] = sin(2 * M_PI * (1 + i / SOUND_SAMPLES) * (i % SOUND_SAMPLES) / (SOUND_SAMPLES - 1));
    for (int i = 0; i < VOICES; i++)
        ((struct Voice *)voices.host)[i] = (struct Voice){i % SOUNDS * SOUND_SAMPLES, SOUND_SAMPLES - 1, between(0, SOUND_SAMPLES - 1),
                                                          exp2f(between(-1, 1)), between(0, 1), between(0, 1)};
}

static void mix_voices(void) {
    if (on_ispc) return ispc_mix_voices(block.host, voices.host, samples.host);
    launch(BUFFERS(KERNEL("mix_voices"), &block, &voices, &samples), FRAMES);
}

static int sound_agrees(void) { return floats_agree(block); }

static const struct Row { const char *name; void (*make)(void), (*work)(void); int (*agrees)(void); } ROWS[] = {
    {"cull_dense", make_wide_view, cull, same_are_visible},
    {"cull_sparse", make_narrow_view, cull, same_are_visible},
    {"cloth_grid", make_cloth, relax_grid, cloth_agrees},
    {"cloth_links", make_cloth, relax_links, cloth_agrees},
    {"skinning", make_mesh, skin, mesh_agrees},
    {"radix_sort", make_keys, sort, keys_agree},
    {"rays", make_scene, trace, hits_agree},
    {"ray_packets", make_camera, trace_packets, hits_agree},
    {"voices", make_voices, mix_voices, sound_agrees},
}, *row;

static void one_round(void) {
    row->work();
    if (!on_ispc) CHECK(clFinish(queue));
}

int main(int argc, char **argv) {
    int times_ispc = argc > 2 && !strcmp(argv[1], "ispc");
    if (!times_ispc) open_device(argc, argv, "#include \"kernels.cl\"", "-I .");
    for (row = ROWS; row < ROWS + sizeof ROWS / sizeof *ROWS; row++) {
        if (!is_wanted(row->name, argc, argv)) continue;
        srand48(1);
        row->make();
        on_ispc = times_ispc;
        double us = median_us(one_round, atof(argv[2]));
        on_ispc = 1;
        one_round();
        report(row->name, us, times_ispc || row->agrees());
    }
}
