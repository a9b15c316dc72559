#pragma once

#include <stdint.h>
#include <time.h>

// Since 1970, so that the times of different processes and hosts compare.
static inline int64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int64_t clock_now_us(void)
{
    return clock_now_ns() / 1000;
}

// For pauses and deadlines: it is never set back.
static inline int64_t clock_steady_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}
