// global: 2
// args: out:i32:26 i32:3
// expect: 33 1 27 -1 3 -3 -8 6 2 13 9 6 1
// expect: 44 1 64 0 4 -4 -15 8 2 21 16 8 1
// The number types of C and of Clang that OpenCL C reserves or lacks.
typedef int int5 __attribute__((ext_vector_type(5)));
typedef long long wide2 __attribute__((ext_vector_type(2)));
typedef float real2 __attribute__((ext_vector_type(2)));

kernel void numbers(global int *out, _BitInt(19) three) {
    int n = three + get_global_id(0);
    float x = n;
    out += 13 * get_global_id(0);
    out[0] = x * 1.1L * 10 + 0.5L;
    out[1] = x < HUGE_VAL;
    out[2] = ((1LL << 70) * n * n * n / (__int128)three * three + three) >> 70;
    out[3] = (_BitInt(2))n;
    out[4] = (float)((unsigned _BitInt(100))n << 90) * 0x1p-90f;
    out[5] = (_BitInt(37))(x * -0x1p30f) / (_BitInt(37))(1L << 30);
    float _Complex z = __builtin_complex(1.0f, x), square = z * z;
    out[6] = __real__ square;
    out[7] = __imag__ square;
    out[8] = __real__((z + z) / z) + 0.5f;
    _Float16 h = x;
    out[9] = h * h + (_Float16)(n + 1LL) + h / (_Float16)64;
    int5 five = n;
    out[10] = (five * five)[n];
    out[11] = __builtin_convertvector(__builtin_convertvector((real2)x, wide2) * 2, real2).y;
    long long product;
    out[12] = __builtin_mul_overflow((long long)n << 100, (long long)n << 30, &product);
}
