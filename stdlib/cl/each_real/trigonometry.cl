// Sines, cosines and tangents, within 4, 4 and 5 ulp.
//
// An angle is reduced by whole half turns, not quarter turns. That takes one polynomial for sine and
// cosine alike, where quarter turns would have every lane work out two and choose.

#include "../builtin.h"
#include "large_angle.h"

// An angle as a whole number of steps and a remainder.
typedef struct {
    realN remainder;
    bitsN odd_sign; // The sign bit, if the number is odd.
} Reduced;

typedef enum { SINE, COSINE, TANGENT } Function;

// A step is a half turn, or a quarter for the tangent. The cosine's angle is first moved by a quarter.
static Reduced reduce(realN x, Function function) {
    const real step = function == TANGENT ? 0.5f : 1.0f, inverse = M_1_PI;
    realN rounded = function == COSINE ? FMA(x, inverse, 0.5f) + ROUNDER : FMA(x, inverse / step, ROUNDER);
    realN n = function == COSINE ? rounded - ROUNDER - 0.5f : rounded - ROUNDER;
    // The parts of pi are all positive, which keeps the sign of a zero.
    realN r = FMA(n, -step * BY_PRECISION(0x1.921fb4p1f, 0x1.921fb54442d18p1), x);
    r = FMA(n, -step * BY_PRECISION(0x1.4442dp-23f, 0x1.1a62633145c06p-53), r);
    r = FMA(n, -step * BY_PRECISION(0x1.846988p-47f, 0x1.c1cd129024e08p-106), r);
    Reduced reduced = {r, AS(bits, rounded) << (REAL_BITS - 1)};

    bitsN is_large = fabs(x) > LARGE_ANGLE;
    if (RARELY(is_large)) {
        Fraction pairs = fraction_of_turn(x);
        if (function == COSINE) pairs.high += 1UL << 62;
        if (function == TANGENT) pairs = twice(pairs);
        // An infinity becomes NaN.
        reduced.remainder = is_large ? FMA(x, 0, radians_of(twice(pairs), step)) : reduced.remainder;
        bitsN is_odd = CAST(bits, (pairs.high + (1UL << 62)) >> 63);
        reduced.odd_sign = is_large ? is_odd << (REAL_BITS - 1) : reduced.odd_sign;
    }
    return reduced;
}

// For |r| <= pi / 2.
static realN sine_near_zero(realN r, bool conformant) {
    realN square = r * r;
    // sin(r) / r, within 7e-9 or 1.2e-6 for floats, and 3e-19 for doubles.
    return r * BY_PRECISION(
        conformant ? POLY5(square, 1.0f, -0x1.55554cp-3f, 0x1.110ed2p-7f, -0x1.9f6e88p-13f, 0x1.5d9d44p-19f)
                   : POLY4(square, 1.0f, -0x1.5550dep-3f, 0x1.106c3ep-7f, -0x1.847224p-13f),
        POLY9(square, 1.0, -0x1.5555555555555p-3, 0x1.11111111110c9p-7, -0x1.a01a01a014eb2p-13, 0x1.71de3a52aa7e4p-19,
              -0x1.ae6454d937925p-26, 0x1.6123ce43a2ddbp-33, -0x1.ae43d84b37b14p-41, 0x1.883b94dc190fap-49));
}

static realN sine(realN x, Function function, bool conformant) {
    Reduced angle = reduce(x, function);
    return sine_near_zero(AS(real, AS(bits, angle.remainder) ^ angle.odd_sign), conformant);
}

// Exact, and in [-1, 1].
static realN without_whole_turns(realN half_turns) { return FMA(rint(half_turns / 2), -2, half_turns); }

BUILTIN realN sinpi(realN x) {
    realN r = without_whole_turns(x), size = min(fabs(r), 1 - fabs(r));
    return copysign(sine_near_zero(size * PI, true), size == 0 ? x : r);
}

BUILTIN realN cospi(realN x) { return sine_near_zero((0.5f - fabs(without_whole_turns(x))) * PI, true); }

BUILTIN realN tan(realN x) {
    Reduced angle = reduce(x, TANGENT);
    realN square = angle.remainder * angle.remainder;
    // tan(r) / r, within 2.1e-8 for floats. Doubles take nine terms of Lambert's continued fraction.
    realN above = angle.remainder * BY_PRECISION(
        POLY7(square, 1.0f, 0x1.5554ccp-2f, 0x1.113194p-3f, 0x1.b50afap-5f, 0x1.93dff6p-6f, 0x1.6a47a8p-9f, 0x1.3a7c9ep-7f),
        POLY5(square, 1.0, -7.0 / 51, 1.0 / 255, -2.0 / 69615, 1.0 / 34459425));
#if REAL_BITS == 32
    return angle.odd_sign < 0 ? -1.0f / above : above;
#else
    realN below = POLY5(square, 1.0, -8.0 / 17, 7.0 / 255, -4.0 / 9945, 1.0 / 765765);
    return (angle.odd_sign < 0 ? -below : above) / (angle.odd_sign < 0 ? above : below);
#endif
}

BUILTIN realN sin(realN x) { return SHOULD_APPROXIMATE ? APPROXIMATE(sin, x) : sine(x, SINE, !IS_RELAXED); }
BUILTIN realN cos(realN x) { return SHOULD_APPROXIMATE ? APPROXIMATE(cos, x) : sine(x, COSINE, !IS_RELAXED); }

#if REAL_BITS == 32
BUILTIN floatN native_sin(floatN x) { return CAN_APPROXIMATE ? APPROXIMATE(sin, x) : half_sin(x); }
BUILTIN floatN native_cos(floatN x) { return CAN_APPROXIMATE ? APPROXIMATE(cos, x) : half_cos(x); }
BUILTIN floatN native_tan(floatN x) { return CAN_APPROXIMATE ? native_divide(native_sin(x), native_cos(x)) : tan(x); }
BUILTIN floatN half_sin(floatN x) { return sine(x, SINE, false); }
BUILTIN floatN half_cos(floatN x) { return sine(x, COSINE, false); }
BUILTIN floatN half_tan(floatN x) { return tan(x); }
#endif
