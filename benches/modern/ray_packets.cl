// options: -cl-std=CL3.0
// global: 256 128*
// local: 16 4
// args: out:f32:32768* in:f32:4096
// outliers: 0.001
// A sub-group's rays walk a quadtree of 64 x 64 columns together, with one stack. They enter a node if any of them hits it.
float entry(float3 from, float3 inverse, float3 low, float3 high) {
    float3 a = (low - from) * inverse, b = (high - from) * inverse, near = min(a, b), far = max(a, b);
    float enters = max(max(near.x, near.y), max(near.z, 0.0f));
    return enters <= min(min(far.x, far.y), far.z) ? enters : INFINITY;
}

__attribute__((intel_reqd_sub_group_size(16)))
kernel void ray_packets(global float *depths, global const float *heights) {
    float2 screen = (float2)(get_global_id(0) + 0.3f, get_global_id(1) + 0.3f) / (float2)(get_global_size(0), get_global_size(1));
    float3 from = (float3)(32.1f, -20.1f, 30), inverse = 1 / (float3)(screen.x - 0.5f, 1, -0.35f - screen.y);
    float nearest = 1000;
    // A node is its corner and its side, a byte for each.
    int stack[20] = {64 << 16};
    for (int top = 1; top > 0;) {
        int node = stack[--top], x = node & 255, y = node >> 8 & 255, side = node >> 16;
        float height = side == 1 ? 4 * heights[y * 64 + x] : 4;
        float distance = entry(from, inverse, (float3)(x, y, 0), (float3)(x + side, y + side, height));
        if (!sub_group_any(distance < nearest)) continue;
        if (side == 1) {
            nearest = min(nearest, distance);
            continue;
        }
        side /= 2;
        for (int child = 3; child >= 0; child--) stack[top++] = side << 16 | (y + child / 2 * side) << 8 | (x + child % 2 * side);
    }
    depths[get_global_linear_id()] = nearest;
}
