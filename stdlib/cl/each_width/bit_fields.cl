// `cl_khr_extended_bit_ops`. A field may be empty or the whole element, and no shift can go that far.

#include "../builtin.h"

#define BITS_IN(T) (8 * (uint)sizeof(T))
// The field goes up to the top and back down, so that the type's own shift extends it.
#define FIELD(T, U, x)                                                                                       \
    (count == 0 ? (VECTOR(T))0                                                                               \
                : AS(T, (VECTOR(U))(AS(U, x) << (BITS_IN(T) - offset - count))) >> (BITS_IN(T) - count))

#define FIELDS(T, S, U)                                                                                      \
    BUILTIN VECTOR(S) bitfield_extract_signed(VECTOR(T) x, uint offset, uint count) { return FIELD(S, U, x); } \
    BUILTIN VECTOR(U) bitfield_extract_unsigned(VECTOR(T) x, uint offset, uint count) { return FIELD(U, U, x); } \
    BUILTIN VECTOR(T) bitfield_insert(VECTOR(T) x, VECTOR(T) field, uint offset, uint count) {               \
        T mask = count == 0 ? 0 : (U)-1 >> (BITS_IN(T) - count) << offset;                                   \
        return x ^ (x ^ field << offset) & mask;                                                             \
    }                                                                                                        \
    BUILTIN VECTOR(T) bit_reverse(VECTOR(T) x) { return __builtin_elementwise_bitreverse(x); }
#define FOR_SIZE(T) FIELDS(T, T, u##T) FIELDS(u##T, T, u##T)
FOR_SIZE(char)
FOR_SIZE(short)
FOR_SIZE(int)
FOR_SIZE(long)
