// One frame: march rays through a small scene, spread its bright parts, and map it to the screen.

static float distance_to_scene(float3 p, float time) {
    float water = p.y + 1.0f + 0.05f * sin(3.0f * p.x + time) * cos(3.0f * p.z + time);
    float3 q = p - (float3)(0.0f, 0.25f, 4.0f);
    float tilt = 0.9f + 0.2f * sin(time), c = cos(tilt), s = sin(tilt);
    q = (float3)(q.x, c * q.y - s * q.z, s * q.y + c * q.z);
    float ridges = 0.05f * sin(9.0f * atan2(q.z, q.x) + 9.0f * q.y);
    float ring = length((float2)(length(q.xz) - 0.9f, q.y)) - 0.36f - ridges;
    return fmin(water, 0.7f * ring);
}

kernel void march(global float4 *light, float time) {
    int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0), height = get_global_size(1);
    float3 ray = normalize((float3)(x - 0.5f * width, 0.5f * height - y, height));
    float3 sun = (float3)(0.48f, 0.64f, -0.6f), sky = mix((float3)(0.9f, 0.6f, 0.45f), (float3)(0.1f, 0.25f, 0.7f), sqrt(fabs(ray.y)));
    float3 colour = sky;
    float t = 0.0f;
    for (int step = 0; step < 64 && t < 16.0f; step++) {
        float3 p = t * ray;
        float d = distance_to_scene(p, time);
        if (d < 0.002f * t) {
            float facing = clamp((distance_to_scene(p + 0.03f * sun, time) - d) / 0.021f, 0.0f, 1.0f);
            float3 paint = p.y < -0.93f ? (float3)(0.02f, 0.12f, 0.2f) : (float3)(0.9f, 0.4f, 0.1f);
            colour = mix(paint * (0.12f + facing * facing) + pow(facing, 40.0f) * paint.x, sky, smoothstep(5.0f, 16.0f, t));
            break;
        }
        t += d;
    }
    light[y * width + x] = (float4)(colour, 0.0f);
}

kernel void glow(global float *halo, global const float4 *light, int radius) {
    int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0), height = get_global_size(1);
    float sum = 0.0f;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            sum += fmax(light[clamp(y + 2 * dy, 0, height - 1) * width + clamp(x + 2 * dx, 0, width - 1)].x - 1.0f, 0.0f);
    halo[y * width + x] = sum / ((2 * radius + 1) * (2 * radius + 1));
}

kernel void tonemap(global uchar4 *pixels, global const float4 *light, global const float *halo) {
    size_t i = get_global_id(0);
    float3 colour = 1.0f - exp(-1.6f * (light[i].xyz + halo[i]));
    pixels[i] = convert_uchar4_sat_rte(255.0f * (float4)(powr(colour, 1.0f / 2.2f), 1.0f));
}
