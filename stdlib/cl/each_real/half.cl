// Loads and stores of halves, each one conversion of the whole vector.
//
// Devices only round a float to the nearest half. The other modes step from there, and a double first
// becomes a float in a way that cannot round twice.

#include "../builtin.h"

typedef VECTOR(short) shortN;
#if WIDTH == 1
typedef _Float16 binary16N;
#define TO_BINARY16(x) ((binary16N)(x))
#else
typedef _Float16 binary16N __attribute__((ext_vector_type(WIDTH)));
#define TO_BINARY16(x) __builtin_convertvector(x, binary16N)
#endif

static floatN widen(shortN half_bits) { return CAST(float, __builtin_astype(half_bits, binary16N)); }

#if REAL_BITS == 32
static floatN to_float(floatN x) { return x; }
#else
// Towards zero, with the last bit set if anything was lost.
static floatN to_float(realN x) {
    floatN nearest = CAST(float, x);
    realN size = fabs(x), rounded_size = fabs(CAST(double, nearest));
    intN truncated = AS(int, nearest) - (CAST(int, rounded_size > size) & 1);
    return AS(float, truncated | CAST(int, rounded_size != size) & 1);
}
#endif

static shortN narrow_rte(floatN x) { return AS(short, TO_BINARY16(x)); }
#define narrow narrow_rte

// The nearest half, or its neighbour if that lies on the wrong side of x.
static shortN narrow_directed(floatN x, intN away_from_zero) {
    shortN nearest = narrow_rte(x);
    floatN size = fabs(x), rounded_size = fabs(widen(nearest));
    intN step = away_from_zero ? (rounded_size < size) & 1 : -((rounded_size > size) & 1);
    return nearest + CAST(short, step);
}

static shortN narrow_rtz(floatN x) { return narrow_directed(x, 0); }
static shortN narrow_rtp(floatN x) { return narrow_directed(x, x > 0.0f); }
static shortN narrow_rtn(floatN x) { return narrow_directed(x, x < 0.0f); }

// The aligned forms give three halves the room of four.
#define ALIGNED_WIDTH (WIDTH == 3 ? 4 : WIDTH)

#define STORE_IN_MODE(space, mode, name, stride)                                                             \
    BUILTIN void JOIN(VECTOR(name), mode)(realN x, size_t offset, space half *p) {                           \
        STORE_ELEMENTS(space, short, (space short *)p + offset * stride, narrow##mode(to_float(x)));          \
    }
#define STORES(mode)                                                                                         \
    EACH_WRITABLE_SPACE(STORE_IN_MODE, mode, vstore_half, WIDTH)                                             \
    EACH_WRITABLE_SPACE(STORE_IN_MODE, mode, vstorea_half, ALIGNED_WIDTH)
STORES()
STORES(_rte)
STORES(_rtz)
STORES(_rtp)
STORES(_rtn)

#if REAL_BITS == 32
#define LOAD_FROM(space, name, stride)                                                                       \
    BUILTIN floatN VECTOR(name)(size_t offset, const space half *p) {                                        \
        return widen(LOAD_ELEMENTS(space, short, (const space short *)p + offset * stride));                  \
    }
#define LOADS(name, stride) LOAD_FROM(constant, name, stride) EACH_WRITABLE_SPACE(LOAD_FROM, name, stride)
LOADS(vload_half, WIDTH)
LOADS(vloada_half, ALIGNED_WIDTH)
#endif
