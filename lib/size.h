// Byte counts, as people write and read them.
#pragma once

#include <stdint.h>
#include <sys/param.h>

#include "lib/error.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

// Larger than any memory, and small enough that sums of sizes cannot overflow.
#define SIZE_LARGEST (UINT64_C(1) << 56)
#define SIZE_UNLIMITED (UINT64_C(1) << 62)

// Returned by value, so that size_text(bytes).text can be a printf argument.
struct short_text {
    char text[32];
};

// Bytes, or a number and a unit. K, M, G and T are binary, as are KiB...; KB... are decimal.
CHECKED bool size_parse(const char *text, uint64_t *bytes, struct error *error);

// "5.82 GiB"
struct short_text size_text(uint64_t bytes);

// "11,836"
struct short_text count_text(uint64_t count);

// "40 minutes", to the precision of an estimate
struct short_text duration_text(double seconds);

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

static inline uint64_t round_down(uint64_t value, uint64_t step)
{
    return value / step * step;
}

// a - b, or 0 where b is larger.
static inline uint64_t sub_saturating(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}
