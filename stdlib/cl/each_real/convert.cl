// Conversions from floats and doubles to integers. Under `_sat`, a NaN gives 0.

#include "../builtin.h"

#define ROUND(x) (x)
#define ROUND_rtz(x) (x)
#define ROUND_rte rint
#define ROUND_rtp ceil
#define ROUND_rtn floor

// x, which is in the range of a short or a ushort, in the low bits of an int.
#if REAL_BITS == 32
#define NARROW(x) MAP(int, __cruller_float_to_int, x)
#define NARROW_rte(x) AS(int, (x) + ROUNDER)
#else
#define NARROW(x) CAST(int, x)
#define NARROW_rte(x) CAST(int, AS(long, (x) + ROUNDER))
#endif
#define NARROW_rtz NARROW
#define NARROW_rtp(x) NARROW_rte(ceil(x))
#define NARROW_rtn(x) NARROW_rte(floor(x))

#define PLAIN(mode, T) BUILTIN VECTOR(T) CONVERSION(T, mode)(realN x) { return CAST(T, ROUND##mode(x)); }

// The limits are exact as reals, so clamping first is enough.
#define TO_NARROW(mode, T, lowest, highest)                                                                  \
    PLAIN(mode, T)                                                                                           \
    BUILTIN VECTOR(T) CONVERSION(T, _sat##mode)(realN x) {                                                   \
        if (lowest < 0) x = x == x ? x : 0;                                                                  \
        x = clamp(x, (realN)lowest, (realN)highest);                                                         \
        return CAST(T, NARROW##mode(x));                                                                     \
    }

// As a real, `highest` may round up to the first value that does not fit.
#define TO_WIDE(mode, T, mask, lowest, highest)                                                              \
    PLAIN(mode, T)                                                                                           \
    BUILTIN VECTOR(T) CONVERSION(T, _sat##mode)(realN x) {                                                   \
        x = ROUND##mode(x);                                                                                  \
        if (lowest < 0) x = x == x ? x : 0;                                                                  \
        return PICK(mask, x >= (real)highest, (VECTOR(T))highest, CAST(T, fmax(x, (realN)(real)lowest)));    \
    }

#define IN_MODE(mode)                                                                                        \
    TO_NARROW(mode, char, CHAR_MIN, CHAR_MAX)                                                                \
    TO_NARROW(mode, uchar, 0, UCHAR_MAX)                                                                     \
    TO_NARROW(mode, short, SHRT_MIN, SHRT_MAX)                                                               \
    TO_NARROW(mode, ushort, 0, USHRT_MAX)                                                                    \
    TO_WIDE(mode, int, int, INT_MIN, INT_MAX)                                                                \
    TO_WIDE(mode, uint, int, 0, UINT_MAX)                                                                    \
    TO_WIDE(mode, long, long, LONG_MIN, LONG_MAX)                                                            \
    TO_WIDE(mode, ulong, long, 0, ULONG_MAX)
IN_MODE()
IN_MODE(_rtz)
IN_MODE(_rte)
IN_MODE(_rtp)
IN_MODE(_rtn)
