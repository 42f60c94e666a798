// Hyperbolic functions and cube roots of floats. libclc's read tables, which tier 2 would have to gather.

#include "../builtin.h"

// Below this, x is its own expm1, sinh and tanh.
#define NEGLIGIBLE 0x1p-26f

// A quarter of e^x, less `offset`, in one rounding. The quarter leaves room for sinh and cosh, which
// overflow later than e^x.
static floatN quarter_exp_less(floatN x, float offset) {
    x = min(max(x, -64.0f), 89.6f);
    floatN rounded = FMA(x, M_LOG2E_F, ROUNDER + 125.0f), n = rounded - (ROUNDER + 125.0f);
    floatN r = FMA(n, -LN2_REST, FMA(n, -LN2, x));
    floatN tail = POLY6(r, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040);
    floatN scale = AS(float, AS(int, rounded) << 23);
    return FMA(FMA(r * r, tail, r), scale, scale - offset);
}

static floatN quarter_expm1(floatN x) { return quarter_exp_less(x, 0.25f); }

BUILTIN floatN expm1(floatN x) { return fabs(x) < NEGLIGIBLE ? x : 4.0f * quarter_expm1(x); }

BUILTIN floatN cosh(floatN x) {
    floatN quarter = quarter_exp_less(fabs(x), 0.0f);
    return FMA(quarter, 2.0f, 0.125f / quarter);
}

BUILTIN floatN sinh(floatN x) {
    floatN t = quarter_expm1(fabs(x));
    return fabs(x) < NEGLIGIBLE ? x : copysign(FMA(t, 2.0f, 0.5f * (t / (t + 0.25f))), x);
}

BUILTIN floatN tanh(floatN x) {
    floatN t = quarter_expm1(2.0f * fabs(x));
    return fabs(x) < NEGLIGIBLE ? x : copysign(t / (t + 0.5f), x);
}

// Newton's method for size^(-1/3), which needs no division, from a guess in the bits that is within 3.5%.
BUILTIN floatN cbrt(floatN x) {
    intN is_tiny = fabs(x) < 0x1p-96f;
    floatN size = is_tiny ? fabs(x) * 0x1p96f : fabs(x);
    floatN guess = FMA(CAST(float, AS(int, size)), -1.0f / 3, 0x54a23200);
    floatN r = AS(float, MAP(int, __cruller_float_to_int, guess)), third = size * (-1.0f / 3);
    r *= FMA(third * r, r * r, 4.0f / 3);
    r *= FMA(third * r, r * r, 4.0f / 3);
    floatN square = r * r, root = size * square;
    root = FMA(FMA(-root * root, root, size), square * (1.0f / 3), root);
    return (x == 0.0f | size == INFINITY) ? x : copysign(is_tiny ? root * 0x1p-32f : root, x);
}
