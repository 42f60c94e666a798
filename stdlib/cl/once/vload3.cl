// Three elements, loaded and stored one by one. libclc's other widths are already one plain access.

#include "../builtin.h"

#define LOAD(space, T)                                                                                       \
    BUILTIN T##3 vload3(size_t offset, const space T *p) {                                                   \
        p += 3 * offset;                                                                                     \
        return (T##3)(p[0], p[1], p[2]);                                                                     \
    }
#define STORE(space, T)                                                                                      \
    BUILTIN void vstore3(T##3 value, size_t offset, space T *p) {                                            \
        p += 3 * offset;                                                                                     \
        p[0] = value.x, p[1] = value.y, p[2] = value.z;                                                      \
    }
#define ALL(T) LOAD(constant, T) EACH_WRITABLE_SPACE(LOAD, T) EACH_WRITABLE_SPACE(STORE, T)
EACH_INTEGER(ALL)
ALL(float)
ALL(double)
