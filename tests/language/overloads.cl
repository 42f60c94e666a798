// global: 1
// args: out:i32:6 i32:2
// expect: -5 12 7 9 2 1
// A user's overloads join the builtins of their name, and one of the same types takes that one's place.
__attribute__((overloadable)) float2 mad(float2 a, float2 b, float2 c) {
    return (float2)(mad(a.x, b.x, -a.y * b.y), mad(a.x, b.y, a.y * b.x)) + c;
}
static __attribute__((overloadable)) int mad(float4 a, float4 b, float4 c) { return 9; }
// A plain function hides them, as in C.
int sign(int x) { return x; }

kernel void overloads(global int *out, int two) {
    float2 z = (float2)(two, 3);
    vstore2(convert_int2(mad(z, z, (float2)0)), 0, out);
    out[2] = mad((float)two, 3.0f, 1.0f);
    out[3] = mad((float4)two, (float4)1, (float4)1);
    out[4] = sign((char)two);
    int mad = 1;
    out[5] = mad;
}
