// The builtins that only move halves, which they do as shorts.

#include "../half.h"

#define BITS(x) AS(short, x)

BUILTIN shortN bitselect(shortN, shortN, shortN);
BUILTIN halfN bitselect(halfN x, halfN y, halfN mask) { return AS(half, bitselect(BITS(x), BITS(y), BITS(mask))); }
BUILTIN halfN select(halfN no, halfN yes, shortN condition) { return condition ? yes : no; }
BUILTIN halfN select(halfN no, halfN yes, ushortN condition) { return BITS(condition) ? yes : no; }

#if WIDTH != 1 && WIDTH != 3
#define SHUFFLES(from)                                                                                       \
    BUILTIN shortN shuffle(short##from, ushortN);                                                            \
    BUILTIN shortN shuffle2(short##from, short##from, ushortN);                                              \
    BUILTIN halfN shuffle(half##from x, ushortN mask) { return AS(half, shuffle(as_short##from(x), mask)); } \
    BUILTIN halfN shuffle2(half##from x, half##from y, ushortN mask) {                                       \
        return AS(half, shuffle2(as_short##from(x), as_short##from(y), mask));                               \
    }
SHUFFLES(2) SHUFFLES(4) SHUFFLES(8) SHUFFLES(16)
#endif

#define COPIES(To, From)                                                                                     \
    CONVERGENT BUILTIN event_t async_work_group_strided_copy(To shortN *, const From shortN *, size_t, size_t, event_t); \
    CONVERGENT BUILTIN event_t async_work_group_strided_copy(To halfN *to, const From halfN *from, size_t count, \
                                                             size_t stride, event_t event) {                 \
        return async_work_group_strided_copy((To shortN *)to, (const From shortN *)from, count, stride, event); \
    }                                                                                                        \
    CONVERGENT BUILTIN event_t async_work_group_copy(To halfN *to, const From halfN *from, size_t count, event_t event) { \
        return async_work_group_strided_copy(to, from, count, 1, event);                                     \
    }
COPIES(local, global)
COPIES(global, local)

BUILTIN void prefetch(const global shortN *, size_t);
BUILTIN void prefetch(const global halfN *p, size_t count) { prefetch((const global shortN *)p, count); }
