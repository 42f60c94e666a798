// libclc's functions, put right where they lose the sign of a zero, and bypassed where an argument is easy.

#include "../builtin.h"

#define ORIGINAL(name, ...) BUILTIN realN libclc_##name(realN __VA_OPT__(, ) __VA_ARGS__) __attribute__((const));

#define SINCOS(space, ...)                                                                                   \
    BUILTIN realN sincos(realN x, space realN *cosine) {                                                     \
        *cosine = cos(x);                                                                                    \
        return sin(x);                                                                                       \
    }
EACH_WRITABLE_SPACE(SINCOS)

ORIGINAL(tanpi)
BUILTIN realN tanpi(realN x) {
    realN result = libclc_tanpi(x);
    return result == 0 ? copysign(result, trunc(x / 2) == x / 2 ? x : -x) : result;
}

// libclc's gives a NaN's sign to the zero.
ORIGINAL(sign)
BUILTIN realN sign(realN x) { return x != x ? 0 : libclc_sign(x); }

// A small power is at most six roundings and a reciprocal, and folds to its few products for a constant n.
// A large one goes to `pow` for doubles, which hold any n exactly. Floats do not, so they take libclc's `pown`.
#if REAL_BITS == 32
ORIGINAL(pown, intN)
#endif
BUILTIN realN pown(realN x, intN n) {
    bitsN count = CAST(bits, abs(n));
    realN base = PICK(bits, n < 0, 1 / x, x), square = base * base;
    realN result = (count & 1) != 0 ? base : 1;
    result = (count & 2) != 0 ? result * square : result;
    result = (count & 4) != 0 ? result * (square * square) : result;
    bitsN is_large = (count & ~7) != 0;
    if (!RARELY(is_large)) return result;
    return is_large ? BY_PRECISION(libclc_pown(x, n), pow(x, CAST(real, n))) : result;
}
