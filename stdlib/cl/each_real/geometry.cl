// Dot products and lengths. A sum of squares is rescaled only after it has overflowed or underflowed.

#include "../builtin.h"

#if WIDTH <= 4

BUILTIN real dot(realN a, realN b) {
#if WIDTH == 1
    return a * b;
#else
    real sum = fma(a.y, b.y, a.x * b.x);
#if WIDTH >= 3
    sum = fma(a.z, b.z, sum);
#endif
#if WIDTH == 4
    sum = fma(a.w, b.w, sum);
#endif
    return sum;
#endif
}

// Below this, a square that underflowed could have counted.
#define SMALL_SUM BY_PRECISION(0x1p-120f, 0x1p-1016)

// A NaN is out of range too.
static bool needs_rescaling(real sum) {
    return !__ocl_math_fastpath_flag & !((sum >= SMALL_SUM) & (sum < (real)INFINITY));
}

static real rescaling(real sum) { return sum < 1 ? BY_PRECISION(0x1p100f, 0x1p600) : BY_PRECISION(0x1p-65f, 0x1p-513); }
static real rescaling_back(real sum) { return sum < 1 ? BY_PRECISION(0x1p-100f, 0x1p-600) : BY_PRECISION(0x1p65f, 0x1p513); }

static real root(real x) { return BY_PRECISION(native_sqrt(x), sqrt(x)); }

BUILTIN real length(realN v) {
#if WIDTH == 1
    return fabs(v);
#else
    real sum = dot(v, v);
    if (!__builtin_expect(needs_rescaling(sum), 0)) return root(sum);
    v *= rescaling(sum);
    return root(dot(v, v)) * rescaling_back(sum);
#endif
}

BUILTIN real distance(realN a, realN b) { return length(a - b); }

// A vector of zeros stays as it is.
static realN divide_by_root(realN v, real sum) { return sum == 0 ? v : v * rsqrt(sum); }

BUILTIN realN normalize(realN v) {
    real sum = dot(v, v);
    if (__builtin_expect(needs_rescaling(sum), 0)) {
        v *= rescaling(sum);
        if (dot(v, v) == INFINITY) v = copysign(fabs(v) == INFINITY ? (realN)1 : 0, v);
        sum = dot(v, v);
    }
    return divide_by_root(v, sum);
}

#if REAL_BITS == 32
BUILTIN float fast_length(floatN v) { return root(dot(v, v)); }
BUILTIN float fast_distance(floatN a, floatN b) { return fast_length(a - b); }
BUILTIN floatN fast_normalize(floatN v) { return divide_by_root(v, dot(v, v)); }
#endif

#endif
