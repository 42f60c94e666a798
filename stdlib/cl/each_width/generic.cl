// The overloads for generic pointers of those math builtins that are libclc's.

#include "../builtin.h"

#define WITH_SECOND_RESULT(name, T, Second)                                                                  \
    BUILTIN VECTOR(T) name(VECTOR(T), private VECTOR(Second) *);                                             \
    BUILTIN VECTOR(T) name(VECTOR(T) x, GENERIC VECTOR(Second) *p) {                                         \
        VECTOR(Second) second;                                                                               \
        VECTOR(T) first = name(x, &second);                                                                  \
        *p = second;                                                                                         \
        return first;                                                                                        \
    }
#define MATH(T) WITH_SECOND_RESULT(frexp, T, int) WITH_SECOND_RESULT(lgamma_r, T, int) WITH_SECOND_RESULT(modf, T, T)
MATH(float)
MATH(double)
