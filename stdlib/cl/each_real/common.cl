// Minima, maxima, rounding, exponents and remainders, for floats and doubles.

#include "../builtin.h"

#define BELOW_ONE BY_PRECISION(0x1.fffffep-1f, 0x1.fffffffffffffp-1)

// These selects are what x86's own minimum and maximum do. Unlike LLVM's intrinsics, they order two
// zeros the same way whether they are folded or run.
BUILTIN realN min(realN x, realN y) { return y < x ? y : x; }
BUILTIN realN max(realN x, realN y) { return y > x ? y : x; }
// One instruction where y is a constant.
BUILTIN realN fmin(realN x, realN y) { return y != y ? x : min(y, x); }
BUILTIN realN fmax(realN x, realN y) { return y != y ? x : max(y, x); }
#if WIDTH > 1
BUILTIN realN min(realN x, real y) { return min(x, (realN)y); }
BUILTIN realN max(realN x, real y) { return max(x, (realN)y); }
#endif

// This adds just under 0.5. Adding 0.5 itself would take the largest number below 0.5 up to 1, as the sum is rounded.
BUILTIN realN round(realN x) {
    return trunc(x + copysign((realN)(BELOW_ONE / 2), x));
}

static realN power_of_two(intN n) { return AS(real, CAST(bits, n + BIAS) << FRACTION_BITS); }

BUILTIN realN ldexp(realN x, intN n) {
    if (!RARELY(n < 1 - BIAS | n > BIAS)) return x * power_of_two(n);
    // In three factors, of which only the last can round, unless the result is 0 anyway.
    intN last = clamp(n, 1 - BIAS, BIAS), middle = clamp(n - last, 1 - BIAS, BIAS);
    return x * power_of_two(clamp(n - last - middle, 1 - BIAS, BIAS)) * power_of_two(middle) * power_of_two(last);
}
#if WIDTH > 1
BUILTIN realN ldexp(realN x, int n) { return ldexp(x, (intN)n); }
#endif

// Below this, trunc(x / y) is the true quotient or 1 more.
#define EXACT_QUOTIENT BY_PRECISION(0x1p22f, 0x1p51)

static realN remainder_of_sizes(realN x, realN y) {
    realN rest = FMA(-trunc(x / y), y, x);
    return x < y ? x : rest < 0 ? rest + y : rest;
}

static realN truncated_remainder(realN x, realN y) {
    realN rest = fabs(x), divisor = fabs(y);
    bitsN is_defined = rest < INFINITY & divisor > 0;
    // Long division, with digits of nearly a whole significand.
    while (RARELY(is_defined & rest > divisor * EXACT_QUOTIENT)) {
        realN multiple = divisor;
        while (RARELY(is_defined & rest > multiple * EXACT_QUOTIENT))
            multiple = rest > multiple * EXACT_QUOTIENT ? multiple * EXACT_QUOTIENT : multiple;
        rest = remainder_of_sizes(rest, multiple);
    }
    return copysign(remainder_of_sizes(rest, divisor), x);
}

// A divisor above this leaves no subnormal difference, and LIFT takes every normal one there.
#define SMALL_DIVISOR BY_PRECISION(0x1p-100f, 0x1p-960)
#define LIFT BY_PRECISION(0x1p26f, 0x1p62)

BUILTIN realN fmod(realN x, realN y) {
    if (!__ocl_flush_flag) return truncated_remainder(x, y);
    // A difference that is just below zero must not be flushed, as the divisor is then added to it.
    realN lift = fabs(y) < SMALL_DIVISOR ? LIFT : (realN)1, rest = truncated_remainder(x, y * lift);
    return RARELY(lift != 1) ? truncated_remainder(rest * lift, y * lift) / lift : rest;
}

// The specification asks for seven bits of the quotient.
static realN nearest_remainder(realN x, realN y, intN *quotient) {
    realN divisor = fabs(y), reduced = fmod(fabs(x), 128 * divisor), rest = remainder_of_sizes(reduced, divisor);
    intN count = CAST(int, rest == rest ? rint((reduced - rest) / divisor) : 0);
    bitsN rounds_up = rest > divisor - rest | rest == divisor - rest & CAST(bits, (count & 1) != 0);
    count = (count + (CAST(int, rounds_up) & 1)) & 127;
    *quotient = PICK(int, (AS(bits, x) ^ AS(bits, y)) < 0, -count, count);
    rest = rounds_up ? rest - divisor : rest;
    return AS(bits, x) < 0 ? -rest : rest;
}

BUILTIN realN remainder(realN x, realN y) {
    intN quotient;
    return nearest_remainder(x, y, &quotient);
}

#define WITH_POINTERS(space, ...)                                                                            \
    BUILTIN realN remquo(realN x, realN y, space intN *quotient) {                                           \
        intN count;                                                                                          \
        realN rest = nearest_remainder(x, y, &count);                                                        \
        *quotient = count;                                                                                   \
        return rest;                                                                                         \
    }                                                                                                        \
    BUILTIN realN fract(realN x, space realN *whole) {                                                       \
        *whole = floor(x);                                                                                   \
        return (x == 0 | fabs(x) == INFINITY) ? copysign((realN)0, x) : min(x - floor(x), (realN)BELOW_ONE); \
    }
EACH_WRITABLE_SPACE(WITH_POINTERS)
