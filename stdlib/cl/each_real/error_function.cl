// The error function and its complement, within 16 ulp. libclc's have a fit for each of five ranges, and a pack would
// work them all out.

#include "../builtin.h"

// The middle of the range of the fit below, once that is mapped to [-1, 1].
#define PIVOT BY_PRECISION(2.0f, 3.0)

// erfc(x) for x from 0 to where it underflows. erfc(x) e^(x^2) (x + PIVOT) is smooth in t.
static realN upper_tail(realN x) {
    realN inverse = 1 / (x + PIVOT), t = FMA(inverse, -2 * PIVOT, 1), square = x * x;
    realN q = BY_PRECISION(
        POLY9(t, 0x1.058672p0f, -0x1.5fd38ap-1f, 0x1.1e2d5ep-2f, -0x1.2a800cp-5f, -0x1.600536p-6f, 0x1.a69cd4p-8f,
              0x1.87803ep-9f, -0x1.929a2ap-11f, -0x1.ef2698p-12f),
        POLY12(t, 0x1.12f21ddd9f5e2p0, -0x1.c44c471baa369p-1, 0x1.2e326945de244p-1, -0x1.3deb21415e71ep-2,
               0x1.e995f11b20628p-4, -0x1.b78993d577c21p-6, -0x1.3dd3e73acc802p-10, 0x1.8dae399da29c7p-9,
               -0x1.1f78de1ea172ap-11, -0x1.2238dc73ea565p-12, 0x1.c324ac337b005p-14,
               POLY11(t, 0x1.fdf5931209919p-16, -0x1.2513a5e5b6e61p-16, -0x1.3e43b1f7457c9p-18, 0x1.72ae9e0ab0c16p-19,
                      0x1.089ad4806ab0cp-20, -0x1.b1ede3190578ap-22, -0x1.d2202532e4e51p-23, 0x1.7f646937908e5p-25,
                      0x1.47bda4ea271b8p-25, -0x1.0db1df7761fc9p-29, -0x1.cbb5cb3ddcb33p-29)));
    // This corrects for the rounding of x^2, which the exponential would magnify.
    inverse = FMA(inverse, FMA(-x, x, square), inverse);
    return exp(-square) * (q * inverse);
}

BUILTIN realN erfc(realN x) {
    realN tail = upper_tail(min(fabs(x), BY_PRECISION(10.1f, 27.3)));
    return x < 0 ? 2 - tail : tail;
}

BUILTIN realN erf(realN x) {
    realN square = x * x;
    // erf(x) / x, within 6.1e-8 or 7.6e-17.
    realN q = BY_PRECISION(
        POLY6(square, 0x1.20dd74p0f, -0x1.8126acp-2f, 0x1.ce14cep-4f, -0x1.b64364p-6f, 0x1.4540dep-8f, -0x1.2e92dp-11f),
        POLY10(square, 0x1.20dd750429b6dp0, -0x1.812746b03788dp-2, 0x1.ce2f21a02c0a6p-4, -0x1.b82ce309ffc0dp-6,
               0x1.565bcb76d61aep-8, -0x1.c02d5d6f56931p-11, 0x1.f997fdd8f85e4p-14, -0x1.f3ee126fb66ebp-17,
               0x1.aecce44f514c6p-20, -0x1.114e20730251dp-23));
    return fabs(x) < 0.75f ? x * q : copysign(1 - upper_tail(min(fabs(x), (real)6)), x);
}
