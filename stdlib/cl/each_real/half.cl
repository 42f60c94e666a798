// Floats and doubles to halves and back, as conversions and as loads and stores.

#include "../half.h"

#if REAL_BITS == 32
static floatN to_float(floatN x) { return x; }
#else
// Rounds to odd: towards zero, with the last bit set if anything was lost. That avoids double rounding on the way to a half.
static floatN to_float(realN x) {
    floatN nearest = CAST(float, x);
    realN size = fabs(x), rounded_size = fabs(CAST(double, nearest));
    intN truncated = AS(int, nearest) - (CAST(int, rounded_size > size) & 1);
    return AS(float, truncated | CAST(int, rounded_size != size) & 1);
}
#endif

// The aligned forms give three halves the room of four.
#define ALIGNED_WIDTH (WIDTH == 3 ? 4 : WIDTH)

#define STORE(space, mode, name, stride)                                                                     \
    BUILTIN void JOIN(VECTOR(name), mode)(realN x, size_t offset, space half *p) {                           \
        STORE_ELEMENTS(space, short, (space short *)p + offset * stride, AS(short, narrow##mode(to_float(x)))); \
    }
#define IN_MODE(mode, ...)                                                                                   \
    BUILTIN halfN CONVERSION(half, mode)(realN x) { return narrow##mode(to_float(x)); }                      \
    BUILTIN realN CONVERSION(real, mode)(halfN x) { return CAST(real, widen(x)); }                           \
    EACH_WRITABLE_SPACE(STORE, mode, vstore_half, WIDTH)                                                     \
    EACH_WRITABLE_SPACE(STORE, mode, vstorea_half, ALIGNED_WIDTH)
EACH_MODE(IN_MODE)

#if REAL_BITS == 32
#define LOAD_FROM(space, name, stride)                                                                       \
    BUILTIN floatN VECTOR(name)(size_t offset, const space half *p) {                                        \
        return widen(AS(half, LOAD_ELEMENTS(space, short, (const space short *)p + offset * stride)));       \
    }
#define LOADS(name, stride) LOAD_FROM(constant, name, stride) EACH_WRITABLE_SPACE(LOAD_FROM, name, stride)
LOADS(vload_half, WIDTH)
LOADS(vloada_half, ALIGNED_WIDTH)
#endif
