// `cl_khr_integer_dot_product`. Four products of bytes cannot overflow a word, so only the accumulator saturates.

#include "../builtin.h"

// The letters say whether the bytes of each word are signed or unsigned.
uint __cruller_dot_uu(uint, uint) __attribute__((const));
int __cruller_dot_ss(uint, uint) __attribute__((const));
int __cruller_dot_us(uint, uint) __attribute__((const));
#define __cruller_dot_su(a, b) __cruller_dot_us(b, a)

#define PRODUCTS(signs, Sum, A, B)                                                                           \
    BUILTIN Sum dot_4x8packed_##signs##_##Sum(uint a, uint b) { return __cruller_dot_##signs(a, b); }        \
    BUILTIN Sum dot(A a, B b) { return __cruller_dot_##signs(as_uint(a), as_uint(b)); }                      \
    BUILTIN Sum dot_acc_sat_4x8packed_##signs##_##Sum(uint a, uint b, Sum sum) {                             \
        return __builtin_elementwise_add_sat(__cruller_dot_##signs(a, b), sum);                              \
    }                                                                                                        \
    BUILTIN Sum dot_acc_sat(A a, B b, Sum sum) {                                                             \
        return dot_acc_sat_4x8packed_##signs##_##Sum(as_uint(a), as_uint(b), sum);                           \
    }
PRODUCTS(uu, uint, uchar4, uchar4)
PRODUCTS(ss, int, char4, char4)
PRODUCTS(us, int, uchar4, char4)
PRODUCTS(su, int, char4, uchar4)
