// global: 262144*
// args: out:f32:2097152* in:f32:2097152* i32:256
static float2 turned(float2 z, float angle) {
    float cosine, sine = sincos(angle, &cosine);
    return (float2)(z.x * cosine - z.y * sine, z.x * sine + z.y * cosine);
}

// One pass of Stockham's transform, of radix 4.
kernel void fourier(global float2 *dst, global const float2 *src, int done) {
    int i = get_global_id(0), quarter = get_global_size(0), k = i % done, first = 4 * (i - k) + k;
    float angle = -M_PI_F * k / (2 * done);
    float2 a = src[i], b = turned(src[i + quarter], angle);
    float2 c = turned(src[i + 2 * quarter], 2 * angle), d = turned(src[i + 3 * quarter], 3 * angle);
    float2 across = (float2)(b.y - d.y, d.x - b.x);
    dst[first] = a + c + b + d;
    dst[first + done] = a - c + across;
    dst[first + 2 * done] = a + c - b - d;
    dst[first + 3 * done] = a - c - across;
}
