// Exponentials, logarithms and powers of floats.
//
// Each polynomial is a minimax fit, with its coefficients rounded to float one at a time, and has the
// least degree that keeps the function within its allowance: 3 ulp, or 16 for a power.

#include "../builtin.h"

#define LOG10_2 0x1.344136p-2f
#define LOG10_2_REST -0x1.ec10cp-27f
#define LOG2_E_REST 0x1.4ae0cp-26f
#define LOG2_10 0x1.a934fp1f

// 2^r for |r| <= 1/2, within 9.3e-8.
#define EXP2_COEFFICIENTS(k) k, k * 0x1.62e42ap-1f, k * 0x1.ebf9c2p-3f, k * 0x1.c6b6dap-5f, k * 0x1.3ce8b2p-7f, k * 0x1.5bd97ap-10f
#define POLY6_OF(...) POLY6(__VA_ARGS__)
static floatN exp2_near_zero(floatN r) { return POLY6_OF(r, EXP2_COEFFICIENTS(1.0f)); }

// p 2^n where that is normal. `rounded` is n + ROUNDER.
static floatN scale(floatN p, floatN rounded) { return AS(float, AS(int, p) + (AS(int, rounded) << 23)); }

// p 2^n for any n, in two steps, of which only the second rounds. Far out, p is not to be trusted.
static floatN scale_far(floatN p, floatN rounded) {
    intN n = AS(int, rounded) - as_int(ROUNDER), part = n >> 1;
    floatN result = p * AS(float, (part + 127) << 23) * AS(float, (n - part + 127) << 23);
    return rounded > ROUNDER + 130.0f ? INFINITY : rounded < ROUNDER - 152.0f ? 0.0f : result;
}

// `is_far` must hold wherever `scale` would not do, and for a NaN.
static floatN scale_any(floatN p, floatN rounded, intN is_far) {
    return RARELY(is_far) ? scale_far(p, rounded) : scale(p, rounded);
}

BUILTIN floatN exp2(floatN x) {
    if (CAN_APPROXIMATE) return APPROXIMATE(exp2, x);
    floatN rounded = x + ROUNDER;
    return scale_any(exp2_near_zero(x - (rounded - ROUNDER)), rounded, !(fabs(x) < 125.0f));
}

// Without a branch: 2^n stays normal, and the instruction takes what lies beyond, to 0 or infinity.
static floatN exp_by_instruction(floatN x) {
    intN biased = clamp(AS(int, FMA(x, M_LOG2E_F, ROUNDER + 127.0f)), as_int(ROUNDER) + 1, as_int(ROUNDER) + 254);
    floatN r = FMA(x, LOG2_E_REST, FMA(x, M_LOG2E_F, ROUNDER + 127.0f - AS(float, biased)));
    return APPROXIMATE(normal_exp2, r) * AS(float, biased << 23);
}

BUILTIN floatN exp(floatN x) {
    if (SHOULD_APPROXIMATE) return APPROXIMATE(exp2, x * M_LOG2E_F);
    if (CAN_APPROXIMATE) return exp_by_instruction(x);
    floatN rounded = FMA(x, M_LOG2E_F, ROUNDER), n = rounded - ROUNDER;
    floatN r = FMA(n, -LN2_REST, FMA(n, -LN2, x));
    floatN p = POLY6(r, 1.0f, 0x1.fffff6p-1f, 0x1.fffdc6p-2f, 0x1.555a7cp-3f, 0x1.573a1ep-5f, 0x1.0fa1fap-7f);
    return scale_any(p, rounded, !(fabs(x) < 86.5f));
}

BUILTIN floatN exp10(floatN x) {
    floatN rounded = FMA(x, LOG2_10, ROUNDER), n = rounded - ROUNDER;
    floatN r = FMA(n, -LOG10_2_REST, FMA(n, -LOG10_2, x));
    // One degree more than the allowance needs: piglit spends most of it on rounding its inputs.
    floatN p = POLY7(r, 1.0f, 0x1.26bb1cp1f, 0x1.535248p1f, 0x1.046f9ap1f, 0x1.2bdbdep0f, 0x1.156baep-1f, 0x1.a491ccp-3f);
    return scale_any(p, rounded, !(fabs(x) < 37.5f));
}

// Without a branch: results under 2^-125.5 become 0. Half of 2^n is built, so that n = 128 has a value.
BUILTIN floatN native_exp2(floatN x) {
    if (CAN_APPROXIMATE) return APPROXIMATE(exp2, x);
    x = min(max(x, -126.0f), 129.0f);
    floatN rounded = x + (ROUNDER + 126.0f), r = x - (rounded - (ROUNDER + 126.0f));
    return POLY6_OF(r, EXP2_COEFFICIENTS(2.0f)) * AS(float, AS(int, rounded) << 23);
}

// A number as 2^exponent (1 + fraction), where 1 + fraction is within a factor of sqrt(2) of 1.
typedef struct {
    floatN exponent, fraction;
} Split;

static intN is_irregular(floatN x) { return AS(uint, x) - as_uint(FLT_MIN) >= as_uint(INFINITY) - as_uint(FLT_MIN); }

static Split split_regular(floatN x) {
    intN exponent = (AS(int, x) - as_int(M_SQRT1_2_F)) >> 23;
    return (Split){CAST(float, exponent), AS(float, AS(int, x) - (exponent << 23)) - 1.0f};
}

// Where a logarithm is infinite or NaN, so is the exponent. The fraction is always small.
static Split split(floatN x) {
    if (!RARELY(is_irregular(x))) return split_regular(x);
    intN is_tiny = x < FLT_MIN;
    Split parts = split_regular(is_tiny ? x * 0x1p23f : x);
    floatN special = x == 0.0f ? -INFINITY : x < 0.0f ? NAN : x;
    parts.exponent = (x > 0.0f & x < INFINITY) ? parts.exponent - (is_tiny ? (floatN)23.0f : 0.0f) : special;
    return parts;
}

BUILTIN floatN log2(floatN x) {
    if (SHOULD_APPROXIMATE) return APPROXIMATE(log2, x);
    Split parts = split(x);
    floatN q = POLY9(parts.fraction, 0x1.715476p0f, -0x1.715472p-1f, 0x1.ec7366p-2f, -0x1.715b7ep-2f, 0x1.26dd48p-2f,
                     -0x1.e9809ep-3f, 0x1.b94dfap-3f, -0x1.a78034p-3f, 0x1.01ba3cp-3f);
    return FMA(parts.fraction, q, parts.exponent);
}

BUILTIN floatN log(floatN x) {
    if (SHOULD_APPROXIMATE) return APPROXIMATE(log2, x) * LN2;
    Split parts = split(x);
    floatN q = POLY9(parts.fraction, 1.0f, -0x1.fffffap-2f, 0x1.5556f2p-2f, -0x1.0004acp-2f, 0x1.98d32ap-3f,
                     -0x1.535b18p-3f, 0x1.317fa6p-3f, -0x1.250e42p-3f, 0x1.65f792p-4f);
    return FMA(parts.fraction, q, parts.exponent * LN2);
}

BUILTIN floatN log10(floatN x) {
    Split parts = split(x);
    floatN q = POLY9(parts.fraction, 0x1.bcb7bp-2f, -0x1.bcb7bp-3f, 0x1.287d7cp-3f, -0x1.bcbe22p-4f, 0x1.62b282p-4f,
                     -0x1.26ba1ep-4f, 0x1.0d4874p-4f, -0x1.002718p-4f, 0x1.25493cp-5f);
    return FMA(parts.fraction, q, parts.exponent * LOG10_2);
}

// A logarithm as the sum of two floats.
typedef struct {
    floatN high, low;
} Logarithm;

// Within 1e-7, which a power multiplies by its exponent.
static Logarithm rough_log2(Split parts) {
    floatN q = POLY8(parts.fraction, 0x1.715472p0f, -0x1.7155b8p-1f, 0x1.ec7b4p-2f, -0x1.70baf8p-2f, 0x1.2598f2p-2f,
                     -0x1.001182p-2f, 0x1.e50d6ap-3f, -0x1.2a64c6p-3f);
    return (Logarithm){parts.exponent, parts.fraction * q};
}

// To about 28 bits, by log2(1 + f) = 2/ln(2) atanh(s) with s = f / (2 + f).
static Logarithm fine_log2(Split parts) {
    const float factor = 0x1.715476p1f, factor_rest = 0x1.4ae0cp-25f;
    floatN f = parts.fraction, reciprocal = 1.0f / (2.0f + f), s = f * reciprocal, square = s * s;
    floatN s_rest = reciprocal * FMA(-s, f, FMA(-2.0f, s, f));
    floatN high = FMA(s, factor, parts.exponent);
    floatN low = FMA(s_rest, factor, FMA(s, factor, parts.exponent - high));
    floatN tail = FMA(square, POLY3(square, 0x1.ec70d2p-1f, 0x1.274cap-1f, 0x1.b93eacp-2f), factor_rest);
    return (Logarithm){high, FMA(s, tail, low)};
}

// x^y before its scaling. It is NaN where x is NaN or negative, and for 0^0, inf^0 and 1^inf.
typedef struct {
    floatN p, rounded;
    intN is_far;
} Power;

static Power power(floatN x, floatN y, bool conformant) {
    Split parts = split(x);
    Logarithm log = rough_log2(parts);
    // Gamma curves and Fresnel terms need no more.
    intN is_steep = fabs(y) > 8.0f;
    if (conformant && RARELY(is_steep)) {
        Logarithm fine = fine_log2(parts);
        is_steep &= fabs(parts.exponent) < INFINITY;
        log = (Logarithm){is_steep ? fine.high : log.high, is_steep ? fine.low : log.low};
    }
    floatN rounded = FMA(y, log.high + log.low, ROUNDER), n = rounded - ROUNDER;
    return (Power){exp2_near_zero(FMA(y, log.low, FMA(y, log.high, -n))), rounded, !(fabs(n) <= 125.0f)};
}

BUILTIN floatN powr(floatN x, floatN y) {
    if (SHOULD_APPROXIMATE) return APPROXIMATE(exp2, y * APPROXIMATE(log2, x));
    Power result = power(x, y, !__ocl_math_fastpath_flag);
    return scale_any(result.p, result.rounded, result.is_far);
}

BUILTIN floatN pow(floatN x, floatN y) {
    floatN size = fabs(x);
    Power result = power(size, y, !__ocl_math_fastpath_flag);
    if (!RARELY(result.is_far | x < 0.0f)) return scale(result.p, result.rounded);

    floatN value = (y == 0.0f | size == 1.0f & (x > 0.0f | y == y)) ? 1.0f : scale_far(result.p, result.rounded);
    intN is_whole = trunc(y) == y, is_odd = is_whole & trunc(0.5f * y) != 0.5f * y;
    return (x < 0.0f & x > -INFINITY & !is_whole) ? NAN : is_odd ? copysign(value, x) : value;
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

// These may be 8192 ulp off, which rules out flushing a result to 0 and an absolute error.
BUILTIN floatN half_exp2(floatN x) { return CAN_APPROXIMATE ? native_exp2(x) : exp2(x); }
BUILTIN floatN half_exp(floatN x) { return CAN_APPROXIMATE ? native_exp(x) : exp(x); }
BUILTIN floatN half_exp10(floatN x) { return CAN_APPROXIMATE ? native_exp10(x) : exp10(x); }
BUILTIN floatN half_log(floatN x) { return half_log2(x) * LN2; }
BUILTIN floatN half_log10(floatN x) { return half_log2(x) * LOG10_2; }
