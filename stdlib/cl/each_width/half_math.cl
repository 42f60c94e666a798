// The math, common and geometric functions of halves.
//
// Clang declares a builtin only while the source has no function of its name, so each float form is declared here.

#include "../half.h"

#define UNARY(name)                                                                                          \
    BUILTIN floatN name(floatN);                                                                             \
    BUILTIN halfN name(halfN x) { return narrow(name(widen(x))); }
#define BINARY(name)                                                                                         \
    BUILTIN floatN name(floatN, floatN);                                                                     \
    BUILTIN halfN name(halfN x, halfN y) { return narrow(name(widen(x), widen(y))); }
#define TERNARY(name)                                                                                        \
    BUILTIN floatN name(floatN, floatN, floatN);                                                             \
    BUILTIN halfN name(halfN x, halfN y, halfN z) { return narrow(name(widen(x), widen(y), widen(z))); }
#define WITH_INTEGER(name)                                                                                   \
    BUILTIN floatN name(floatN, intN);                                                                       \
    BUILTIN halfN name(halfN x, intN n) { return narrow(name(widen(x), n)); }

UNARY(sin) UNARY(sinh) UNARY(sinpi) UNARY(asin) UNARY(asinh) UNARY(asinpi)
UNARY(cos) UNARY(cosh) UNARY(cospi) UNARY(acos) UNARY(acosh) UNARY(acospi)
UNARY(tan) UNARY(tanh) UNARY(tanpi) UNARY(atan) UNARY(atanh) UNARY(atanpi) BINARY(atan2) BINARY(atan2pi)
UNARY(exp) UNARY(exp2) UNARY(exp10) UNARY(expm1) WITH_INTEGER(ldexp)
UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(logb)
BINARY(pow) BINARY(powr) WITH_INTEGER(pown) WITH_INTEGER(rootn) UNARY(sqrt) UNARY(rsqrt) UNARY(cbrt) BINARY(hypot)
UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(tgamma)
UNARY(ceil) UNARY(floor) UNARY(rint) UNARY(round) UNARY(trunc) BINARY(fmod) BINARY(remainder)
BINARY(fdim) BINARY(fmax) BINARY(fmin) BINARY(max) BINARY(min) BINARY(maxmag) BINARY(minmag) TERNARY(clamp)
UNARY(degrees) UNARY(radians) UNARY(sign) BINARY(step) TERNARY(smoothstep) TERNARY(mix)

BUILTIN halfN fabs(halfN x) { return __builtin_elementwise_abs(x); }
BUILTIN halfN copysign(halfN x, halfN y) { return __builtin_elementwise_copysign(x, y); }
// The compiler expands these two itself (`jit/src/kernel/semantics/halves.rs`), so that every device rounds them alike.
BUILTIN halfN fma(halfN x, halfN y, halfN z) { return __builtin_elementwise_fma(x, y, z); }
BUILTIN halfN mad(halfN x, halfN y, halfN z) {
#pragma OPENCL FP_CONTRACT ON
    return x * y + z;
}

BUILTIN intN ilogb(floatN);
BUILTIN intN ilogb(halfN x) { return ilogb(widen(x)); }

#define QUIET_NAN (ushort)0x7e00
BUILTIN halfN nan(ushortN code) { return AS(half, (ushortN)(code | QUIET_NAN)); }

BUILTIN halfN nextafter(halfN x, halfN y) {
    shortN step = (x < y) == (x > 0.0h) ? (shortN)1 : (shortN)-1;
    halfN next = x == 0.0h ? copysign((halfN)0x1p-24h, y) : AS(half, (shortN)(AS(short, x) + step));
    return x == y ? y : (x < y | x > y) ? next : x + y;
}

#if WIDTH > 1
BUILTIN halfN fmax(halfN x, half y) { return fmax(x, (halfN)y); }
BUILTIN halfN fmin(halfN x, half y) { return fmin(x, (halfN)y); }
BUILTIN halfN max(halfN x, half y) { return max(x, (halfN)y); }
BUILTIN halfN min(halfN x, half y) { return min(x, (halfN)y); }
BUILTIN halfN ldexp(halfN x, int n) { return ldexp(x, (intN)n); }
BUILTIN halfN clamp(halfN x, half low, half high) { return clamp(x, (halfN)low, (halfN)high); }
BUILTIN halfN mix(halfN x, halfN y, half share) { return mix(x, y, (halfN)share); }
BUILTIN halfN step(half edge, halfN x) { return step((halfN)edge, x); }
BUILTIN halfN smoothstep(half low, half high, halfN x) { return smoothstep((halfN)low, (halfN)high, x); }
#endif

// `Wide` is the type of the second result for floats, and `FIT` is applied to the first.
#define WITH_SECOND_RESULT(space, name, Second, Wide, FIT)                                                   \
    BUILTIN floatN name(floatN, private VECTOR(Wide) *);                                                     \
    BUILTIN halfN name(halfN x, space VECTOR(Second) *p) {                                                   \
        VECTOR(Wide) second;                                                                                 \
        floatN first = name(widen(x), &second);                                                              \
        *p = CAST(Second, second);                                                                           \
        return narrow(FIT(first));                                                                           \
    }
#define BELOW_ONE(x) min(x, (floatN)0x1.ffcp-1f)
EACH_WRITABLE_SPACE(WITH_SECOND_RESULT, fract, half, float, BELOW_ONE)
EACH_WRITABLE_SPACE(WITH_SECOND_RESULT, modf, half, float, )
EACH_WRITABLE_SPACE(WITH_SECOND_RESULT, sincos, half, float, )
EACH_WRITABLE_SPACE(WITH_SECOND_RESULT, frexp, int, int, )
EACH_WRITABLE_SPACE(WITH_SECOND_RESULT, lgamma_r, int, int, )

#define REMQUO(space, ...)                                                                                   \
    BUILTIN floatN remquo(floatN, floatN, space intN *);                                                     \
    BUILTIN halfN remquo(halfN x, halfN y, space intN *quotient) { return narrow(remquo(widen(x), widen(y), quotient)); }
EACH_WRITABLE_SPACE(REMQUO)

#if WIDTH <= 4
BUILTIN float dot(floatN, floatN);
BUILTIN float length(floatN);
BUILTIN half dot(halfN a, halfN b) { return dot(widen(a), widen(b)); }
BUILTIN half length(halfN v) { return length(widen(v)); }
BUILTIN half distance(halfN a, halfN b) { return length(widen(a) - widen(b)); }
UNARY(normalize)
#endif
#if WIDTH == 3 || WIDTH == 4
BINARY(cross)
#endif
