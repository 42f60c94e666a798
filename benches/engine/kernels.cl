// An engine's kernels, as one would write them for any OpenCL device. kernels.ispc has the same work.
#include "sizes.h"

kernel void cull(global uint *visible, global uint *count, global const float4 *spheres, constant float4 *planes) {
    uint i = get_global_id(0);
    float4 sphere = spheres[i];
    bool inside = true;
    for (int p = 0; p < 6; p++) inside &= dot(planes[p].xyz, sphere.xyz) + planes[p].w > -sphere.w;
    if (inside) visible[atomic_inc(count)] = i;
}

// One Jacobi step, in which a point is pulled by its eight neighbours. A point's w is its inverse mass.
kernel void relax_grid(global float4 *next, global const float4 *points, float spacing) {
    int x = get_global_id(0), y = get_global_id(1);
    float4 point = points[y * CLOTH_SIDE + x];
    float3 pull = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) {
            int nx = x + dx, ny = y + dy;
            if ((dx == 0 && dy == 0) || nx < 0 || nx >= CLOTH_SIDE || ny < 0 || ny >= CLOTH_SIDE) continue;
            float3 apart = points[ny * CLOTH_SIDE + nx].xyz - point.xyz;
            float rest = dx && dy ? spacing * M_SQRT2_F : spacing;
            pull += apart * (1 - rest / length(apart));
        }
    next[y * CLOTH_SIDE + x] = (float4)(point.xyz + 0.125f * point.w * pull, point.w);
}

typedef struct { int a, b; float rest, stiffness; } Link;

// The links of one batch share no point.
kernel void relax_links(global float4 *points, global const Link *links, int first) {
    Link link = links[first + get_global_id(0)];
    float4 a = points[link.a], b = points[link.b];
    float3 apart = b.xyz - a.xyz;
    float distance = length(apart);
    float3 pull = apart * (link.stiffness * (distance - link.rest) / (distance * (a.w + b.w)));
    points[link.a] = (float4)(a.xyz + a.w * pull, a.w);
    points[link.b] = (float4)(b.xyz - b.w * pull, b.w);
}

typedef struct { float4 position, normal; } Vertex;

kernel void skin(global Vertex *posed, global const Vertex *rest, global const uchar4 *joints, global const float4 *weights,
                 global const float4 *bones) {
    size_t i = get_global_id(0);
    int4 joint = 3 * convert_int4(joints[i]);
    float4 weight = weights[i], rows[3];
    for (int row = 0; row < 3; row++)
        rows[row] = weight.x * bones[joint.x + row] + weight.y * bones[joint.y + row] +
                    weight.z * bones[joint.z + row] + weight.w * bones[joint.w + row];
    float4 p = (float4)(rest[i].position.xyz, 1);
    float3 n = rest[i].normal.xyz;
    posed[i].position = (float4)(dot(rows[0], p), dot(rows[1], p), dot(rows[2], p), 1);
    posed[i].normal = (float4)(normalize((float3)(dot(rows[0].xyz, n), dot(rows[1].xyz, n), dot(rows[2].xyz, n))), 0);
}

// One pass of a stable radix sort is these three. A work-item of the first and the last owns a chunk of the keys.
kernel void count_digits(global uint *counts, global const uint *keys, int low_bit) {
    uint chunk = get_global_id(0), seen[DIGITS];
    for (int digit = 0; digit < DIGITS; digit++) seen[digit] = 0;
    for (uint i = chunk * (KEYS / CHUNKS); i < (chunk + 1) * (KEYS / CHUNKS); i++) seen[keys[i] >> low_bit & (DIGITS - 1)]++;
    for (int digit = 0; digit < DIGITS; digit++) counts[chunk * DIGITS + digit] = seen[digit];
}

kernel void place_digits(global uint *counts) {
    local uint sums[DIGITS];
    uint digit = get_local_id(0), total = 0;
    for (int chunk = 0; chunk < CHUNKS; chunk++) total += counts[chunk * DIGITS + digit];
    sums[digit] = total;
    for (uint step = 1; step < DIGITS; step *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        uint before = digit >= step ? sums[digit - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[digit] += before;
    }
    uint place = sums[digit] - total;
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        uint count = counts[chunk * DIGITS + digit];
        counts[chunk * DIGITS + digit] = place;
        place += count;
    }
}

kernel void move_keys(global uint *sorted, global const uint *keys, global const uint *places, int low_bit) {
    uint chunk = get_global_id(0), next[DIGITS];
    for (int digit = 0; digit < DIGITS; digit++) next[digit] = places[chunk * DIGITS + digit];
    for (uint i = chunk * (KEYS / CHUNKS); i < (chunk + 1) * (KEYS / CHUNKS); i++) {
        uint key = keys[i];
        sorted[next[key >> low_bit & (DIGITS - 1)]++] = key;
    }
}

// A leaf has `count` triangles from `first`. Any other node has its two children there.
typedef struct { float low[3]; int first; float high[3]; int count; } Node;
typedef struct { float4 corner, edge1, edge2; } Triangle;
typedef struct { float4 origin, direction; } Ray;

static bool meets_box(global const Node *node, float3 origin, float3 inverse, float nearest) {
    float3 a = (vload3(0, node->low) - origin) * inverse, b = (vload3(0, node->high) - origin) * inverse;
    float3 in = min(a, b), out = max(a, b);
    return max(max(in.x, in.y), max(in.z, 0.0f)) <= min(min(out.x, out.y), min(out.z, nearest));
}

static float hit_triangle(Triangle triangle, float3 origin, float3 direction, float nearest) {
    float3 p = cross(direction, triangle.edge2.xyz), from = origin - triangle.corner.xyz, q = cross(from, triangle.edge1.xyz);
    float scale = 1 / dot(triangle.edge1.xyz, p);
    float u = dot(from, p) * scale, v = dot(direction, q) * scale, t = dot(triangle.edge2.xyz, q) * scale;
    return u >= 0 && v >= 0 && u + v <= 1 && t > 0 && t < nearest ? t : nearest;
}

kernel void trace(global float *distances, global const Ray *rays, global const Node *nodes, global const Triangle *triangles) {
    Ray ray = rays[get_global_id(0)];
    float3 origin = ray.origin.xyz, direction = ray.direction.xyz, inverse = 1 / direction;
    float nearest = ray.direction.w;
    int stack[MAX_DEPTH], depth = 0;
    stack[depth++] = 0;
    while (depth > 0) {
        global const Node *node = nodes + stack[--depth];
        if (!meets_box(node, origin, inverse, nearest)) continue;
        if (node->count == 0) {
            stack[depth++] = node->first + 1;
            stack[depth++] = node->first;
        }
        for (int i = 0; i < node->count; i++) nearest = hit_triangle(triangles[node->first + i], origin, direction, nearest);
    }
    distances[get_global_id(0)] = nearest;
}

// A sub-group's rays walk the tree together, with one stack. They enter a node if any of them meets it.
kernel void trace_packets(global float *distances, global const Ray *rays, global const Node *nodes, global const Triangle *triangles) {
    Ray ray = rays[get_global_id(0)];
    float3 origin = ray.origin.xyz, direction = ray.direction.xyz, inverse = 1 / direction;
    float nearest = ray.direction.w;
    int stack[MAX_DEPTH], depth = 0;
    stack[depth++] = 0;
    while (depth > 0) {
        global const Node *node = nodes + stack[--depth];
        if (!sub_group_any(meets_box(node, origin, inverse, nearest))) continue;
        if (node->count == 0) {
            stack[depth++] = node->first + 1;
            stack[depth++] = node->first;
        }
        for (int i = 0; i < node->count; i++) nearest = hit_triangle(triangles[node->first + i], origin, direction, nearest);
    }
    distances[get_global_id(0)] = nearest;
}

// A voice loops over `length` samples from `start`, after which its first comes once more.
typedef struct { int start, length; float position, pitch, left, right; } Voice;

kernel void mix_voices(global float2 *block, global const Voice *voices, global const float *samples) {
    int frame = get_global_id(0);
    float2 sum = 0;
    for (int v = 0; v < VOICES; v++) {
        Voice voice = voices[v];
        float position = voice.position + voice.pitch * frame;
        int whole = (int)position;
        float part = position - whole;
        if (whole >= voice.length) whole -= voice.length;
        float sample = mix(samples[voice.start + whole], samples[voice.start + whole + 1], part);
        sum += sample * (float2)(voice.left, voice.right);
    }
    block[frame] = sum;
}
