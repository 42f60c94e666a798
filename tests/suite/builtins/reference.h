// References in `long double` for the builtins that C lacks, and the measure of error.

#define _GNU_SOURCE
#include <limits.h>
#include <math.h>

typedef long double real;

#define WITHIN(x, size) fminl(fmaxl(x, -size), size)

static real sin_pi(real x) {
    real r = remainderl(x, 2); // Exact.
    r = fabsl(r) > 0.5L ? copysignl(1, r) - r : r;
    return r == 0 ? copysignl(0, x) : sinl(M_PIl * r);
}

static real cos_pi(real x) { return sin_pi(0.5L - fabsl(remainderl(x, 2))) + 0; }

static real power_of_positive(real x, real y) {
    if (x < 0 || isnan(x) || isnan(y) || (y == 0 && (x == 0 || isinf(x))) || (x == 1 && isinf(y))) return NAN;
    return powl(fabsl(x), y);
}

static real root(real x, int n) {
    if (n == 0 || (x < 0 && n % 2 == 0)) return NAN;
    // One step of Newton's method takes out the rounding of 1 / n.
    real guess = powl(fabsl(x), 1.0L / n);
    if (isnormal(guess)) guess += guess * (fabsl(x) / powl(guess, n) - 1) / n;
    return n % 2 ? copysignl(guess, x) : guess;
}

static real next_half(real x, real y) {
    if (isnan(x) || isnan(y) || x == y) return isnan(x) ? x : y;
    if (isinf(x)) return copysignl(65504, x);
    // The step is that of the binade just beside x.
    real step = ldexpl(1, ilogbl(fmaxl(fabsl(nextafterl(x, y)), 0x1p-14L)) - 10), next = x < y ? x + step : x - step;
    return next == 0 ? copysignl(0, x) : next;
}

static int saturate(real x) { return isnan(x) ? 0 : fminl(fmaxl(x, INT_MIN), INT_MAX); }

static int exponent_of(real x) {
    int exponent;
    frexpl(x, &exponent);
    return isfinite(x) ? exponent : 0;
}

// The low seven bits of the quotient that `remainder` rounds to.
static int quotient_bits(real x, real y) {
    if (!isfinite(x) || isnan(y) || y == 0 || isinf(y)) return 0;
    real rest = fmodl(fabsl(x), 256 * fabsl(y));
    int bits = (int)rintl((rest - remainderl(rest, fabsl(y))) / fabsl(y)) % 128;
    return signbit(x) == signbit(y) ? bits : -bits;
}

static double ulp_error(real want, real got, int digits, int min_exponent) {
    if (isnan(want) || isnan(got)) return isnan(want) && isnan(got) ? 0 : INFINITY;
    if (want == 0 && got == 0) return !signbit(want) == !signbit(got) ? 0 : INFINITY;
    // Every overflow is as good as the first value out of range.
    real beyond = ldexpl(1, 3 - min_exponent);
    want = fminl(fmaxl(want, -beyond), beyond);
    got = fminl(fmaxl(got, -beyond), beyond);
    int exponent = want == 0 ? min_exponent : ilogbl(want) + 1;
    return ldexpl(fabsl(got - want), digits - (exponent < min_exponent ? min_exponent : exponent));
}
