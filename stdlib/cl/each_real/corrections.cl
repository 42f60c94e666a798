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
KEEPS_ZERO(atanpi)
KEEPS_ZERO(erf)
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

// A small power is at most six roundings and a reciprocal, and folds to its few products for a constant n.
// A double holds any n exactly, which a float does not.
#if REAL_BITS == 32
ORIGINAL(pown, intN)
#endif
BUILTIN realN pown(realN x, intN n) {
    bitsN count = CAST(bits, abs(n));
    realN base = PICK(bits, n < 0, 1 / x, x), square = base * base;
    realN result = (count & 1) != 0 ? base : 1;
    result = (count & 2) != 0 ? result * square : result;
    result = (count & 4) != 0 ? result * (square * square) : result;
    bitsN is_large = (count & ~7) != 0;
    if (!RARELY(is_large)) return result;
    return is_large ? BY_PRECISION(libclc_pown(x, n), pow(x, CAST(real, n))) : result;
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
