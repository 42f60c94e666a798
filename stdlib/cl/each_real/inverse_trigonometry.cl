// Arc sines, cosines and tangents, within 4, 4 and 2 ulp (6 for `atan2`).

#include "../builtin.h"

// atan(t) for t in [0, 1], or that of 1 / t.
static realN first_quadrant(realN t, bitsN is_steep) {
    realN square = t * t, cube = t * square;
    // (atan(t) - t) / t^3, which leaves atan(t) within 1.7e-8 or 5.5e-18.
    realN q = BY_PRECISION(
        POLY8(square, -0x1.5554dcp-2f, 0x1.9978eep-3f, -0x1.230ab2p-3f, 0x1.b4dffep-4f, -0x1.355464p-4f, 0x1.61f8bcp-5f,
              -0x1.0c262ap-6f, 0x1.7ec704p-9f),
        POLY11(square, -0x1.555555555551dp-2, 0x1.9999999994b2ap-3, -0x1.249249235b8ddp-3, 0x1.c71c7177f1d86p-4,
               -0x1.745d112838a0ep-4, 0x1.3b1360a94707cp-4, -0x1.110e21d2aa6f8p-4, 0x1.e1b97f3da4f64p-5,
               -0x1.ae55096997cb9p-5, 0x1.82bb6365a8f4dp-5,
               POLY10(square, -0x1.5952abd1e9b9ep-5, 0x1.2b8aa9f506f5cp-5, -0x1.e7f86ec5a95ebp-6, 0x1.65cb8622058a2p-6,
                      -0x1.c2ff51fdfd16cp-7, 0x1.d14dfd9d85a16p-8, -0x1.73a83b984ef2fp-9, 0x1.aac07ebff3d86p-11,
                      -0x1.37417a0ff51ecp-13, 0x1.af3c2a9a965ccp-17)));
    return is_steep ? (PI / 2 - t) + FMA(-cube, q, PI_REST / 2) : FMA(cube, q, t);
}

BUILTIN realN atan(realN x) {
    realN size = fabs(x);
    return copysign(first_quadrant(size > 1 ? 1 / size : size, size > 1), x);
}

BUILTIN realN atan2(realN y, realN x) {
    realN up = fabs(y), along = fabs(x);
    bitsN is_steep = up > along;
    realN t = (is_steep ? along : up) / (is_steep ? up : along);
    // Two zeros and two infinities have an angle, but no quotient.
    realN angle = up == along ? (up == 0 ? (realN)0 : PI / 4) : first_quadrant(t, is_steep);
    return copysign(AS(bits, x) < 0 ? PI - angle : angle, y);
}

// asin(size) up to 1/2. Beyond, it is half of acos(size), which is asin(sqrt((1 - size) / 2)).
static realN lesser_angle(realN size) {
    realN square = size > 0.5f ? FMA(size, -0.5f, 0.5f) : size * size, root = sqrt(square), s = size > 0.5f ? root : size;
    // (asin(s) - s) / s^3, which leaves asin(s) within 5.1e-9 or 1.6e-17.
    realN q = BY_PRECISION(
        POLY5(square, 0x1.5555cap-3f, 0x1.3301acp-4f, 0x1.74808cp-5f, 0x1.8c2538p-6f, 0x1.59652cp-5f),
        POLY12(square, 0x1.555555555538fp-3, 0x1.333333336e26dp-4, 0x1.6db6db42dc67cp-5, 0x1.f1c72c11eeafep-6,
               0x1.6e89f85557e58p-6, 0x1.1c6ba0146a008p-6, 0x1.c70301f298704p-7, 0x1.8e9fc26940bb2p-7,
               0x1.ad039c008b9f5p-8, 0x1.3f20bef217577p-6, -0x1.08868a923d7cdp-6, 0x1.04fbc67cdbda1p-5));
    return FMA(s * square, q, s);
}

BUILTIN realN asin(realN x) {
    realN angle = lesser_angle(fabs(x));
    return copysign(fabs(x) > 0.5f ? FMA(angle, -2, PI / 2) : angle, x);
}

BUILTIN realN acos(realN x) {
    realN angle = copysign(lesser_angle(fabs(x)), x);
    return fabs(x) > 0.5f ? FMA(angle, 2, x < 0 ? (realN)PI : 0) : PI / 2 - angle;
}

BUILTIN realN asinpi(realN x) { return asin(x) * (real)M_1_PI; }
BUILTIN realN acospi(realN x) { return acos(x) * (real)M_1_PI; }
BUILTIN realN atanpi(realN x) { return atan(x) * (real)M_1_PI; }
BUILTIN realN atan2pi(realN y, realN x) { return atan2(y, x) * (real)M_1_PI; }
