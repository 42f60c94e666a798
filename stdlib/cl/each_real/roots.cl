// Hypotenuses and cube roots, which are scaled only where they must be.

#include "../builtin.h"

BUILTIN realN hypot(realN x, realN y) {
    realN sum = FMA(x, x, y * y);
    bitsN is_tiny = sum < BY_PRECISION(0x1p-100f, 0x1p-960), is_huge = !(sum < INFINITY);
    if (!RARELY(is_tiny | is_huge)) return sqrt(sum);
    const real factor = BY_PRECISION(0x1p90f, 0x1p600);
    realN scale = is_tiny ? factor : is_huge ? 1 / factor : (realN)1, back = is_tiny ? 1 / factor : is_huge ? factor : (realN)1;
    realN along = x * scale, up = y * scale;
    return (fabs(x) == INFINITY | fabs(y) == INFINITY) ? INFINITY : sqrt(FMA(along, along, up * up)) * back;
}

// size^(-1/3) within 3.5%, from the bits of the highest word.
static realN guess_inverse_cube_root(realN size) {
    const int below = REAL_BITS - 32;
    floatN word = __builtin_elementwise_fma(CAST(float, CAST(int, AS(bits, size) >> below)), (floatN)(-1.0f / 3),
                                            (floatN)BY_PRECISION(0x54a23200, 0x553ef100));
    return AS(real, CAST(bits, MAP(int, __cruller_float_to_int, word)) << below);
}

// Newton's method for size^(-1/3) needs no division.
BUILTIN realN cbrt(realN x) {
    const real one_third = (real)1 / 3, four_thirds = (real)4 / 3;
    bitsN is_tiny = fabs(x) < 0x1p-96f;
    realN size = is_tiny ? fabs(x) * 0x1p96f : fabs(x);
    realN r = guess_inverse_cube_root(size), third = size * -one_third;
    r *= FMA(third * r, r * r, four_thirds);
    r *= FMA(third * r, r * r, four_thirds);
    if (REAL_BITS == 64) r *= FMA(third * r, r * r, four_thirds);
    realN square = r * r, root = size * square;
    root = FMA(FMA(-root * root, root, size), square * one_third, root);
    return (x == 0 | size == INFINITY) ? x : copysign(is_tiny ? root * 0x1p-32f : root, x);
}
