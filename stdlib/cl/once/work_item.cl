// Where a work-item is, and how it meets the others. Each back end lowers the hooks.

#include "../builtin.h"

// `beyond` is the answer past the third dimension. A switch is used because inlining it with a constant copies one case only.
#define HOOK(name, beyond)                                                                                   \
    ulong __cruller_##name##_x(void) __attribute__((const));                                                 \
    ulong __cruller_##name##_y(void) __attribute__((const));                                                 \
    ulong __cruller_##name##_z(void) __attribute__((const));                                                 \
    static size_t name(uint dimension) {                                                                     \
        switch (dimension) {                                                                                 \
        case 0: return __cruller_##name##_x();                                                               \
        case 1: return __cruller_##name##_y();                                                               \
        case 2: return __cruller_##name##_z();                                                               \
        default: return beyond;                                                                              \
        }                                                                                                    \
    }
HOOK(global_id, 0)
HOOK(local_id, 0)
HOOK(group_id, 0)
HOOK(global_offset, 0)
HOOK(local_size, 1)
HOOK(global_size, 1)
HOOK(num_groups, 1)

// A launch whose groups differ in size comes in uniform parts, and those hooks tell of the part. This one tells where
// that lies in the whole, as `cruller_abi::UniformPart` says. The flag is defined at link time.
HOOK(place, 0)
extern constant int __ocl_parts_flag;
#define IN_WHOLE(in_part, correction) (__ocl_parts_flag ? (in_part) + (correction) : (in_part))
#define GROUPS_BEFORE (place(dimension) >> 32)
#define SHORTFALL (place(dimension) >> 16 & 0xffff)
#define ITEMS_AFTER (place(dimension) & 0xffff)
#define ITEMS_BEFORE (GROUPS_BEFORE * (local_size(dimension) + SHORTFALL))

BUILTIN size_t get_global_id(uint dimension) { return global_id(dimension); }
BUILTIN size_t get_local_id(uint dimension) { return local_id(dimension); }
BUILTIN size_t get_local_size(uint dimension) { return local_size(dimension); }
BUILTIN size_t get_enqueued_local_size(uint dimension) { return IN_WHOLE(local_size(dimension), SHORTFALL); }
BUILTIN size_t get_group_id(uint dimension) { return IN_WHOLE(group_id(dimension), GROUPS_BEFORE); }
BUILTIN size_t get_num_groups(uint dimension) { return IN_WHOLE(num_groups(dimension), GROUPS_BEFORE + (ITEMS_AFTER != 0)); }
BUILTIN size_t get_global_size(uint dimension) { return IN_WHOLE(global_size(dimension), ITEMS_BEFORE + ITEMS_AFTER); }
BUILTIN size_t get_global_offset(uint dimension) { return IN_WHOLE(global_offset(dimension), -ITEMS_BEFORE); }

uint __cruller_work_dim(void) __attribute__((const));
BUILTIN uint get_work_dim(void) { return __cruller_work_dim(); }

BUILTIN size_t get_local_linear_id(void) {
    return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0);
}

static size_t from_offset(uint dimension) { return get_global_id(dimension) - get_global_offset(dimension); }

BUILTIN size_t get_global_linear_id(void) {
    return (from_offset(2) * get_global_size(1) + from_offset(1)) * get_global_size(0) + from_offset(0);
}

CONVERGENT void __cruller_barrier(uint flags);
CONVERGENT BUILTIN void barrier(cl_mem_fence_flags flags) { __cruller_barrier(flags); }
CONVERGENT BUILTIN void work_group_barrier(cl_mem_fence_flags flags) { __cruller_barrier(flags); }

CONVERGENT BUILTIN void work_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
    if (scope == memory_scope_device || scope == memory_scope_all_devices) mem_fence(flags);
    __cruller_barrier(flags);
}

BUILTIN void mem_fence(cl_mem_fence_flags flags) {
    // Only other work-groups could see a load pass a store, and keeping that order is dear on a CPU.
    if (flags & CLK_GLOBAL_MEM_FENCE)
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
    else
        __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

BUILTIN void read_mem_fence(cl_mem_fence_flags flags) { __atomic_thread_fence(__ATOMIC_ACQUIRE); }
BUILTIN void write_mem_fence(cl_mem_fence_flags flags) { __atomic_thread_fence(__ATOMIC_RELEASE); }

BUILTIN void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order, memory_scope scope) {
    if (order == memory_order_seq_cst)
        mem_fence(flags);
    else if (order != memory_order_relaxed)
        __atomic_thread_fence(__ATOMIC_ACQ_REL);
}
