// The functions that move whole vectors between the work-items of a sub-group.

#include "../sub_group.h"

#define FROM_LANE(T, x, lane, callers) MAP(T, shuffled, x, lane, callers)

#define BROADCASTS(T)                                                                                        \
    ACROSS VECTOR(T) sub_group_broadcast(VECTOR(T) x, uint lane) { return FROM_LANE(T, x, lane, EVERYONE); } \
    ACROSS VECTOR(T) sub_group_non_uniform_broadcast(VECTOR(T) x, uint lane) { return FROM_LANE(T, x, lane, ACTIVE); }
EACH_NUMBER(BROADCASTS)

// Intel's relative shuffles go on into a second value.
#define INTEL(T)                                                                                             \
    ACROSS VECTOR(T) intel_sub_group_shuffle(VECTOR(T) x, uint lane) { return FROM_LANE(T, x, lane, ACTIVE); } \
    ACROSS VECTOR(T) intel_sub_group_shuffle_xor(VECTOR(T) x, uint mask) {                                   \
        return intel_sub_group_shuffle(x, LANE ^ mask);                                                      \
    }                                                                                                        \
    ACROSS VECTOR(T) intel_sub_group_shuffle_down(VECTOR(T) x, VECTOR(T) next, uint delta) {                 \
        VECTOR(T) near = intel_sub_group_shuffle(x, LANE + delta), far = intel_sub_group_shuffle(next, LANE + delta); \
        return LANE + delta < FULL_SIZE ? near : far;                                                        \
    }                                                                                                        \
    ACROSS VECTOR(T) intel_sub_group_shuffle_up(VECTOR(T) previous, VECTOR(T) x, uint delta) {               \
        return intel_sub_group_shuffle_down(previous, x, FULL_SIZE - delta);                                 \
    }
#define INTEL_SHORT(T)                                                                                       \
    INTEL(T)                                                                                                 \
    ACROSS VECTOR(T) intel_sub_group_broadcast(VECTOR(T) x, uint lane) { return sub_group_broadcast(x, lane); }
INTEL_SHORT(short) INTEL_SHORT(ushort) INTEL(int) INTEL(uint) INTEL(float)
#if WIDTH == 1
INTEL(long) INTEL(ulong) INTEL(half) INTEL(double)
#endif
