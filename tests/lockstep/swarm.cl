// A chaotic swarm, in which one differing bit soon changes every other. A step is `move`, then `measure`, then `steer`.
// It is built with -cl-std=CL3.0, and its launches name no local size.

typedef struct {
    float energy;
    float pull;
    uint fast_count;
    uint fast[15];
} World;

kernel void start(global float4 *bodies) {
    uint id = get_global_id(0);
    uint4 bits = (id + 1) * (uint4)(2654435761u, 2246822519u, 3266489917u, 668265263u);
    bodies[id] = convert_float4(bits >> 8) / 0x1p23f - 1.0f;
}

// A body is a position and a velocity.
kernel void move(global float4 *bodies, global const World *world) {
    float4 body = bodies[get_global_id(0)];
    float distance = length(body.xy) + 0.01f, angle = atan2(body.y, body.x);
    float2 swirl = (float2)(sin(7 * angle + world->pull), cos(5 * body.x * body.y)) * exp(-distance);
    float2 force = swirl - body.xy * world->pull / pow(distance, 0.7f) + (float)tanh(body.z * 0.3 + log1p((double)distance));
    body.zw = body.zw * 0.97f + force * 0.2f;
    body.xy += body.zw * 0.1f;
    bodies[get_global_id(0)] = body;
}

// The sum of floats and the list of fast bodies both depend on the order of the atomics.
kernel void measure(global const float4 *bodies, global World *world) {
    float4 body = bodies[get_global_id(0)];
    float energy = dot(body.zw, body.zw) / 2, of_group = work_group_reduce_add(energy);
    if (get_local_id(0) == 0)
        atomic_fetch_add_explicit((global atomic_float *)&world->energy, of_group, memory_order_relaxed);
    if (energy > 0.2f) {
        uint place = atomic_inc(&world->fast_count);
        if (place < 15) world->fast[place] = get_global_id(0);
    }
}

kernel void steer(global float4 *bodies, global World *world, uint count) {
    for (uint place = 0; place < min(world->fast_count, 15u); place++) bodies[world->fast[place]].zw *= -1.0f / (place + 1);
    world->pull = 1 + fmod(sqrt(world->energy / count) * 1000, 1.0f);
    world->energy = 0;
    world->fast_count = 0;
}
