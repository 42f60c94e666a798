// Sines, tangents and arc tangents of floats, within 4, 5 and 5 ulp (6 for `atan2`).
//
// An angle is reduced by whole half turns, not quarter turns. That takes one polynomial for sine and
// cosine alike, where quarter turns would have every lane work out two and choose.

#include "../builtin.h"

// Up to here, three parts of pi leave enough bits of the smallest remainder.
#define LARGE_ANGLE 0x1p17f

// Row k is the fraction of 2^(8k - 8) / (2 pi), to 96 bits.
static constant uint TURNS[15][3] = {
    {0x0028be60, 0xdb939105, 0x4a7f09d5}, {0x28be60db, 0x9391054a, 0x7f09d5f4}, {0xbe60db93, 0x91054a7f, 0x09d5f47d},
    {0x60db9391, 0x054a7f09, 0xd5f47d4d}, {0xdb939105, 0x4a7f09d5, 0xf47d4d37}, {0x9391054a, 0x7f09d5f4, 0x7d4d3770},
    {0x91054a7f, 0x09d5f47d, 0x4d377036}, {0x054a7f09, 0xd5f47d4d, 0x377036d8}, {0x4a7f09d5, 0xf47d4d37, 0x7036d8a5},
    {0x7f09d5f4, 0x7d4d3770, 0x36d8a566}, {0x09d5f47d, 0x4d377036, 0xd8a5664f}, {0xd5f47d4d, 0x377036d8, 0xa5664f10},
    {0xf47d4d37, 0x7036d8a5, 0x664f10e4}, {0x7d4d3770, 0x36d8a566, 0x4f10e410}, {0x4d377036, 0xd8a5664f, 0x10e4107f},
};

typedef VECTOR(ulong) ulongN;

static ulong turns_word(int row, int word) { return TURNS[row][word]; }

// What is left of a large angle after its whole turns, in units of 2^-64 turn (Payne and Hanek).
static ulongN fraction_of_turn(floatN x) {
    intN exponent = max((AS(int, x) >> 23 & 0xff) - 142, 0), row = exponent >> 3;
    ulongN whole = CAST(ulong, (AS(uint, x) & 0x7fffff | 0x800000) << AS(uint, exponent & 7));
    ulongN fraction = (whole * MAP(ulong, turns_word, row, 0) << 32) + whole * MAP(ulong, turns_word, row, 1) +
                      (whole * MAP(ulong, turns_word, row, 2) >> 32);
    return PICK(long, x < 0.0f, -fraction, fraction);
}

// An angle as a whole number of steps and a remainder.
typedef struct {
    floatN remainder;
    intN odd_sign; // The sign bit, if the number is odd.
} Reduced;

typedef enum { SINE, COSINE, TANGENT } Function;

// A step is a half turn, or a quarter for the tangent. The cosine's angle is first moved by a quarter.
static Reduced reduce(floatN x, Function function) {
    float step = function == TANGENT ? 0.5f : 1.0f;
    floatN rounded = function == COSINE ? FMA(x, M_1_PI_F, 0.5f) + ROUNDER : FMA(x, M_1_PI_F / step, ROUNDER);
    floatN n = function == COSINE ? rounded - ROUNDER - 0.5f : rounded - ROUNDER;
    // The parts of pi are all positive, which keeps the sign of a zero.
    floatN r = FMA(n, step * -0x1.846988p-47f, FMA(n, step * -0x1.4442dp-23f, FMA(n, step * -0x1.921fb4p1f, x)));
    Reduced reduced = {r, AS(int, rounded) << 31};

    intN is_large = fabs(x) > LARGE_ANGLE;
    if (RARELY(is_large)) {
        ulongN steps = fraction_of_turn(x) + (function == COSINE ? 1UL << 62 : 0);
        if (function == TANGENT) steps <<= 1;
        r = CAST(float, AS(long, steps << 1)) * (step * M_PI_F * 0x1p-64f);
        // An infinity becomes NaN.
        reduced.remainder = is_large ? FMA(x, 0.0f, r) : reduced.remainder;
        reduced.odd_sign = is_large ? CAST(int, (steps + (1UL << 62)) >> 32) & INT_MIN : reduced.odd_sign;
    }
    return reduced;
}

static floatN sine(floatN x, Function function, bool conformant) {
    Reduced angle = reduce(x, function);
    floatN square = angle.remainder * angle.remainder;
    // sin(r) / r, within 7e-9 or 1.2e-6.
    floatN q = conformant ? POLY5(square, 1.0f, -0x1.55554cp-3f, 0x1.110ed2p-7f, -0x1.9f6e88p-13f, 0x1.5d9d44p-19f)
                          : POLY4(square, 1.0f, -0x1.5550dep-3f, 0x1.106c3ep-7f, -0x1.847224p-13f);
    return AS(float, AS(int, angle.remainder) ^ angle.odd_sign) * q;
}

BUILTIN floatN tan(floatN x) {
    Reduced angle = reduce(x, TANGENT);
    floatN square = angle.remainder * angle.remainder;
    // tan(r) / r, within 2.1e-8.
    floatN t = angle.remainder * POLY7(square, 1.0f, 0x1.5554ccp-2f, 0x1.113194p-3f, 0x1.b50afap-5f, 0x1.93dff6p-6f,
                                       0x1.6a47a8p-9f, 0x1.3a7c9ep-7f);
    return angle.odd_sign < 0 ? -1.0f / t : t;
}

BUILTIN floatN sin(floatN x) { return SHOULD_APPROXIMATE ? APPROXIMATE(sin, x) : sine(x, SINE, !__ocl_math_fastpath_flag); }
BUILTIN floatN cos(floatN x) { return SHOULD_APPROXIMATE ? APPROXIMATE(cos, x) : sine(x, COSINE, !__ocl_math_fastpath_flag); }
BUILTIN floatN native_sin(floatN x) { return CAN_APPROXIMATE ? APPROXIMATE(sin, x) : half_sin(x); }
BUILTIN floatN native_cos(floatN x) { return CAN_APPROXIMATE ? APPROXIMATE(cos, x) : half_cos(x); }
BUILTIN floatN native_tan(floatN x) { return CAN_APPROXIMATE ? native_divide(native_sin(x), native_cos(x)) : tan(x); }
BUILTIN floatN half_sin(floatN x) { return sine(x, SINE, false); }
BUILTIN floatN half_cos(floatN x) { return sine(x, COSINE, false); }
BUILTIN floatN half_tan(floatN x) { return tan(x); }

// atan(t) for t in [0, 1], or that of 1 / t.
static floatN first_quadrant(floatN t, intN is_steep) {
    floatN square = t * t;
    // atan(t) / t, within 1.1e-7.
    floatN q = POLY8(square, 1.0f, -0x1.5552dep-2f, 0x1.99127cp-3f, -0x1.1f916ap-3f, 0x1.985134p-4f, -0x1.ed3512p-5f,
                     0x1.95465p-6f, -0x1.3c158p-8f);
    return is_steep ? FMA(-t, q, M_PI_2_F) : t * q;
}

BUILTIN floatN atan(floatN x) {
    floatN size = fabs(x);
    return copysign(first_quadrant(size > 1.0f ? 1.0f / size : size, size > 1.0f), x);
}

BUILTIN floatN atan2(floatN y, floatN x) {
    floatN up = fabs(y), along = fabs(x);
    intN is_steep = up > along;
    floatN t = (is_steep ? along : up) / (is_steep ? up : along);
    // Two zeros and two infinities have an angle, but no quotient.
    floatN angle = up == along ? (up == 0.0f ? (floatN)0.0f : M_PI_4_F) : first_quadrant(t, is_steep);
    return copysign(AS(int, x) < 0 ? M_PI_F - angle : angle, y);
}
