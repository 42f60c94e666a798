// The collectives of a work-group. Each sub-group does its own part, and the first then joins the parts.
//
// A device that runs one sub-group after the other between barriers has a shorter way: each passes a running total on.

#include "../sub_group.h"

// A slot for the result, and then one for each sub-group. Their size is the same for every type, so a sub-group may fill
// its own while the others are still in the collective before.
local ulong *__cruller_collective_slots(void) __attribute__((const));
#define RESULT(T) (*(local T *)__cruller_collective_slots())
#define PART(T, sub_group) (*(local T *)(__cruller_collective_slots() + 1 + (sub_group)))

// Defined at link time: whether the device runs one sub-group after the other.
extern constant int __ocl_in_order_flag;
// On such a device, the slots after the result hold a running total for each lane.
#define TOTAL(T, lane) ((local T *)(__cruller_collective_slots() + 1))[lane]

static void local_barrier(void) { barrier(CLK_LOCAL_MEM_FENCE); }

// The first sub-group is full, unless it is the only one.
#define FOR_EACH_RUN_OF_PARTS for (uint first = 0; first < get_num_sub_groups(); first += FULL_SIZE)

#define COLLECTIVES(op, T, COMBINE, identity)                                                                \
    static BUILTIN T reduce_in_order_##op(T x) {                                                             \
        TOTAL(T, LANE) = get_sub_group_id() == 0 ? x : (T)COMBINE(TOTAL(T, LANE), x);                        \
        local_barrier();                                                                                     \
        if (get_sub_group_id() == 0) RESULT(T) = sub_group_reduce_##op(TOTAL(T, LANE));                      \
        /* The order alone makes this safe. The barrier lets what uses the result be computed only once. */  \
        local_barrier();                                                                                     \
        return RESULT(T);                                                                                    \
    }                                                                                                        \
    static BUILTIN T before_in_order_##op(T own_total) {                                                     \
        T before = get_sub_group_id() == 0 ? identity : TOTAL(T, 0);                                         \
        __cruller_sub_group_barrier();                                                                       \
        TOTAL(T, 0) = COMBINE(before, own_total);                                                            \
        /* The first sub-group must not start the next collective yet. */                                    \
        local_barrier();                                                                                     \
        return before;                                                                                       \
    }                                                                                                        \
    ACROSS T work_group_reduce_##op(T x) {                                                                   \
        if (get_num_sub_groups() == 1) return sub_group_reduce_##op(x);                                      \
        if (__ocl_in_order_flag) return reduce_in_order_##op(x);                                             \
        PART(T, get_sub_group_id()) = sub_group_reduce_##op(x);                                              \
        local_barrier();                                                                                     \
        if (get_sub_group_id() == 0) {                                                                       \
            T total = identity;                                                                              \
            FOR_EACH_RUN_OF_PARTS {                                                                          \
                if (first + LANE < get_num_sub_groups()) total = COMBINE(total, PART(T, first + LANE));      \
            }                                                                                                \
            RESULT(T) = sub_group_reduce_##op(total);                                                        \
        }                                                                                                    \
        local_barrier();                                                                                     \
        return RESULT(T);                                                                                    \
    }                                                                                                        \
    /* Takes the inclusive scan within the sub-group, and gives the total of the sub-groups before. */       \
    static BUILTIN T before_sub_group_##op(T scanned) {                                                      \
        T own_total = shuffled(scanned, get_sub_group_size() - 1, EVERYONE);                                 \
        if (__ocl_in_order_flag) return before_in_order_##op(own_total);                                     \
        PART(T, get_sub_group_id()) = own_total;                                                             \
        local_barrier();                                                                                     \
        if (get_sub_group_id() == 0) {                                                                       \
            T total = identity;                                                                              \
            FOR_EACH_RUN_OF_PARTS {                                                                          \
                bool has_part = first + LANE < get_num_sub_groups();                                         \
                T part = has_part ? PART(T, first + LANE) : identity;                                        \
                T before = COMBINE(total, sub_group_scan_exclusive_##op(part));                              \
                if (has_part) PART(T, first + LANE) = before;                                                \
                total = shuffled(COMBINE(before, part), get_sub_group_size() - 1, EVERYONE);                 \
            }                                                                                                \
        }                                                                                                    \
        local_barrier();                                                                                     \
        return PART(T, get_sub_group_id());                                                                  \
    }                                                                                                        \
    ACROSS T work_group_scan_inclusive_##op(T x) {                                                           \
        if (get_num_sub_groups() == 1) return sub_group_scan_inclusive_##op(x);                              \
        T scanned = sub_group_scan_inclusive_##op(x), before = before_sub_group_##op(scanned);               \
        return COMBINE(before, scanned);                                                                     \
    }                                                                                                        \
    ACROSS T work_group_scan_exclusive_##op(T x) {                                                           \
        if (get_num_sub_groups() == 1) return sub_group_scan_exclusive_##op(x);                              \
        T scanned = sub_group_scan_inclusive_##op(x), within = shuffled(scanned, LANE - 1, EVERYONE);        \
        T before = before_sub_group_##op(scanned);                                                           \
        return LANE > 0 ? COMBINE(before, within) : before;                                                  \
    }

#define BROADCASTS(T)                                                                                        \
    ACROSS T work_group_broadcast(T value, size_t x, size_t y, size_t z) {                                   \
        /* Others may still be reading the last result. */                                                   \
        local_barrier();                                                                                     \
        if (get_local_id(0) == x & get_local_id(1) == y & get_local_id(2) == z) RESULT(T) = value;           \
        local_barrier();                                                                                     \
        return RESULT(T);                                                                                    \
    }                                                                                                        \
    ACROSS T work_group_broadcast(T value, size_t x, size_t y) { return work_group_broadcast(value, x, y, 0); } \
    ACROSS T work_group_broadcast(T value, size_t x) { return work_group_broadcast(value, x, 0, 0); }

#define NUMBER(T, least, greatest, MIN, MAX)                                                                 \
    COLLECTIVES(add, T, SUM, 0) COLLECTIVES(min, T, MIN, greatest) COLLECTIVES(max, T, MAX, least) BROADCASTS(T)
NUMBER(int, INT_MIN, INT_MAX, min, max)
NUMBER(uint, 0, UINT_MAX, min, max)
NUMBER(long, LONG_MIN, LONG_MAX, min, max)
NUMBER(ulong, 0, ULONG_MAX, min, max)
#define REAL(T, least, greatest) NUMBER(T, least, greatest, fmin, fmax)
EACH_BOUNDED_REAL(REAL)

ACROSS int work_group_any(int holds) { return work_group_reduce_max(holds != 0); }
ACROSS int work_group_all(int holds) { return work_group_reduce_min(holds != 0); }
