// Halves, which builtins compute with as floats.
//
// A float has more than twice the digits of a half, and holds even its subnormals as normal numbers. So one rounding
// at the end gives the nearest half for all that a float gets exact, and stays just over half an ulp for the rest.

#pragma once

#include "builtin.h"

typedef VECTOR(half) halfN;
typedef VECTOR(short) shortN;
typedef VECTOR(ushort) ushortN;

static floatN widen(halfN x) { return CAST(float, x); }
static halfN narrow(floatN x) { return CAST(half, x); }

// Devices only round to the nearest half. This takes its neighbour if it lies on the wrong side of x.
static halfN narrow_directed(floatN x, intN away_from_zero) {
    halfN nearest = narrow(x);
    floatN size = fabs(x), rounded_size = fabs(widen(nearest));
    intN step = away_from_zero ? (rounded_size < size) & 1 : -((rounded_size > size) & 1);
    return AS(half, (shortN)(AS(short, nearest) + CAST(short, step)));
}

static halfN narrow_rte(floatN x) { return narrow(x); }
static halfN narrow_rtz(floatN x) { return narrow_directed(x, 0); }
static halfN narrow_rtp(floatN x) { return narrow_directed(x, x > 0.0f); }
static halfN narrow_rtn(floatN x) { return narrow_directed(x, x < 0.0f); }

#define EACH_MODE(F, ...) F(, __VA_ARGS__) F(_rte, __VA_ARGS__) F(_rtz, __VA_ARGS__) F(_rtp, __VA_ARGS__) F(_rtn, __VA_ARGS__)
