// Conversions between halves and integers. Going through a float never rounds twice, since an integer that a float
// must round is too large for a half anyway.

#include "../half.h"

#define FROM_HALF(T, ending)                                                                                 \
    BUILTIN VECTOR(T) CONVERSION(T, ending)(floatN);                                                         \
    BUILTIN VECTOR(T) CONVERSION(T, ending)(halfN x) { return CONVERSION(T, ending)(widen(x)); }
#define IN_MODE(mode, T)                                                                                     \
    FROM_HALF(T, mode)                                                                                       \
    FROM_HALF(T, _sat##mode)                                                                                 \
    BUILTIN halfN CONVERSION(half, mode)(VECTOR(T) x) { return narrow##mode(CAST(float, x)); }
#define INTEGER(T) EACH_MODE(IN_MODE, T)
EACH_INTEGER(INTEGER)

#define SAME(mode, ...) BUILTIN halfN CONVERSION(half, mode)(halfN x) { return x; }
EACH_MODE(SAME)
