// Hyperbolic functions and cube roots. libclc's read tables, which tier 2 would have to gather.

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

// size^(-1/3) within 3.5%, from the bits of the highest word.
static realN guess_inverse_cube_root(realN size) {
    const int below = REAL_BITS - 32;
    floatN word = __builtin_elementwise_fma(CAST(float, CAST(int, AS(bits, size) >> below)), (floatN)(-1.0f / 3),
                                            (floatN)BY_PRECISION(0x54a23200, 0x553ef100));
    return AS(real, CAST(bits, MAP(int, __cruller_float_to_int, word)) << below);
}

// Newton's method for size^(-1/3) needs no division.
BUILTIN realN cbrt(realN x) {
    const real one_third = (real)1 / 3, four_thirds = (real)4 / 3;
    bitsN is_tiny = fabs(x) < 0x1p-96f;
    realN size = is_tiny ? fabs(x) * 0x1p96f : fabs(x);
    realN r = guess_inverse_cube_root(size), third = size * -one_third;
    r *= FMA(third * r, r * r, four_thirds);
    r *= FMA(third * r, r * r, four_thirds);
    if (REAL_BITS == 64) r *= FMA(third * r, r * r, four_thirds);
    realN square = r * r, root = size * square;
    root = FMA(FMA(-root * root, root, size), square * one_third, root);
    return (x == 0 | size == INFINITY) ? x : copysign(is_tiny ? root * 0x1p-32f : root, x);
}
