// Tests and comparisons of halves.

#include "../half.h"

#if WIDTH == 1
typedef int Truth;
#else
typedef shortN Truth;
#endif

#define TEST(name, holds) BUILTIN Truth name(halfN x) { return holds; }
TEST(isfinite, fabs(x) <= HALF_MAX)
TEST(isinf, fabs(x) > HALF_MAX)
TEST(isnan, x != x)
TEST(isnormal, fabs(x) >= HALF_MIN & fabs(x) <= HALF_MAX)
TEST(signbit, AS(short, x) < (short)0)

#define COMPARISON(name, holds) BUILTIN Truth name(halfN x, halfN y) { return holds; }
COMPARISON(isequal, x == y)
COMPARISON(isnotequal, x != y)
COMPARISON(isgreater, x > y)
COMPARISON(isgreaterequal, x >= y)
COMPARISON(isless, x < y)
COMPARISON(islessequal, x <= y)
COMPARISON(islessgreater, x < y | x > y)
COMPARISON(isordered, x == x & y == y)
COMPARISON(isunordered, x != x | y != y)
