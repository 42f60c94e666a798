// The functions that a whole sub-group calls together, and those that tell a work-item its place.
//
// A sub-group is a run of work-items in the order of their linear local ids. Only a group's last may be short.

#include "../sub_group.h"

static uint work_group_size(void) { return get_local_size(0) * get_local_size(1) * get_local_size(2); }
static uint sub_groups_for(uint work_items) { return (work_items + FULL_SIZE - 1) / FULL_SIZE; }

BUILTIN uint get_max_sub_group_size(void) { return FULL_SIZE; }
BUILTIN uint get_sub_group_id(void) { return __cruller_sub_group_id(FULL_SIZE); }
BUILTIN uint get_sub_group_local_id(void) { return LANE; }
BUILTIN uint get_num_sub_groups(void) { return sub_groups_for(work_group_size()); }

BUILTIN uint get_enqueued_num_sub_groups(void) {
    return sub_groups_for(get_enqueued_local_size(0) * get_enqueued_local_size(1) * get_enqueued_local_size(2));
}

BUILTIN uint get_sub_group_size(void) {
    uint rest = work_group_size() % FULL_SIZE;
    return rest != 0 & get_sub_group_id() == get_num_sub_groups() - 1 ? rest : FULL_SIZE;
}

ACROSS void sub_group_barrier(cl_mem_fence_flags flags) { __cruller_sub_group_barrier(); }

ACROSS void sub_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
    if (scope != memory_scope_sub_group) mem_fence(flags);
    __cruller_sub_group_barrier();
}

ACROSS int sub_group_any(int holds) { return __cruller_ballot(holds, EVERYONE) != 0; }
ACROSS int sub_group_all(int holds) { return __cruller_ballot(!holds, EVERYONE) == 0; }

// Hillis and Steele's scan. A reduction is its last element, so every work-item gets the same sum of floats.
#define STEP(distance, T, COMBINE)                                                                           \
    if (distance < FULL_SIZE) {                                                                              \
        T earlier = shuffled(x, LANE - distance, EVERYONE);                                                  \
        x = LANE >= distance ? (T)COMBINE(earlier, x) : x;                                                   \
    }
#define SCANS(op, T, COMBINE, identity)                                                                      \
    ACROSS T sub_group_scan_inclusive_##op(T x) {                                                            \
        EACH_DISTANCE(STEP, T, COMBINE)                                                                      \
        return x;                                                                                            \
    }                                                                                                        \
    ACROSS T sub_group_scan_exclusive_##op(T x) {                                                            \
        T before = shuffled(sub_group_scan_inclusive_##op(x), LANE - 1, EVERYONE);                           \
        return LANE > 0 ? before : identity;                                                                 \
    }                                                                                                        \
    ACROSS T sub_group_reduce_##op(T x) {                                                                    \
        return shuffled(sub_group_scan_inclusive_##op(x), get_sub_group_size() - 1, EVERYONE);               \
    }
#define INTEGER(T, least, greatest) SCANS(add, T, SUM, 0) SCANS(min, T, min, greatest) SCANS(max, T, max, least)
#define REAL(T, least, greatest) SCANS(add, T, SUM, 0) SCANS(min, T, fmin, greatest) SCANS(max, T, fmax, least)
EACH_BOUNDED_INTEGER(INTEGER)
EACH_BOUNDED_REAL(REAL)

#define INTEL(name, T) ACROSS T intel_sub_group_##name(T x) { return sub_group_##name(x); }
#define INTEL_SCANS(op, T) INTEL(reduce_##op, T) INTEL(scan_inclusive_##op, T) INTEL(scan_exclusive_##op, T)
#define INTEL_SHORT(T) INTEL_SCANS(add, T) INTEL_SCANS(min, T) INTEL_SCANS(max, T)
INTEL_SHORT(short)
INTEL_SHORT(ushort)
