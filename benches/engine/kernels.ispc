// The work of kernels.cl, on the same data, as one would write it for ispc. Each `export` shares it out as tasks.
#include "sizes.h"

#define TASKS 16

typedef float<3> float3;
struct Quad { float x, y, z, w; };

static inline float3 xyz(Quad quad) { float3 v = {quad.x, quad.y, quad.z}; return v; }
static inline Quad with_w(float3 v, float w) { Quad quad = {v.x, v.y, v.z, w}; return quad; }
static inline float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline float length(float3 v) { return sqrt(dot(v, v)); }

static inline float3 cross(float3 a, float3 b) {
    float3 v = {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
    return v;
}

// A gang's neighbouring quads move with shuffles, which are quicker than gathers and scatters.
static inline Quad load_quads(uniform Quad *uniform first) {
    Quad quad;
    aos_to_soa4((uniform float *uniform)first, &quad.x, &quad.y, &quad.z, &quad.w);
    return quad;
}

static inline void store_quads(uniform Quad *uniform first, Quad quad) {
    soa_to_aos4(quad.x, quad.y, quad.z, quad.w, (uniform float *uniform)first);
}

// The start of each gang's part of this task's share.
#define for_gangs(first, total) \
    for (uniform int first = taskIndex * ((total) / TASKS); first < (taskIndex + 1) * ((total) / TASKS); first += programCount)

task void cull_some(uniform int visible[], uniform int count[], uniform Quad spheres[], uniform Quad planes[]) {
    uniform int kept[SPHERES / TASKS + programCount], found = 0;
    for_gangs(first, SPHERES) {
        Quad sphere = load_quads(spheres + first);
        bool inside = true;
        for (uniform int p = 0; p < 6; p++) inside &= dot(xyz(planes[p]), xyz(sphere)) + planes[p].w > -sphere.w;
        if (inside) found += packed_store_active(kept + found, first + programIndex);
    }
    memcpy(visible + atomic_add_global(count, found), kept, found * sizeof(uniform int));
}

export void ispc_cull(uniform int visible[], uniform int count[], uniform Quad spheres[], uniform Quad planes[]) {
    launch[TASKS] cull_some(visible, count, spheres, planes);
}

// The host leaves room for one point before the first and after the last.
task void relax_rows(uniform Quad next[], uniform Quad points[], uniform float spacing) {
    for_gangs(first, CLOTH_SIDE * CLOTH_SIDE) {
        uniform int y = first / CLOTH_SIDE;
        int x = first % CLOTH_SIDE + programIndex;
        Quad point = load_quads(points + first);
        float3 pull = 0;
        for (uniform int dy = -1; dy <= 1; dy++) {
            if (y + dy < 0 || y + dy >= CLOTH_SIDE) continue;
#pragma unroll
            for (uniform int dx = -1; dx <= 1; dx++) {
                if (dx == 0 && dy == 0) continue;
                float3 apart = xyz(load_quads(points + first + dy * CLOTH_SIDE + dx)) - xyz(point);
                uniform float rest = dx != 0 && dy != 0 ? spacing * 1.41421356f : spacing;
                if (x + dx >= 0 && x + dx < CLOTH_SIDE) pull += apart * (1 - rest / length(apart));
            }
        }
        store_quads(next + first, with_w(xyz(point) + 0.125f * point.w * pull, point.w));
    }
}

export void ispc_relax_grid(uniform Quad next[], uniform Quad points[], uniform float spacing) {
    launch[TASKS] relax_rows(next, points, spacing);
}

// A link is two indices, its length at rest and its stiffness.
task void relax_some_links(uniform Quad points[], uniform Quad links[]) {
    for_gangs(first, CLOTH_SIDE * CLOTH_SIDE / 2) {
        Quad link = load_quads(links + first);
        int from = intbits(link.x), to = intbits(link.y);
        Quad a = points[from], b = points[to];
        float3 apart = xyz(b) - xyz(a);
        float distance = length(apart);
        float3 pull = apart * (link.w * (distance - link.z) / (distance * (a.w + b.w)));
        float3 new_a = xyz(a) + a.w * pull, new_b = xyz(b) - b.w * pull;
        points[from].x = new_a.x, points[from].y = new_a.y, points[from].z = new_a.z;
        points[to].x = new_b.x, points[to].y = new_b.y, points[to].z = new_b.z;
    }
}

export void ispc_relax_links(uniform Quad points[], uniform Quad links[], uniform int first) {
    launch[TASKS] relax_some_links(points, links + first);
}

static inline void add_row(Quad &sum, float weight, Quad row) {
    sum.x += weight * row.x, sum.y += weight * row.y, sum.z += weight * row.z, sum.w += weight * row.w;
}

// A vertex is a position and a normal, so a gang's vertices are two gangs of quads.
static inline Quad every_other(Quad low, Quad high, uniform int first) {
    int from = 2 * programIndex + first;
    Quad quad = {shuffle(low.x, high.x, from), shuffle(low.y, high.y, from), shuffle(low.z, high.z, from), 0};
    return quad;
}

static inline Quad in_turns(Quad even, Quad odd, uniform int first) {
    int from = first + (programIndex >> 1) + (programIndex & 1) * programCount;
    Quad quad = {shuffle(even.x, odd.x, from), shuffle(even.y, odd.y, from), shuffle(even.z, odd.z, from), shuffle(even.w, odd.w, from)};
    return quad;
}

task void skin_some(uniform Quad posed[], uniform Quad rest[], uniform int joints[], uniform Quad weights[], uniform Quad bones[]) {
    for_gangs(first, VERTICES) {
        int joint = joints[first + programIndex];
        Quad weight = load_quads(weights + first);
        Quad low = load_quads(rest + 2 * first), high = load_quads(rest + 2 * first + programCount);
        float3 p = xyz(every_other(low, high, 0)), n = xyz(every_other(low, high, 1)), position, normal;
#pragma unroll
        for (uniform int row = 0; row < 3; row++) {
            Quad sum = {0, 0, 0, 0};
            add_row(sum, weight.x, bones[3 * (joint & 255) + row]);
            add_row(sum, weight.y, bones[3 * (joint >> 8 & 255) + row]);
            add_row(sum, weight.z, bones[3 * (joint >> 16 & 255) + row]);
            add_row(sum, weight.w, bones[3 * (joint >> 24 & 255) + row]);
            position[row] = dot(xyz(sum), p) + sum.w;
            normal[row] = dot(xyz(sum), n);
        }
        Quad even = with_w(position, 1), odd = with_w(normal * rsqrt(dot(normal, normal)), 0);
        store_quads(posed + 2 * first, in_turns(even, odd, 0));
        store_quads(posed + 2 * first + programCount, in_turns(even, odd, programCount / 2));
    }
}

export void ispc_skin(uniform Quad posed[], uniform Quad rest[], uniform int joints[], uniform Quad weights[], uniform Quad bones[]) {
    launch[TASKS] skin_some(posed, rest, joints, weights, bones);
}

// Counting and moving are uniform code, which is quicker than a histogram for each lane.
task void count_digits(uniform uint counts[], uniform uint keys[], uniform int low_bit) {
    uniform uint seen[DIGITS];
    foreach (digit = 0 ... DIGITS) seen[digit] = 0;
    uniform uint *uniform own = keys + taskIndex * (KEYS / TASKS);
    for (uniform int i = 0; i < KEYS / TASKS; i++) seen[own[i] >> low_bit & (DIGITS - 1)]++;
    foreach (digit = 0 ... DIGITS) counts[taskIndex * DIGITS + digit] = seen[digit];
}

static void place_digits(uniform uint counts[]) {
    uniform uint before = 0;
    foreach (digit = 0 ... DIGITS) {
        uint total = 0;
        for (uniform int chunk = 0; chunk < TASKS; chunk++) total += counts[chunk * DIGITS + digit];
        uint place = before + exclusive_scan_add(total);
        before += reduce_add(total);
        for (uniform int chunk = 0; chunk < TASKS; chunk++) {
            uint count = counts[chunk * DIGITS + digit];
            counts[chunk * DIGITS + digit] = place;
            place += count;
        }
    }
}

task void move_keys(uniform uint sorted[], uniform uint keys[], uniform uint places[], uniform int low_bit) {
    uniform uint next[DIGITS];
    foreach (digit = 0 ... DIGITS) next[digit] = places[taskIndex * DIGITS + digit];
    uniform uint *uniform own = keys + taskIndex * (KEYS / TASKS);
    for (uniform int i = 0; i < KEYS / TASKS; i++) {
        uniform uint key = own[i];
        sorted[next[key >> low_bit & (DIGITS - 1)]++] = key;
    }
}

export void ispc_sort_pass(uniform uint sorted[], uniform uint keys[], uniform uint counts[], uniform int low_bit) {
    launch[TASKS] count_digits(counts, keys, low_bit);
    sync;
    place_digits(counts);
    launch[TASKS] move_keys(sorted, keys, counts, low_bit);
}

struct Node { float low[3]; int first; float high[3]; int count; };
struct Triangle { Quad corner, edge1, edge2; };
struct Ray { Quad origin, direction; };

static inline bool meets_box(uniform Node nodes[], int node, float3 origin, float3 inverse, float nearest) {
    float enters = 0, leaves = nearest;
    for (uniform int axis = 0; axis < 3; axis++) {
        float a = (nodes[node].low[axis] - origin[axis]) * inverse[axis], b = (nodes[node].high[axis] - origin[axis]) * inverse[axis];
        enters = max(enters, min(a, b)), leaves = min(leaves, max(a, b));
    }
    return enters <= leaves;
}

static inline float hit_triangle(Triangle triangle, float3 origin, float3 direction, float nearest) {
    float3 p = cross(direction, xyz(triangle.edge2)), from = origin - xyz(triangle.corner);
    float3 q = cross(from, xyz(triangle.edge1));
    float scale = 1 / dot(xyz(triangle.edge1), p);
    float u = dot(from, p) * scale, v = dot(direction, q) * scale, t = dot(xyz(triangle.edge2), q) * scale;
    return select(u >= 0 & v >= 0 & u + v <= 1 & t > 0 & t < nearest, t, nearest);
}

// The rays go their own ways, so each lane has a stack.
task void trace_some(uniform float distances[], uniform Ray rays[], uniform Node nodes[], uniform Triangle triangles[]) {
    foreach (ray = taskIndex * (RAYS / TASKS) ... (taskIndex + 1) * (RAYS / TASKS)) {
        float3 origin = xyz(rays[ray].origin), direction = xyz(rays[ray].direction);
        float3 inverse = 1 / direction;
        float nearest = rays[ray].direction.w;
        int stack[MAX_DEPTH], depth = 1;
        stack[0] = 0;
        while (depth > 0) {
            int node = stack[--depth];
            if (!meets_box(nodes, node, origin, inverse, nearest)) continue;
            int first = nodes[node].first, count = nodes[node].count;
            if (count == 0) {
                stack[depth++] = first + 1;
                stack[depth++] = first;
            }
            for (int i = 0; i < count; i++) nearest = hit_triangle(triangles[first + i], origin, direction, nearest);
        }
        distances[ray] = nearest;
    }
}

export void ispc_trace(uniform float distances[], uniform Ray rays[], uniform Node nodes[], uniform Triangle triangles[]) {
    launch[TASKS] trace_some(distances, rays, nodes, triangles);
}

// A gang's rays walk the tree together, so the stack and the node are uniform.
task void trace_some_packets(uniform float distances[], uniform Ray rays[], uniform Node nodes[], uniform Triangle triangles[]) {
    for_gangs(start, RAYS) {
        int ray = start + programIndex;
        float3 origin = xyz(rays[ray].origin), direction = xyz(rays[ray].direction);
        float3 inverse = 1 / direction;
        float nearest = rays[ray].direction.w;
        uniform int stack[MAX_DEPTH], depth = 1;
        stack[0] = 0;
        while (depth > 0) {
            uniform int node = stack[--depth];
            if (!any(meets_box(nodes, node, origin, inverse, nearest))) continue;
            uniform int first = nodes[node].first, count = nodes[node].count;
            if (count == 0) {
                stack[depth++] = first + 1;
                stack[depth++] = first;
            }
            for (uniform int i = 0; i < count; i++) nearest = hit_triangle(triangles[first + i], origin, direction, nearest);
        }
        distances[ray] = nearest;
    }
}

export void ispc_trace_packets(uniform float distances[], uniform Ray rays[], uniform Node nodes[], uniform Triangle triangles[]) {
    launch[TASKS] trace_some_packets(distances, rays, nodes, triangles);
}

struct Voice { int start, length; float position, pitch, left, right; };

task void mix_some(uniform float block[], uniform Voice voices[], uniform float samples[]) {
    for_gangs(first, FRAMES) {
        float frame = first + programIndex, left = 0, right = 0;
        for (uniform int v = 0; v < VOICES; v++) {
            uniform Voice voice = voices[v];
            uniform float *uniform own = samples + voice.start;
            float position = voice.position + voice.pitch * frame;
            int whole = (int)position;
            float part = position - whole;
            if (whole >= voice.length) whole -= voice.length;
            float sample = own[whole] + (own[whole + 1] - own[whole]) * part;
            left += sample * voice.left, right += sample * voice.right;
        }
        soa_to_aos2(left, right, block + 2 * first);
    }
}

export void ispc_mix_voices(uniform float block[], uniform Voice voices[], uniform float samples[]) {
    launch[TASKS] mix_some(block, voices, samples);
}
