// Builtins that are a few instructions, where libclc's take more or use what a back end may lack.

#include "../builtin.h"

BUILTIN floatN rsqrt(floatN x) { return CAN_APPROXIMATE ? APPROXIMATE(rsqrt, x) : 1.0f / sqrt(x); }
BUILTIN floatN native_divide(floatN x, floatN y) { return CAN_APPROXIMATE ? x * APPROXIMATE(rcp, y) : x / y; }
BUILTIN floatN native_recip(floatN x) { return CAN_APPROXIMATE ? APPROXIMATE(rcp, x) : 1.0f / x; }
BUILTIN floatN native_sqrt(floatN x) { return CAN_APPROXIMATE ? APPROXIMATE(sqrt, x) : sqrt(x); }
BUILTIN floatN native_rsqrt(floatN x) { return rsqrt(x); }
BUILTIN floatN half_recip(floatN x) { return native_recip(x); }
BUILTIN floatN half_sqrt(floatN x) { return native_sqrt(x); }
BUILTIN floatN half_rsqrt(floatN x) { return rsqrt(x); }

// Operands beyond 24 bits give an undefined result, so the full product will do.
#define PRODUCTS_OF_24_BITS(T)                                                                               \
    BUILTIN T mul24(T x, T y) { return x * y; }                                                              \
    BUILTIN T mad24(T x, T y, T z) { return x * y + z; }
PRODUCTS_OF_24_BITS(intN)
PRODUCTS_OF_24_BITS(uintN)

// In the shape that LLVM knows as an absolute difference.
#define ABS_DIFF(T, U)                                                                                       \
    BUILTIN VECTOR(U) abs_diff(VECTOR(T) x, VECTOR(T) y) { return AS(U, max(x, y)) - AS(U, min(x, y)); }

#define FOR_SIZE(T)                                                                                          \
    ABS_DIFF(T, u##T)                                                                                        \
    ABS_DIFF(u##T, u##T)                                                                                     \
    BUILTIN int any(VECTOR(T) x) { return (LANES(, OR, x)) < 0; }                                            \
    BUILTIN int all(VECTOR(T) x) { return (LANES(, AND, x)) < 0; }
FOR_SIZE(char)
FOR_SIZE(short)
FOR_SIZE(int)
FOR_SIZE(long)
