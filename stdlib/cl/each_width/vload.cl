// Loads and stores of vectors that are only aligned as their elements are.

#include "../builtin.h"

#define LOAD(space, T)                                                                                       \
    BUILTIN VECTOR(T) VECTOR(vload)(size_t offset, const space T *p) {                                       \
        return LOAD_ELEMENTS(space, T, p + WIDTH * offset);                                                  \
    }
#define STORE(space, T)                                                                                      \
    BUILTIN void VECTOR(vstore)(VECTOR(T) value, size_t offset, space T *p) {                                \
        STORE_ELEMENTS(space, T, p + WIDTH * offset, value);                                                 \
    }
#define ALL(T) LOAD(constant, T) EACH_WRITABLE_SPACE(LOAD, T) EACH_WRITABLE_SPACE(STORE, T)

#if WIDTH > 1
EACH_INTEGER(ALL)
ALL(half)
ALL(float)
ALL(double)
#endif
