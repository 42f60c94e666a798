// Hyperbolic functions and their inverses. libclc's read tables, which tier 2 would have to gather.

#include "../builtin.h"

// Below this, x is its own expm1, sinh and tanh.
#define NEGLIGIBLE BY_PRECISION(0x1p-26f, 0x1p-55)

// A quarter of e^x, less `offset`, in one rounding. The quarter leaves room for sinh and cosh, which
// overflow later than e^x.
static realN quarter_exp_less(realN x, real offset) {
    x = min(max(x, (real)-64), BY_PRECISION(89.6f, 710.6));
    realN rounded = FMA(x, LOG2_E, ROUNDER + (BIAS - 2)), n = rounded - (ROUNDER + (BIAS - 2));
    realN r = FMA(n, -LN2_REST, FMA(n, -LN2, x));
    realN tail = BY_PRECISION(POLY6(r, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040),
                              POLY12(r, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320,
                                     1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800));
    realN scale = AS(real, AS(bits, rounded) << FRACTION_BITS);
    return FMA(FMA(r * r, tail, r), scale, scale - offset);
}

static realN quarter_expm1(realN x) { return quarter_exp_less(x, 0.25f); }

BUILTIN realN expm1(realN x) { return fabs(x) < NEGLIGIBLE ? x : 4 * quarter_expm1(x); }

BUILTIN realN cosh(realN x) {
    realN quarter = quarter_exp_less(fabs(x), 0);
    return FMA(quarter, 2, 0.125f / quarter);
}

BUILTIN realN sinh(realN x) {
    realN t = quarter_expm1(fabs(x));
    return fabs(x) < NEGLIGIBLE ? x : copysign(FMA(t, 2, 0.5f * (t / (t + 0.25f))), x);
}

BUILTIN realN tanh(realN x) {
    realN t = quarter_expm1(2 * fabs(x));
    return fabs(x) < NEGLIGIBLE ? x : copysign(t / (t + 0.5f), x);
}

// Above this, asinh(x) and acosh(x) are log(1 + x) + log(2).
#define VAST (2 / NEGLIGIBLE)

static realN log1p_unless_vast(realN x, realN excess) { return log1p(x > VAST ? x : excess) + (x > VAST ? (realN)LN2 : 0); }

BUILTIN realN asinh(realN x) {
    realN size = fabs(x);
    return copysign(log1p_unless_vast(size, FMA(size, size / (1 + sqrt(FMA(x, x, 1))), size)), x);
}

BUILTIN realN acosh(realN x) {
    realN t = x - 1;
    return x < 1 ? NAN : log1p_unless_vast(x, t + sqrt(FMA(t, t, 2 * t)));
}

BUILTIN realN atanh(realN x) {
    realN size = fabs(x), twice = 2 * size;
    return size > 1 ? NAN : copysign(log1p(FMA(twice, size / (1 - size), twice)) / 2, x);
}
