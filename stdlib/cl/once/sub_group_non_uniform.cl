// The functions that any part of a sub-group may call: votes, ballots, shuffles and arithmetic.

#include "../sub_group.h"

static uint highest(uint lanes) { return 31 - clz(lanes); }
static uint lanes_of_sub_group(void) { return UINT_MAX >> (32 - get_sub_group_size()); }
// A ballot has as many bits in a group's short last sub-group as in the others.
static uint bits_of(uint4 ballot) { return ballot.x & UINT_MAX >> (32 - get_max_sub_group_size()); }
static uint4 as_ballot(uint lanes) { return (uint4)(lanes, 0, 0, 0); }

ACROSS int sub_group_elect(void) { return LANE == ctz(ACTIVE_LANES); }
ACROSS int sub_group_non_uniform_any(int holds) { return __cruller_ballot(holds, ACTIVE) != 0; }
ACROSS int sub_group_non_uniform_all(int holds) { return __cruller_ballot(!holds, ACTIVE) == 0; }

ACROSS uint4 sub_group_ballot(int holds) { return as_ballot(__cruller_ballot(holds, ACTIVE)); }
BUILTIN int sub_group_inverse_ballot(uint4 ballot) { return ballot.x >> LANE & 1; }
BUILTIN int sub_group_ballot_bit_extract(uint4 ballot, uint index) { return ballot[index / 32 % 4] >> index & 1; }
BUILTIN uint sub_group_ballot_bit_count(uint4 ballot) { return popcount(bits_of(ballot)); }
BUILTIN uint sub_group_ballot_inclusive_scan(uint4 ballot) { return popcount(ballot.x & (LANES_BELOW << 1 | 1)); }
BUILTIN uint sub_group_ballot_exclusive_scan(uint4 ballot) { return popcount(ballot.x & LANES_BELOW); }
BUILTIN uint sub_group_ballot_find_lsb(uint4 ballot) { return ctz(bits_of(ballot)); }
BUILTIN uint sub_group_ballot_find_msb(uint4 ballot) { return highest(bits_of(ballot)); }

BUILTIN uint4 get_sub_group_eq_mask(void) { return as_ballot(1u << LANE); }
BUILTIN uint4 get_sub_group_lt_mask(void) { return as_ballot(LANES_BELOW); }
BUILTIN uint4 get_sub_group_le_mask(void) { return as_ballot(LANES_BELOW << 1 | 1); }
BUILTIN uint4 get_sub_group_ge_mask(void) { return as_ballot(~LANES_BELOW & lanes_of_sub_group()); }
BUILTIN uint4 get_sub_group_gt_mask(void) { return as_ballot(~LANES_BELOW << 1 & lanes_of_sub_group()); }

#define MOVES(T)                                                                                             \
    ACROSS T sub_group_shuffle(T x, uint lane) { return shuffled(x, lane, ACTIVE); }                         \
    ACROSS T sub_group_shuffle_xor(T x, uint mask) { return shuffled(x, LANE ^ mask, ACTIVE); }              \
    ACROSS T sub_group_shuffle_up(T x, uint delta) { return shuffled(x, LANE - delta, ACTIVE); }             \
    ACROSS T sub_group_shuffle_down(T x, uint delta) { return shuffled(x, LANE + delta, ACTIVE); }           \
    ACROSS T sub_group_rotate(T x, int delta) { return shuffled(x, LANE + delta, ACTIVE); }                  \
    ACROSS T sub_group_clustered_rotate(T x, int delta, uint cluster) {                                      \
        return shuffled(x, LANE & -cluster | LANE + delta & cluster - 1, ACTIVE);                            \
    }                                                                                                        \
    ACROSS T sub_group_broadcast_first(T x) { return shuffled(x, ctz(ACTIVE_LANES), ACTIVE); }               \
    ACROSS int sub_group_non_uniform_all_equal(T x) { return sub_group_non_uniform_all(x == sub_group_broadcast_first(x)); }
EACH_NUMBER(MOVES)

// The lanes of the cluster that this one is in.
static uint cluster_of(uint size) {
    size = min(size, FULL_SIZE);
    return UINT_MAX >> (32 - size) << (LANE & -size);
}

// A scan by pointer jumping, so that it reads no idle lane. `previous` is the lane whose value comes next, or this
// lane once there is none.
#define JUMP(distance, T, COMBINE)                                                                           \
    if (distance < FULL_SIZE) {                                                                              \
        T earlier = shuffled(x, previous, ACTIVE);                                                           \
        uint further = shuffled(previous, previous, ACTIVE);                                                 \
        x = previous != LANE ? (T)COMBINE(earlier, x) : x;                                                   \
        previous = further != previous ? further : LANE;                                                     \
    }
static uint previous_among(uint members) { return members & LANES_BELOW ? highest(members & LANES_BELOW) : LANE; }

// `PREPARE` makes a value fit to be combined.
#define ARITHMETIC(op, T, COMBINE, identity, PREPARE)                                                        \
    static BUILTIN T scan_##op(T x, uint members) {                                                          \
        uint previous = previous_among(members);                                                             \
        x = PREPARE(x);                                                                                      \
        EACH_DISTANCE(JUMP, T, COMBINE)                                                                      \
        return x;                                                                                            \
    }                                                                                                        \
    ACROSS T sub_group_non_uniform_scan_inclusive_##op(T x) { return scan_##op(x, ACTIVE_LANES); }           \
    ACROSS T sub_group_non_uniform_scan_exclusive_##op(T x) {                                                \
        uint members = ACTIVE_LANES;                                                                         \
        T before = shuffled(scan_##op(x, members), previous_among(members), ACTIVE);                         \
        return members & LANES_BELOW ? before : identity;                                                    \
    }                                                                                                        \
    ACROSS T sub_group_non_uniform_reduce_##op(T x) {                                                        \
        uint members = ACTIVE_LANES;                                                                         \
        return shuffled(scan_##op(x, members), highest(members), ACTIVE);                                    \
    }                                                                                                        \
    ACROSS T sub_group_clustered_reduce_##op(T x, uint size) {                                               \
        uint members = ACTIVE_LANES & cluster_of(size);                                                      \
        return shuffled(scan_##op(x, members), highest(members), ACTIVE);                                    \
    }

#define PRODUCT(a, b) ((a) * (b))
#define BOTH(a, b) ((a) & (b))
#define EITHER(a, b) ((a) | (b))
#define ONE_OF(a, b) ((a) ^ (b))
#define NUMBER(T, least, greatest, MIN, MAX)                                                                 \
    ARITHMETIC(add, T, SUM, 0, ) ARITHMETIC(mul, T, PRODUCT, 1, )                                            \
    ARITHMETIC(min, T, MIN, greatest, ) ARITHMETIC(max, T, MAX, least, )
#define INTEGER(T, least, greatest)                                                                          \
    NUMBER(T, least, greatest, min, max)                                                                     \
    ARITHMETIC(and, T, BOTH, (T)-1, ) ARITHMETIC(or, T, EITHER, 0, ) ARITHMETIC(xor, T, ONE_OF, 0, )
#define REAL(T, least, greatest) NUMBER(T, least, greatest, fmin, fmax)
EACH_BOUNDED_INTEGER(INTEGER)
EACH_BOUNDED_REAL(REAL)
ARITHMETIC(logical_and, int, BOTH, 1, !!)
ARITHMETIC(logical_or, int, EITHER, 0, !!)
ARITHMETIC(logical_xor, int, ONE_OF, 0, !!)
