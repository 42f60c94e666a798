// libclc's functions, put right where they overflow or lose a subnormal result or the sign of a zero,
// and passed by where an argument is easy.

#include "../builtin.h"

#define ORIGINAL(name, ...) BUILTIN realN libclc_##name(realN __VA_OPT__(, ) __VA_ARGS__) __attribute__((const));

#if REAL_BITS == 64
#define KEEPS_ZERO(name)                                                                                     \
    ORIGINAL(name)                                                                                           \
    BUILTIN realN name(realN x) { return x == 0 ? x : libclc_##name(x); }
KEEPS_ZERO(asin)
KEEPS_ZERO(asinpi)
KEEPS_ZERO(atan)
KEEPS_ZERO(atanpi)
KEEPS_ZERO(erf)
KEEPS_ZERO(expm1)
KEEPS_ZERO(sin)
KEEPS_ZERO(tan)

// Past this, an exponent is even and the power is 0, 1 or infinite. libclc's product with it can overflow.
#define POWER(name)                                                                                          \
    ORIGINAL(name, realN)                                                                                    \
    BUILTIN realN name(realN x, realN y) {                                                                   \
        return libclc_##name(x, (fabs(y) > 0x1p70 & fabs(y) < INFINITY) ? copysign((realN)0x1p70, y) : y);   \
    }
POWER(pow)
POWER(powr)
#endif

#define SINCOS(space, ...)                                                                                   \
    BUILTIN realN sincos(realN x, space realN *cosine) {                                                     \
        *cosine = cos(x);                                                                                    \
        return sin(x);                                                                                       \
    }
EACH_WRITABLE_SPACE(SINCOS)

ORIGINAL(sinpi)
BUILTIN realN sinpi(realN x) {
    realN result = libclc_sinpi(x);
    return result == 0 ? copysign(result, x) : result;
}

ORIGINAL(cospi)
BUILTIN realN cospi(realN x) { return libclc_cospi(x) + 0; }

ORIGINAL(tanpi)
BUILTIN realN tanpi(realN x) {
    realN result = libclc_tanpi(x);
    return result == 0 ? copysign(result, trunc(x / 2) == x / 2 ? x : -x) : result;
}

ORIGINAL(rootn, intN)
BUILTIN realN rootn(realN x, intN n) { return PICK(bits, n == 1, x, PICK(bits, n == -1, 1 / x, libclc_rootn(x, n))); }

// A small power is at most six roundings and a reciprocal, and folds to its few products for a constant n.
ORIGINAL(pown, intN)
BUILTIN realN pown(realN x, intN n) {
    bitsN count = CAST(bits, abs(n));
    realN base = PICK(bits, n < 0, 1 / x, x), square = base * base;
    realN result = (count & 1) != 0 ? base : 1;
    result = (count & 2) != 0 ? result * square : result;
    result = (count & 4) != 0 ? result * (square * square) : result;
    bitsN is_large = (count & ~7) != 0;
    return RARELY(is_large) ? (is_large ? libclc_pown(x, n) : result) : result;
}

#if REAL_BITS == 32
ORIGINAL(erfc)
BUILTIN floatN erfc(floatN x) {
    floatN result = libclc_erfc(x);
    intN is_tiny = x > 9.0f & x < 11.0f;
    if (!RARELY(is_tiny)) return result;
    // The asymptotic series, with the rounding of x^2 taken back out.
    floatN square = x * x, series = POLY5(0.5f / square, 1.0f, -1.0f, 3.0f, -15.0f, 105.0f);
    series = FMA(series, FMA(-x, x, square), series);
    return is_tiny ? exp(-square) * (series * (0.5f * M_2_SQRTPI_F) / x) : result;
}
#endif
