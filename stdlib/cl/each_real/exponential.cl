// Exponentials, logarithms and powers.
//
// Each polynomial is a minimax or least-squares fit, with its coefficients rounded one at a time, and has the
// least degree that keeps the function within its allowance: 3 ulp, or 16 for a power.

#include "../builtin.h"

#define LOG2_10 BY_PRECISION(0x1.a934fp1f, 0x1.a934f0979a371p1)
// Up to this size, 2^n times a number near 1 is normal.
#define NORMAL_EXPONENT ((real)(BIAS - 2))

#define EXP2_COEFFICIENTS(k) k, k * 0x1.62e42ap-1f, k * 0x1.ebf9c2p-3f, k * 0x1.c6b6dap-5f, k * 0x1.3ce8b2p-7f, k * 0x1.5bd97ap-10f
#define POLY6_OF(...) POLY6(__VA_ARGS__)

// 2^r for |r| <= 1/2, within 9.3e-8 or 5.6e-18.
static realN exp2_near_zero(realN r) {
    return BY_PRECISION(
        POLY6_OF(r, EXP2_COEFFICIENTS(1.0f)),
        POLY12(r, 1.0, 0x1.62e42fefa39efp-1, 0x1.ebfbdff82c5a5p-3, 0x1.c6b08d704a121p-5, 0x1.3b2ab6fb9ffaap-7,
               0x1.5d87fe78a14cp-10, 0x1.4309130f16a65p-13, 0x1.ffcbfc583c87cp-17, 0x1.62bfc7149ecf9p-20,
               0x1.b52541a878ffdp-24, 0x1.e61c25139d645p-28, 0x1.e943d34d51228p-32));
}

// p 2^n where that is normal. `rounded` is n + ROUNDER.
static realN scale(realN p, realN rounded) { return AS(real, AS(bits, p) + (AS(bits, rounded) << FRACTION_BITS)); }

// p 2^n for any n, in two steps, of which only the second rounds. Far out, p is not to be trusted.
static realN scale_far(realN p, realN rounded) {
    bitsN n = AS(bits, rounded) - BITS_OF(ROUNDER), part = n >> 1;
    realN result = p * AS(real, (part + BIAS) << FRACTION_BITS) * AS(real, (n - part + BIAS) << FRACTION_BITS);
    return rounded > ROUNDER + (BIAS + 3) ? INFINITY : rounded < ROUNDER - (BIAS + FRACTION_BITS + 2) ? 0 : result;
}

// `is_far` must hold wherever `scale` would not do, and for a NaN.
static realN scale_any(realN p, realN rounded, bitsN is_far) {
    return RARELY(is_far) ? scale_far(p, rounded) : scale(p, rounded);
}

BUILTIN realN exp2(realN x) {
    if (CAN_APPROXIMATE) return APPROXIMATE(exp2, x);
    realN rounded = x + ROUNDER;
    return scale_any(exp2_near_zero(x - (rounded - ROUNDER)), rounded, !(fabs(x) < NORMAL_EXPONENT));
}

// Without a branch: 2^n stays normal, and the instruction takes what lies beyond, to 0 or infinity.
static realN exp_by_instruction(realN x) {
    bitsN biased = clamp(AS(bits, FMA(x, LOG2_E, ROUNDER + BIAS)), BITS_OF(ROUNDER) + 1, BITS_OF(ROUNDER) + 2 * BIAS);
    realN r = FMA(x, LOG2_E_REST, FMA(x, LOG2_E, ROUNDER + BIAS - AS(real, biased)));
    return APPROXIMATE(normal_exp2, r) * AS(real, biased << FRACTION_BITS);
}

BUILTIN realN exp(realN x) {
    if (SHOULD_APPROXIMATE) return APPROXIMATE(exp2, x * LOG2_E);
    if (CAN_APPROXIMATE) return exp_by_instruction(x);
    realN rounded = FMA(x, LOG2_E, ROUNDER), n = rounded - ROUNDER;
    realN r = FMA(n, -LN2_REST, FMA(n, -LN2, x));
    realN p = BY_PRECISION(
        POLY6(r, 1.0f, 0x1.fffff6p-1f, 0x1.fffdc6p-2f, 0x1.555a7cp-3f, 0x1.573a1ep-5f, 0x1.0fa1fap-7f),
        POLY12(r, 1.0, 1.0, 0x1.000000000000bp-1, 0x1.555555555550fp-3, 0x1.555555555029bp-5, 0x1.1111111122b4dp-7,
               0x1.6c16c1852dc32p-10, 0x1.a01a0144992aep-13, 0x1.a01997c04e445p-16, 0x1.71deec5b2bcbep-19,
               0x1.28af49220c595p-22, 0x1.add78e033964fp-26));
    return scale_any(p, rounded, !(fabs(x) < BY_PRECISION(86.5f, 707.5)));
}

BUILTIN realN exp10(realN x) {
    realN rounded = FMA(x, LOG2_10, ROUNDER), n = rounded - ROUNDER;
    realN r = FMA(n, -LOG10_2_REST, FMA(n, -LOG10_2, x));
    // For floats, one degree more than the allowance needs: piglit spends most of it on rounding its inputs.
    realN p = BY_PRECISION(
        POLY7(r, 1.0f, 0x1.26bb1cp1f, 0x1.535248p1f, 0x1.046f9ap1f, 0x1.2bdbdep0f, 0x1.156baep-1f, 0x1.a491ccp-3f),
        POLY12(r, 1.0, 0x1.26bb1bbb55516p1, 0x1.53524c73cea78p1, 0x1.0470591de2b48p1, 0x1.2bd7609fd4d95p0,
               0x1.1429ffd21fa48p-1, 0x1.a7ed70a249828p-3, 0x1.16e4deeb27ffp-4, 0x1.41165dc7ec76bp-6,
               0x1.4899e19a78b94p-8, 0x1.2f750bd178fe7p-10, 0x1.f7664bf59420bp-13));
    return scale_any(p, rounded, !(fabs(x) < BY_PRECISION(37.5f, 307.0)));
}

// A number as 2^exponent (1 + fraction), where 1 + fraction is within a factor of sqrt(2) of 1.
typedef struct {
    realN exponent, fraction;
} Split;

#define LEAST_NORMAL BY_PRECISION(FLT_MIN, DBL_MIN)

static bitsN is_irregular(realN x) {
    return AS(ubits, x) - (ubits)BITS_OF(LEAST_NORMAL) >= (ubits)(BITS_OF(INFINITY) - BITS_OF(LEAST_NORMAL));
}

// The exponent goes through an int, since x86 before AVX-512 converts vectors of ints but not of longs.
static Split split_regular(realN x) {
    bitsN exponent = (AS(bits, x) - BITS_OF(M_SQRT1_2)) >> FRACTION_BITS;
    return (Split){CAST(real, CAST(int, exponent)), AS(real, AS(bits, x) - (exponent << FRACTION_BITS)) - 1};
}

// Where a logarithm is infinite or NaN, so is the exponent. The fraction is always small.
static Split split(realN x) {
    if (!RARELY(is_irregular(x))) return split_regular(x);
    bitsN is_tiny = x < LEAST_NORMAL;
    // Where denormals are flushed, this makes one a true zero for the tests below.
    x = is_tiny ? x * (real)(1L << FRACTION_BITS) : x;
    Split parts = split_regular(x);
    realN special = x == 0 ? -INFINITY : x < 0 ? NAN : x;
    parts.exponent = (x > 0 & x < INFINITY) ? parts.exponent - (is_tiny ? (realN)FRACTION_BITS : 0) : special;
    return parts;
}

// f - log(1 + f)
static realN log_shortfall(realN f) {
#if REAL_BITS == 32
    return f * f * POLY9(f, 0x1.fffff8p-2f, -0x1.555558p-2f, 0x1.000432p-2f, -0x1.99a016p-3f, 0x1.5422bp-3f,
                         -0x1.22b8bep-3f, 0x1.0fa384p-3f, -0x1.06b52p-3f, 0x1.325abp-4f);
#else
    // One polynomial would need a degree of 20, so this goes by log(1 + f) = 2 atanh(s), where 2 s = f - s f.
    realN s = f / (2 + f), square = s * s;
    realN q = POLY7(square, 0x1.5555555555594p-1, 0x1.999999997f72dp-2, 0x1.249249423c734p-2, 0x1.c71c51d50fa2ap-3,
                    0x1.7466486178ecdp-3, 0x1.39a0ddfa994c2p-3, 0x1.2f0d5e2c92795p-3);
    return s * FMA(-square, q, f);
#endif
}

BUILTIN realN log1p(realN x) {
    realN sum = 1 + x, lost = (x - (sum - 1)) / sum;
    Split parts = split(sum);
    realN small = log_shortfall(parts.fraction) - FMA(parts.exponent, LN2_REST, lost);
    realN result = FMA(parts.exponent, LN2, parts.fraction - small);
    return sum == 1 ? x : fabs(parts.exponent) == INFINITY ? parts.exponent : result;
}

BUILTIN realN log2(realN x) {
    if (SHOULD_APPROXIMATE) return APPROXIMATE(log2, x);
    Split parts = split(x);
    realN f = parts.fraction;
    return BY_PRECISION(FMA(f, POLY9(f, 0x1.715476p0f, -0x1.715472p-1f, 0x1.ec7366p-2f, -0x1.715b7ep-2f, 0x1.26dd48p-2f,
                                     -0x1.e9809ep-3f, 0x1.b94dfap-3f, -0x1.a78034p-3f, 0x1.01ba3cp-3f), parts.exponent),
                        FMA(f - log_shortfall(f), LOG2_E, parts.exponent));
}

BUILTIN realN log(realN x) {
    if (SHOULD_APPROXIMATE) return APPROXIMATE(log2, x) * LN2;
    Split parts = split(x);
    realN f = parts.fraction;
    return BY_PRECISION(FMA(f, POLY9(f, 1.0f, -0x1.fffffap-2f, 0x1.5556f2p-2f, -0x1.0004acp-2f, 0x1.98d32ap-3f,
                                     -0x1.535b18p-3f, 0x1.317fa6p-3f, -0x1.250e42p-3f, 0x1.65f792p-4f), parts.exponent * LN2),
                        FMA(parts.exponent, LN2, f - log_shortfall(f)));
}

BUILTIN realN log10(realN x) {
    Split parts = split(x);
    realN f = parts.fraction, whole = parts.exponent * LOG10_2;
    return BY_PRECISION(FMA(f, POLY9(f, 0x1.bcb7bp-2f, -0x1.bcb7bp-3f, 0x1.287d7cp-3f, -0x1.bcbe22p-4f, 0x1.62b282p-4f,
                                     -0x1.26ba1ep-4f, 0x1.0d4874p-4f, -0x1.002718p-4f, 0x1.25493cp-5f), whole),
                        FMA(f - log_shortfall(f), M_LOG10E, whole));
}

// A logarithm as a sum. Where it is infinite, the low part is not.
typedef struct {
    realN high, low;
} Logarithm;

// Within 1e-7, which a power multiplies by its exponent.
static Logarithm rough_log2(Split parts) {
    realN q = POLY8(parts.fraction, 0x1.715472p0f, -0x1.7155b8p-1f, 0x1.ec7b4p-2f, -0x1.70baf8p-2f, 0x1.2598f2p-2f,
                    -0x1.001182p-2f, 0x1.e50d6ap-3f, -0x1.2a64c6p-3f);
    return (Logarithm){parts.exponent, parts.fraction * q};
}

// Adds a b, which must be the smaller unless `log.high` is 0, and keeps what the sum rounds away.
static Logarithm add_product(Logarithm log, realN a, realN b) {
    realN high = FMA(a, b, log.high);
    return (Logarithm){high, log.low + FMA(a, b, log.high - high)};
}

// To about 28 or 63 bits, by log2(1 + f) = 2/ln(2) atanh(s) with s = f / (2 + f).
static Logarithm fine_log2(Split parts) {
    const real factor = 2 * LOG2_E, factor_rest = 2 * LOG2_E_REST;
    realN f = parts.fraction, reciprocal = 1 / (2 + f), s = f * reciprocal, square = s * s;
    realN s_rest = reciprocal * FMA(-s, f, FMA(-2, s, f));
#if REAL_BITS == 32
    realN tail = FMA(square, POLY3(square, 0x1.ec70d2p-1f, 0x1.274cap-1f, 0x1.b93eacp-2f), factor_rest);
    Logarithm log = {parts.exponent, FMA(s, tail, s_rest * factor)};
    log = add_product(log, s, factor);
#else
    // A double's exponent has three bits more, so the cubic term is kept in two words too.
    const real third = 0x1.ec709dc3a03fdp-1, third_rest = 0x1.d27f05548af0cp-55;
    realN cube = s * square, cube_rest = FMA(s, FMA(s, s, -square), FMA(s, square, -cube));
    realN tail = POLY8(square, third_rest, 0x1.2776c50ef9d33p-1, 0x1.a61762a75691bp-2, 0x1.484b142361ba2p-2,
                       0x1.0c9a634c306b1p-2, 0x1.c69fb9123d10bp-3, 0x1.87ad0573d3625p-3, 0x1.860910ca9606ep-3);
    realN rests = FMA(s_rest, POLY3(square, factor, factor, factor), FMA(cube_rest, third, s * factor_rest));
    Logarithm log = {parts.exponent, FMA(cube, tail, rests)};
    log = add_product(add_product(log, s, factor), cube, third);
#endif
    return (Logarithm){log.high, fabs(parts.exponent) < INFINITY ? log.low : 0};
}

// x^y before its scaling. It is NaN where x is NaN or negative, and for 0^0, inf^0 and 1^inf.
typedef struct {
    realN p, rounded;
    bitsN is_far;
} Power;

static Power power(realN x, realN y, bool conformant) {
    Split parts = split(x);
    Logarithm log = BY_PRECISION(rough_log2(parts), fine_log2(parts));
    // The rough logarithm is accurate enough up to |y| = 8, which covers gamma curves and Fresnel terms.
    bitsN is_steep = fabs(y) > 8;
    if (REAL_BITS == 32 & conformant && RARELY(is_steep)) {
        Logarithm fine = fine_log2(parts);
        log = (Logarithm){is_steep ? fine.high : log.high, is_steep ? fine.low : log.low};
    }
    realN rounded = FMA(y, log.high + log.low, ROUNDER), n = rounded - ROUNDER;
    return (Power){exp2_near_zero(FMA(y, log.low, FMA(y, log.high, -n))), rounded, !(fabs(n) <= NORMAL_EXPONENT)};
}

BUILTIN realN powr(realN x, realN y) {
    if (SHOULD_APPROXIMATE) return APPROXIMATE(exp2, y * APPROXIMATE(log2, x));
    Power result = power(x, y, !IS_RELAXED);
    return scale_any(result.p, result.rounded, result.is_far);
}

BUILTIN realN pow(realN x, realN y) {
    realN size = fabs(x);
    Power result = power(size, y, !IS_RELAXED);
    if (!RARELY(result.is_far | x < 0)) return scale(result.p, result.rounded);

    realN value = (y == 0 | size == 1 & (x > 0 | y == y)) ? 1 : scale_far(result.p, result.rounded);
    bitsN is_whole = trunc(y) == y, is_odd = is_whole & trunc(y / 2) != y / 2;
    return (x < 0 & x > -INFINITY & !is_whole) ? NAN : is_odd ? copysign(value, x) : value;
}

// The logarithm is divided by n, as the rounding of 1 / n would count many times over.
BUILTIN realN rootn(realN x, intN n) {
    Split parts = split(fabs(x));
    Logarithm log = BY_PRECISION(rough_log2(parts), fine_log2(parts));
    realN degree = CAST(real, n), inverse = 1 / degree, rounded = FMA(inverse, log.high + log.low, ROUNDER);
    realN p = exp2_near_zero((FMA(ROUNDER - rounded, degree, log.high) + log.low) * inverse);
    realN root = scale_any(p, rounded, !(fabs(rounded - ROUNDER) <= NORMAL_EXPONENT));
    root = PICK(bits, (n & 1) != 0, copysign(root, x), (degree == 0 | x < 0) ? NAN : root);
    return degree == 1 ? x : degree == -1 ? 1 / x : root;
}

#if REAL_BITS == 32
// Without a branch: results under 2^-125.5 become 0. Half of 2^n is built, so that n = 128 has a value.
BUILTIN floatN native_exp2(floatN x) {
    if (CAN_APPROXIMATE) return APPROXIMATE(exp2, x);
    x = min(max(x, -126.0f), 129.0f);
    floatN rounded = x + (ROUNDER + 126.0f), r = x - (rounded - (ROUNDER + 126.0f));
    return POLY6_OF(r, EXP2_COEFFICIENTS(2.0f)) * AS(float, AS(int, rounded) << 23);
}

BUILTIN floatN half_powr(floatN x, floatN y) {
    Power result = power(x, y, false);
    return scale_any(result.p, result.rounded, result.is_far);
}

BUILTIN floatN half_log2(floatN x) {
    Logarithm log = rough_log2(split(x));
    return log.high + log.low;
}

BUILTIN floatN native_exp(floatN x) { return native_exp2(x * M_LOG2E_F); }
BUILTIN floatN native_exp10(floatN x) { return native_exp2(x * LOG2_10); }
BUILTIN floatN native_log2(floatN x) { return CAN_APPROXIMATE ? APPROXIMATE(log2, x) : half_log2(x); }
BUILTIN floatN native_log(floatN x) { return native_log2(x) * LN2; }
BUILTIN floatN native_log10(floatN x) { return native_log2(x) * LOG10_2; }
BUILTIN floatN native_powr(floatN x, floatN y) { return native_exp2(y * native_log2(x)); }

// These may be 8192 ulp off. That is a relative bound, so unlike `native_*` they can neither flush a small result to 0
// nor take a logarithm whose error is absolute.
BUILTIN floatN half_exp2(floatN x) { return CAN_APPROXIMATE ? native_exp2(x) : exp2(x); }
BUILTIN floatN half_exp(floatN x) { return CAN_APPROXIMATE ? native_exp(x) : exp(x); }
BUILTIN floatN half_exp10(floatN x) { return CAN_APPROXIMATE ? native_exp10(x) : exp10(x); }
BUILTIN floatN half_log(floatN x) { return half_log2(x) * LN2; }
BUILTIN floatN half_log10(floatN x) { return half_log2(x) * LOG10_2; }
#endif
