// The atomics of OpenCL C 1.x.
//
// Each is one relaxed, non-volatile instruction on an integer, which a back end may make plain where
// one thread runs a whole work-group.

#include "../builtin.h"

#define FETCH(op, space, T, p, value) __atomic_fetch_##op((space T *)(p), value, __ATOMIC_RELAXED)
#define EXCHANGE(space, T, p, value) __atomic_exchange_n((space T *)(p), value, __ATOMIC_RELAXED)
// Leaves the old value in `seen`.
#define COMPARE_EXCHANGE(space, T, p, seen, value)                                                           \
    __atomic_compare_exchange_n((space T *)(p), &seen, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)
#define EACH_OPERATION(F, ...)                                                                               \
    F(add, __VA_ARGS__) F(sub, __VA_ARGS__) F(min, __VA_ARGS__) F(max, __VA_ARGS__)                          \
    F(and, __VA_ARGS__) F(or, __VA_ARGS__) F(xor, __VA_ARGS__)

#define OLD_OPERATION(op, prefix, space, T)                                                                  \
    BUILTIN T prefix##_##op(volatile space T *p, T value) { return FETCH(op, space, T, p, value); }
#define OLD(prefix, space, T)                                                                                \
    EACH_OPERATION(OLD_OPERATION, prefix, space, T)                                                          \
    BUILTIN T prefix##_inc(volatile space T *p) { return FETCH(add, space, T, p, 1); }                       \
    BUILTIN T prefix##_dec(volatile space T *p) { return FETCH(sub, space, T, p, 1); }                       \
    BUILTIN T prefix##_xchg(volatile space T *p, T value) { return EXCHANGE(space, T, p, value); }           \
    BUILTIN T prefix##_cmpxchg(volatile space T *p, T seen, T value) {                                       \
        COMPARE_EXCHANGE(space, T, p, seen, value);                                                          \
        return seen;                                                                                         \
    }

#define ALL(space)                                                                                           \
    OLD(atomic, space, int) OLD(atomic, space, uint)                                                         \
    OLD(atom, space, int) OLD(atom, space, uint) OLD(atom, space, long) OLD(atom, space, ulong)              \
    BUILTIN float atomic_xchg(volatile space float *p, float value) {                                        \
        return as_float(EXCHANGE(space, int, p, as_int(value)));                                             \
    }
ALL(global)
ALL(local)
