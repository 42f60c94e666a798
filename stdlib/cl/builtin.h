// What every file of builtins uses.
//
// The build script compiles the files of `once/` as they are, those of `each_width/` with WIDTH set to
// each vector width, and those of `each_real/` with REAL_BITS set to 32 and 64 as well. So a vector
// overload is as little IR as the scalar one, which keeps tier 1 quick.
//
// Tier 2 runs many work-items in the lanes of one register. It pays for every operation of a path that
// any lane takes, and dearly for a table. So the common path is short and straight, and the rest goes
// under `if (RARELY(...))`, where it must leave the other elements of a vector as they were.

#pragma once
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define BUILTIN __attribute__((overloadable))
#define CONVERGENT __attribute__((convergent))

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

#define EACH_INTEGER(F) F(char) F(uchar) F(short) F(ushort) F(int) F(uint) F(long) F(ulong)
#define GENERIC __attribute__((address_space(2)))
#define EACH_WRITABLE_SPACE(F, ...) F(global, __VA_ARGS__) F(local, __VA_ARGS__) F(private, __VA_ARGS__) F(GENERIC, __VA_ARGS__)

#if REAL_BITS == 64
#define BY_PRECISION(single, wide) (wide)
#else
#define BY_PRECISION(single, wide) (single)
#endif

#ifdef WIDTH

// N ends the name of a type or builtin of this width. CAST converts each element as C would.
#if WIDTH == 1
#define N
#define CAST(type, x) ((type)(x))
#else
#define N WIDTH
#define CAST(type, x) __builtin_convertvector(x, VECTOR(type))
#endif
#define VECTOR(type) JOIN(type, N)
#define AS(type, x) __builtin_astype(x, VECTOR(type))
#define CONVERSION(type, ending) JOIN(JOIN(convert_, VECTOR(type)), ending)

// F(element of x, ...) for each element, with OP between.
#define LANES_1(F, OP, x, ...) F((x) __VA_OPT__(, ) __VA_ARGS__)
#define LANES_2(F, OP, x, ...) LANES_1(F, OP, (x).s0, __VA_ARGS__) OP() LANES_1(F, OP, (x).s1, __VA_ARGS__)
#define LANES_3(F, OP, x, ...) LANES_2(F, OP, x, __VA_ARGS__) OP() LANES_1(F, OP, (x).s2, __VA_ARGS__)
#define LANES_4(F, OP, x, ...) LANES_2(F, OP, (x).lo, __VA_ARGS__) OP() LANES_2(F, OP, (x).hi, __VA_ARGS__)
#define LANES_8(F, OP, x, ...) LANES_4(F, OP, (x).lo, __VA_ARGS__) OP() LANES_4(F, OP, (x).hi, __VA_ARGS__)
#define LANES_16(F, OP, x, ...) LANES_8(F, OP, (x).lo, __VA_ARGS__) OP() LANES_8(F, OP, (x).hi, __VA_ARGS__)
#define LANES JOIN(LANES_, WIDTH)
#define COMMA() ,
#define OR() |
#define AND() &
#define MAP(type, F, ...) ((VECTOR(type))(LANES(F, COMMA, __VA_ARGS__)))

// Whether a comparison holds for any element, with a hint that it seldom does.
#define RARELY(comparison) __builtin_expect(({ __auto_type holds = (comparison); (LANES(, OR, holds)) != 0; }), 0)

// `?:` where the comparison is of another size than the values. `mask` is the signed type of theirs.
#define PICK(mask, comparison, yes, no) (CAST(mask, comparison) ? (yes) : (no))

// WIDTH elements at `p`, which need only be aligned as one element is.
#if WIDTH == 3
#define LOAD_ELEMENTS(space, T, p) ((T##3)((p)[0], (p)[1], (p)[2]))
#define STORE_ELEMENTS(space, T, p, x) ({ T##3 whole = (x); (p)[0] = whole.s0, (p)[1] = whole.s1, (p)[2] = whole.s2; })
#else
#define LOOSE(T) typedef VECTOR(T) __attribute__((aligned(sizeof(T)))) Loose;
#define LOAD_ELEMENTS(space, T, p) ({ LOOSE(T) *(const space Loose *)(p); })
#define STORE_ELEMENTS(space, T, p, x) ({ LOOSE(T) *(space Loose *)(p) = (x); })
#endif

typedef VECTOR(float) floatN;
typedef VECTOR(int) intN;
typedef VECTOR(uint) uintN;
typedef VECTOR(ulong) ulongN;

#if REAL_BITS == 64
#define real double
#define bits long
#define ubits ulong
#else
#define real float
#define bits int
#define ubits uint
#endif
typedef VECTOR(real) realN;
typedef VECTOR(bits) bitsN;

#define FRACTION_BITS BY_PRECISION(23, 52)
#define BIAS BY_PRECISION(127, 1023)
#define BITS_OF(constant) __builtin_astype((real)(constant), bits)

#define FMA(a, b, c) __builtin_elementwise_fma((realN)(a), (realN)(b), (realN)(c))

// c0 + c1 x + c2 x^2 + ...
#define POLY2(x, c0, c1) FMA(x, c1, c0)
#define POLY3(x, c0, ...) FMA(x, POLY2(x, __VA_ARGS__), c0)
#define POLY4(x, c0, ...) FMA(x, POLY3(x, __VA_ARGS__), c0)
#define POLY5(x, c0, ...) FMA(x, POLY4(x, __VA_ARGS__), c0)
#define POLY6(x, c0, ...) FMA(x, POLY5(x, __VA_ARGS__), c0)
#define POLY7(x, c0, ...) FMA(x, POLY6(x, __VA_ARGS__), c0)
#define POLY8(x, c0, ...) FMA(x, POLY7(x, __VA_ARGS__), c0)
#define POLY9(x, c0, ...) FMA(x, POLY8(x, __VA_ARGS__), c0)
// Longer ones split their last ten terms into even and odd powers: two chains that a processor can overlap.
#define POLY10(x, c0, c1, c2, c3, c4, c5, c6, c7, c8, c9)                                                    \
    FMA(x, POLY5((x) * (x), c1, c3, c5, c7, c9), POLY5((x) * (x), c0, c2, c4, c6, c8))
#define POLY11(x, c0, ...) FMA(x, POLY10(x, __VA_ARGS__), c0)
#define POLY12(x, c0, ...) FMA(x, POLY11(x, __VA_ARGS__), c0)

#endif

// Adding this to x rounds x to the nearest integer, and leaves that integer in the low bits of the sum. |x| must be under
// a third of it.
#define ROUNDER BY_PRECISION(0x1.8p23f, 0x1.8p52)

// Each REST is the rounding error of the constant before it, so the pair has twice the precision.
#define LN2 BY_PRECISION(0x1.62e43p-1f, 0x1.62e42fefa39efp-1)
#define LN2_REST BY_PRECISION(-0x1.05c61p-29f, 0x1.abc9e3b39803fp-56)
#define LOG2_E BY_PRECISION(0x1.715476p0f, 0x1.71547652b82fep0)
#define LOG2_E_REST BY_PRECISION(0x1.4ae0cp-26f, 0x1.777d0ffda0d24p-56)
#define LOG10_2 BY_PRECISION(0x1.344136p-2f, 0x1.34413509f79ffp-2)
#define LOG10_2_REST BY_PRECISION(-0x1.ec10cp-27f, -0x1.9dc1da994fd21p-59)
#define PI BY_PRECISION(M_PI_F, M_PI)
#define PI_REST BY_PRECISION(-0x1.777a5cp-24f, 0x1.1a62633145c07p-53)

// Defined at link time: whether math is relaxed, whether denormals are flushed, and whether the device has the
// instructions below.
extern constant int __ocl_math_fastpath_flag, __ocl_flush_flag, __ocl_special_function_flag;

// One instruction each, with subnormals kept. The first three are within 2 ulp. The error of the others
// is absolute, about 2^-21, near x = 1 for the logarithm and everywhere for the sine and cosine.
#define APPROXIMATION(name) float __cruller_approx_##name(float) __attribute__((const));
APPROXIMATION(rsqrt) APPROXIMATION(sqrt) APPROXIMATION(exp2)
APPROXIMATION(log2) APPROXIMATION(sin) APPROXIMATION(cos)
// Within 2 ulp.
float __cruller_approx_divide(float, float) __attribute__((const));
static inline float __cruller_approx_rcp(float x) { return __cruller_approx_divide(1.0f, x); }
// Quicker, as it gives 0 for a subnormal result.
APPROXIMATION(normal_exp2)
#define APPROXIMATE(name, x) ({ realN name##_of = (x); MAP(real, __cruller_approx_##name, name##_of); })
// Doubles have no such instructions, and relaxed math leaves them as they are.
#define CAN_APPROXIMATE BY_PRECISION(__ocl_special_function_flag, 0)
#define IS_RELAXED BY_PRECISION(__ocl_math_fastpath_flag, 0)
#define SHOULD_APPROXIMATE (CAN_APPROXIMATE & IS_RELAXED)

// A conversion without the clamp that defines a plain cast for every input.
int __cruller_float_to_int(float in_range) __attribute__((const));
