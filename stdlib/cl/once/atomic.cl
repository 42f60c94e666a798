// Atomics, old and C11-style.
//
// Each is one relaxed, non-volatile instruction on an integer, which a back end may make plain where
// one thread runs a whole work-group. A stronger order is a fence on either side.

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

static void fence_for(memory_order order) {
    atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE, order, memory_scope_device);
}

#define ORDERED(operation) ({ fence_for(order); __auto_type result = (operation); fence_for(order); result; })
#define ORDER memory_order order, memory_scope scope

#define NEW_OPERATION(op, space, T, Operand)                                                                 \
    BUILTIN T atomic_fetch_##op##_explicit(volatile space atomic_##T *p, Operand value, ORDER) {             \
        return ORDERED(FETCH(op, space, T, p, value));                                                       \
    }
// T is held as the integer I.
#define NEW_COMPARE(expected_space, strength, space, T, I)                                                   \
    BUILTIN bool atomic_compare_exchange_##strength##_explicit(                                              \
        volatile space atomic_##T *p, expected_space T *expected, T value, memory_order order,               \
        memory_order on_failure, memory_scope scope) {                                                       \
        I seen = as_##I(*expected);                                                                          \
        if (ORDERED(COMPARE_EXCHANGE(space, I, p, seen, as_##I(value)))) return true;                        \
        *expected = as_##T(seen);                                                                            \
        return false;                                                                                        \
    }
#define NEW_ACCESS(space, T, I)                                                                              \
    BUILTIN void atomic_init(volatile space atomic_##T *p, T value) { *(space T *)p = value; }               \
    BUILTIN T atomic_load_explicit(volatile space atomic_##T *p, ORDER) {                                    \
        return as_##T(ORDERED(__atomic_load_n((space I *)p, __ATOMIC_RELAXED)));                             \
    }                                                                                                        \
    BUILTIN void atomic_store_explicit(volatile space atomic_##T *p, T value, ORDER) {                       \
        fence_for(order);                                                                                    \
        __atomic_store_n((space I *)p, as_##I(value), __ATOMIC_RELAXED);                                     \
    }                                                                                                        \
    BUILTIN T atomic_exchange_explicit(volatile space atomic_##T *p, T value, ORDER) {                       \
        return as_##T(ORDERED(EXCHANGE(space, I, p, as_##I(value))));                                        \
    }                                                                                                        \
    EACH_WRITABLE_SPACE(NEW_COMPARE, strong, space, T, I)                                                    \
    EACH_WRITABLE_SPACE(NEW_COMPARE, weak, space, T, I)
#define NEW(space, T) NEW_ACCESS(space, T, T) EACH_OPERATION(NEW_OPERATION, space, T, T)

#define ALL(space)                                                                                           \
    OLD(atomic, space, int) OLD(atomic, space, uint)                                                         \
    OLD(atom, space, int) OLD(atom, space, uint) OLD(atom, space, long) OLD(atom, space, ulong)              \
    BUILTIN float atomic_xchg(volatile space float *p, float value) {                                        \
        return as_float(EXCHANGE(space, int, p, as_int(value)));                                             \
    }                                                                                                        \
    NEW(space, int) NEW(space, uint) NEW(space, long) NEW(space, ulong)                                      \
    NEW_ACCESS(space, float, int) NEW_ACCESS(space, double, long)                                            \
    /* atomic_uintptr_t and atomic_intptr_t take operands of the other sign. */                              \
    EACH_OPERATION(NEW_OPERATION, space, ulong, long) EACH_OPERATION(NEW_OPERATION, space, long, ulong)      \
    BUILTIN bool atomic_flag_test_and_set_explicit(volatile space atomic_flag *p, ORDER) {                   \
        return ORDERED(EXCHANGE(space, int, p, 1));                                                          \
    }                                                                                                        \
    BUILTIN void atomic_flag_clear_explicit(volatile space atomic_flag *p, ORDER) {                          \
        atomic_store_explicit(p, 0, order, scope);                                                           \
    }
ALL(global)
ALL(local)
