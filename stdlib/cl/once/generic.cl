// What a kernel can ask of a generic pointer.

#include "../builtin.h"

// The number of the address space that it points into.
uint __cruller_space_of(const GENERIC void *) __attribute__((const));
enum { PRIVATE = 0, GLOBAL = 1, LOCAL = 3 };

// Clang calls these for `to_global` and the like. It lets no source cast from this spelling of the generic space.
#define NARROW(space, number)                                                                                \
    space void *__cruller_cast_to_##space(GENERIC void *) __attribute__((const));                            \
    space void *__to_##space(GENERIC void *p) {                                                              \
        return __cruller_space_of(p) == number ? __cruller_cast_to_##space(p) : (space void *)0;             \
    }
NARROW(global, GLOBAL)
NARROW(local, LOCAL)
NARROW(private, PRIVATE)

BUILTIN cl_mem_fence_flags get_fence(const GENERIC void *p) {
    return __cruller_space_of(p) == LOCAL ? CLK_LOCAL_MEM_FENCE : CLK_GLOBAL_MEM_FENCE;
}
BUILTIN cl_mem_fence_flags get_fence(GENERIC void *p) { return get_fence((const GENERIC void *)p); }

// A copy is over once each work-item has done its share.
CONVERGENT BUILTIN void wait_group_events(int count, GENERIC event_t *events) {
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}
