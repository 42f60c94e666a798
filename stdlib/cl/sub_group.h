// What the functions of sub-groups and work-groups are made of: a shuffle of words, and a ballot.

#pragma once

#include "builtin.h"

#define ACROSS CONVERGENT BUILTIN

// Defined at link time. It is a power of two, and at most 32.
extern constant uint __ocl_sub_group_size;
#define FULL_SIZE __ocl_sub_group_size

uint __cruller_sub_group_id(uint size) __attribute__((const));
uint __cruller_sub_group_lane(uint size) __attribute__((const));
#define LANE __cruller_sub_group_lane(FULL_SIZE)

// Who takes part: the whole sub-group, which a GPU may first have to bring together, or those that happen to be here.
typedef enum { ACTIVE, EVERYONE } Callers;

// `lane` must be below the full size.
CONVERGENT uint __cruller_shuffle(uint value, uint lane, Callers) __attribute__((const));
CONVERGENT uint __cruller_ballot(uint holds, Callers) __attribute__((const));
CONVERGENT void __cruller_sub_group_barrier(void);

#define ACTIVE_LANES __cruller_ballot(1, ACTIVE)
#define LANES_BELOW ((1u << LANE) - 1)

#define SHUFFLED(T, ...)                                                                                     \
    static inline BUILTIN T shuffled(T x, uint lane, Callers callers) { return __VA_ARGS__; }
#define WORD_FROM_LANE(word) __cruller_shuffle(word, lane & (FULL_SIZE - 1), callers)
SHUFFLED(uint, WORD_FROM_LANE(x))
SHUFFLED(ulong, upsample(WORD_FROM_LANE(x >> 32), WORD_FROM_LANE(x)))
#define SHUFFLED_AS(T, Word, Bits) SHUFFLED(T, as_##T((Bits)shuffled((Word)as_##Bits(x), lane, callers)))
SHUFFLED_AS(char, uint, uchar) SHUFFLED_AS(uchar, uint, uchar) SHUFFLED_AS(short, uint, ushort)
SHUFFLED_AS(ushort, uint, ushort) SHUFFLED_AS(int, uint, uint) SHUFFLED_AS(float, uint, uint)
SHUFFLED_AS(half, uint, ushort) SHUFFLED_AS(long, ulong, ulong) SHUFFLED_AS(double, ulong, ulong)

// F(type, least value, greatest value)
#define EACH_BOUNDED_INTEGER(F)                                                                              \
    F(char, CHAR_MIN, CHAR_MAX) F(uchar, 0, UCHAR_MAX) F(short, SHRT_MIN, SHRT_MAX) F(ushort, 0, USHRT_MAX)  \
    F(int, INT_MIN, INT_MAX) F(uint, 0, UINT_MAX) F(long, LONG_MIN, LONG_MAX) F(ulong, 0, ULONG_MAX)
#define EACH_BOUNDED_REAL(F) F(half, -(half)INFINITY, (half)INFINITY) F(float, -INFINITY, INFINITY) F(double, -INFINITY, INFINITY)
#define EACH_NUMBER(F) EACH_INTEGER(F) F(half) F(float) F(double)

#define SUM(a, b) ((a) + (b))

// The distances of a scan's steps. Those that reach past the sub-group fold away.
#define EACH_DISTANCE(F, ...) F(1, __VA_ARGS__) F(2, __VA_ARGS__) F(4, __VA_ARGS__) F(8, __VA_ARGS__) F(16, __VA_ARGS__)
