// The atomics of OpenCL C 2.0 and later.
//
// Each is one non-volatile instruction with the order that is asked for. The scope is left to the back ends, which give
// each address space the widest scope that it can need.

#include "../builtin.h"

#define LIST(...) __VA_ARGS__
#define SEQ_CST memory_order_seq_cst

// Defines a function with no order, with an order, and with a scope too. The rest is its body, which sees `order`.
#define FORMS(Result, name, parameters, arguments, ...)                                                      \
    BUILTIN Result name##_explicit(LIST parameters, memory_order order) { __VA_ARGS__ }                      \
    BUILTIN Result name##_explicit(LIST parameters, memory_order order, memory_scope scope) {                \
        return name##_explicit(LIST arguments, order);                                                       \
    }                                                                                                        \
    BUILTIN Result name(LIST parameters) { return name##_explicit(LIST arguments, SEQ_CST); }

#define FETCH(op, space, T, Operand)                                                                         \
    FORMS(T, atomic_fetch_##op, (volatile space atomic_##T *p, Operand value), (p, value),                   \
          return __atomic_fetch_##op((space T *)p, value, order);)
#define ARITHMETIC(...) FETCH(add, __VA_ARGS__) FETCH(sub, __VA_ARGS__) FETCH(min, __VA_ARGS__) FETCH(max, __VA_ARGS__)
#define BITWISE(...) FETCH(and, __VA_ARGS__) FETCH(or, __VA_ARGS__) FETCH(xor, __VA_ARGS__)

// T is held as the integer I. The order on failure is ignored, and the strongest that the order on success allows is
// taken. That leaves five cases in place of fifteen.
#define COMPARE(expected_space, strength, space, T, I)                                                       \
    BUILTIN bool atomic_compare_exchange_##strength##_explicit(volatile space atomic_##T *p,                 \
        expected_space T *expected, T value, memory_order order, memory_order on_failure) {                  \
        I seen = as_##I(*expected);                                                                          \
        if (compare_exchange((space I *)p, &seen, as_##I(value), order)) return true;                        \
        *expected = as_##T(seen);                                                                            \
        return false;                                                                                        \
    }                                                                                                        \
    BUILTIN bool atomic_compare_exchange_##strength##_explicit(volatile space atomic_##T *p,                 \
        expected_space T *expected, T value, memory_order order, memory_order on_failure, memory_scope s) {  \
        return atomic_compare_exchange_##strength##_explicit(p, expected, value, order, on_failure);         \
    }                                                                                                        \
    BUILTIN bool atomic_compare_exchange_##strength(volatile space atomic_##T *p, expected_space T *expected, T value) { \
        return atomic_compare_exchange_##strength##_explicit(p, expected, value, SEQ_CST, SEQ_CST);          \
    }
#define IN_ORDER(success, failure)                                                                           \
    case __ATOMIC_##success:                                                                                 \
        return __atomic_compare_exchange_n(p, seen, value, false, __ATOMIC_##success, __ATOMIC_##failure);
#define COMPARE_INTEGERS(space, I)                                                                           \
    static BUILTIN bool compare_exchange(space I *p, I *seen, I value, memory_order order) {                 \
        switch (order) {                                                                                     \
        IN_ORDER(RELAXED, RELAXED) IN_ORDER(ACQUIRE, ACQUIRE) IN_ORDER(RELEASE, RELAXED)                     \
        IN_ORDER(ACQ_REL, ACQUIRE) default: IN_ORDER(SEQ_CST, SEQ_CST)                                       \
        }                                                                                                    \
    }

#define ACCESSES(space, T, I)                                                                                \
    BUILTIN void atomic_init(volatile space atomic_##T *p, T value) { *(space T *)p = value; }               \
    FORMS(T, atomic_load, (volatile space atomic_##T *p), (p), return as_##T(__atomic_load_n((space I *)p, order));) \
    FORMS(void, atomic_store, (volatile space atomic_##T *p, T value), (p, value),                           \
          __atomic_store_n((space I *)p, as_##I(value), order);)                                             \
    FORMS(T, atomic_exchange, (volatile space atomic_##T *p, T value), (p, value),                           \
          return as_##T(__atomic_exchange_n((space I *)p, as_##I(value), order));)                           \
    EACH_WRITABLE_SPACE(COMPARE, strong, space, T, I)                                                        \
    EACH_WRITABLE_SPACE(COMPARE, weak, space, T, I)

#define INTEGER(space, T, I) ACCESSES(space, T, I) ARITHMETIC(space, T, T) BITWISE(space, T, T)
#define REAL(space, T, I) ACCESSES(space, T, I) ARITHMETIC(space, T, T)
#define ALL(space)                                                                                           \
    COMPARE_INTEGERS(space, int) COMPARE_INTEGERS(space, long)                                               \
    INTEGER(space, int, int) INTEGER(space, uint, int) INTEGER(space, long, long) INTEGER(space, ulong, long) \
    REAL(space, float, int) REAL(space, double, long)                                                        \
    /* atomic_uintptr_t and atomic_intptr_t take operands of the other sign. */                              \
    ARITHMETIC(space, ulong, long) BITWISE(space, ulong, long) ARITHMETIC(space, long, ulong) BITWISE(space, long, ulong) \
    FORMS(bool, atomic_flag_test_and_set, (volatile space atomic_flag *p), (p),                              \
          return __atomic_exchange_n((space int *)p, 1, order);)                                             \
    FORMS(void, atomic_flag_clear, (volatile space atomic_flag *p), (p), __atomic_store_n((space int *)p, 0, order);)
ALL(global)
ALL(local)
ALL(GENERIC)
