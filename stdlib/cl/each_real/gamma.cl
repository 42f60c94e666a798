// The gamma function. libclc takes it as exp(lgamma(x)), which is off by hundreds of ulp.
//
// With x = n + r and |r| <= 1/2, it is gamma(1 + r) times or over a product of factors r + k. Each
// factor is exact, and the product is kept in two words, so the error does not grow with n.

#include "../builtin.h"

// Beyond this, the result is infinite or zero.
#define LARGEST_N BY_PRECISION(44.0f, 186.0)
// Keeps a long product finite.
#define HEADROOM BY_PRECISION(0x1p-80f, 0x1p-256)

// 1 / gamma(1 + r)
static realN reciprocal_near_one(realN r) {
#if REAL_BITS == 32
    return POLY9(r, 1.0f, 0x1.2788dp-1f, -0x1.4fcf44p-1f, -0x1.581818p-5f, 0x1.5513fp-3f, -0x1.598652p-5f,
                 -0x1.3c4736p-7f, 0x1.d17bf8p-8f, -0x1.157ed8p-10f);
#else
    realN high = POLY9(r, -0x1.317112cdf1782p-10, -0x1.c364fccf31d2ap-13, 0x1.0c8a78a9e1af1p-13, -0x1.51cef9e68440bp-16,
                       -0x1.4faca92f845e7p-20, 0x1.3045d6e44720dp-20, -0x1.b9af0d0892934p-23, 0x1.5372033fab1cbp-28,
                       0x1.5ec1275340197p-28);
    return POLY9(r, 1.0, 0x1.2788cfc6fb619p-1, -0x1.4fcf4026afa2ep-1, -0x1.5815e8fa2707p-5, 0x1.5512320b43fbfp-3,
                 -0x1.59af103c33358p-5, -0x1.3b4af284842acp-7, 0x1.d919c527225ddp-8, high);
#endif
}

BUILTIN realN tgamma(realN x) {
    realN n = rint(x), r = x - n;
    // The zero that a very negative x gives has the sign of n's parity.
    n = n < -LARGEST_N ? fabs(n - 2 * rint(n / 2)) - LARGEST_N : min(n, LARGEST_N);
    realN scale = fabs(n) > 8 ? HEADROOM : (realN)1, high = scale, low = 0;
    realN k = min(n, (realN)1), end = max(n, (realN)1);
    for (; LANES(, OR, k < end); k += 1) {
        realN factor = k < end ? r + k : 1, product = high * factor;
        low = FMA(low, factor, FMA(high, factor, -product));
        high = product;
    }
    realN near_one = reciprocal_near_one(r), product = high + low;
    realN result = n > 0 ? product / near_one / scale : (1 / near_one) / product * scale;
    return x == 0 ? 1 / x : x == INFINITY ? x : (x < 0 & r == 0) ? NAN : result;
}
