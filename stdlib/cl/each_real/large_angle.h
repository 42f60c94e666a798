// What is left of a large angle after its whole turns, by Payne and Hanek's method.

#include "../builtin.h"

// Up to here, Cody and Waite's reduction with pi in three parts is accurate enough, even for the smallest remainder.
#define LARGE_ANGLE BY_PRECISION(0x1p17f, 0x1p36)

// A number in units of 2^-128, which wraps at 1. Floats need no low word.
typedef struct {
    ulongN high, low;
} Fraction;

static Fraction twice(Fraction x) { return (Fraction){x.high << 1 | x.low >> 63, x.low << 1}; }

#if REAL_BITS == 32

// Row k is the fraction of 2^(8k - 8) / (2 pi), to 96 bits.
static constant uint TURNS[15][3] = {
    {0x0028be60, 0xdb939105, 0x4a7f09d5}, {0x28be60db, 0x9391054a, 0x7f09d5f4}, {0xbe60db93, 0x91054a7f, 0x09d5f47d},
    {0x60db9391, 0x054a7f09, 0xd5f47d4d}, {0xdb939105, 0x4a7f09d5, 0xf47d4d37}, {0x9391054a, 0x7f09d5f4, 0x7d4d3770},
    {0x91054a7f, 0x09d5f47d, 0x4d377036}, {0x054a7f09, 0xd5f47d4d, 0x377036d8}, {0x4a7f09d5, 0xf47d4d37, 0x7036d8a5},
    {0x7f09d5f4, 0x7d4d3770, 0x36d8a566}, {0x09d5f47d, 0x4d377036, 0xd8a5664f}, {0xd5f47d4d, 0x377036d8, 0xa5664f10},
    {0xf47d4d37, 0x7036d8a5, 0x664f10e4}, {0x7d4d3770, 0x36d8a566, 0x4f10e410}, {0x4d377036, 0xd8a5664f, 0x10e4107f},
};

static ulong turns_word(int row, int word) { return TURNS[row][word]; }

static Fraction fraction_of_turn(floatN x) {
    intN exponent = max((AS(int, x) >> 23 & 0xff) - 142, 0), row = exponent >> 3;
    ulongN whole = CAST(ulong, (AS(uint, x) & 0x7fffff | 0x800000) << AS(uint, exponent & 7));
    ulongN fraction = (whole * MAP(ulong, turns_word, row, 0) << 32) + whole * MAP(ulong, turns_word, row, 1) +
                      (whole * MAP(ulong, turns_word, row, 2) >> 32);
    return (Fraction){PICK(long, x < 0.0f, -fraction, fraction), 0};
}

// `step` pi times a fraction between -1/2 and 1/2.
static floatN radians_of(Fraction x, float step) { return CAST(float, AS(long, x.high)) * (step * PI * 0x1p-64f); }

#else

// The bits of 1 / (2 pi), of which the first word lies before the point.
static constant ulong TURNS[20] = {
    0x0000000000000000, 0x28be60db9391054a, 0x7f09d5f47d4d3770, 0x36d8a5664f10e410, 0x7f9458eaf7aef158,
    0x6dc91b8e909374b8, 0x01924bba82746487, 0x3f877ac72c4a69cf, 0xba208d7d4baed121, 0x3a671c09ad17df90,
    0x4e64758e60d4ce7d, 0x272117e2ef7e4a0e, 0xc7fe25fff7816603, 0xfbcbc462d6829b47, 0xdb4d9fb3c9f2c26d,
    0xd3d18fd9a797fa8b, 0x5d49eeb1faf97c5e, 0xcf41ce7de294a4ba, 0x9afed7ec47e35742, 0x1580cc11bf1edaea,
};

static ulong turns_word(ulong first, int word) { return TURNS[first + word]; }

static ulongN shifted_in(ulongN high, ulongN low, ulongN shift) { return high << shift | low >> 1 >> (63 - shift); }

// The bits that would give whole turns are skipped, and the significand multiplies the next 192.
static Fraction fraction_of_turn(realN x) {
    ulongN skipped = max(AS(ulong, x) >> 52 & 0x7ff, 1011UL) - 1011, first = skipped >> 6, shift = skipped & 63;
    ulongN a = MAP(ulong, turns_word, first, 0), b = MAP(ulong, turns_word, first, 1);
    ulongN c = MAP(ulong, turns_word, first, 2), d = MAP(ulong, turns_word, first, 3);
    ulongN whole = AS(ulong, x) & (1UL << 52) - 1 | 1UL << 52, middle = shifted_in(b, c, shift);
    ulongN below = mul_hi(whole, shifted_in(c, d, shift)), low = whole * middle + below;
    ulongN high = whole * shifted_in(a, b, shift) + mul_hi(whole, middle) + (low < below ? (ulongN)1 : 0);
    return (Fraction){x < 0 ? ~high : high, x < 0 ? ~low : low};
}

// `step` pi times a fraction between -1/2 and 1/2. Its pieces are signed, so that a small one is not the difference
// of two large ones.
static realN radians_of(Fraction x, real step) {
    bitsN high = AS(long, x.high + (x.low >> 63)), middle = high << 53 >> 53;
    realN top = CAST(real, high >> 11) + (middle < 0 ? (realN)1 : 0);
    realN rest = FMA(CAST(real, AS(long, x.low)), 0x1p-64, CAST(real, middle));
    return FMA(top, step * PI * 0x1p-53, FMA(top, step * PI_REST * 0x1p-53, rest * (step * PI * 0x1p-64)));
}

#endif
