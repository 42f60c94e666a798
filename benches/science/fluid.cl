// global: 65536*
// args: out:f32:262144* in:f32:262144* in:u8:2097152* i32:32 f32:0.6
// Smoothed particles push on their neighbours, which a list gives as distances in the array.
kernel void fluid(global float4 *forces, global const float4 *particles, global const uchar *neighbours, int count,
                  float reach) {
    int i = get_global_id(0), all = get_global_size(0);
    float4 own = particles[i];
    float3 force = 0;
    for (int n = 0; n < count; n++) {
        float4 other = particles[(i + 1 + neighbours[n * all + i]) % all];
        float3 apart = own.xyz - other.xyz;
        float gap = sqrt(dot(apart, apart));
        if (gap < reach) force += apart / (gap + 0.01f) * pow(reach - gap, 2.5f) * (own.w + other.w);
    }
    forces[i] = (float4)(force, 0);
}
