// The time of clock_now_us, for less: the system's clock is read about twice a millisecond, and the
// processor's ticks are counted in between.
#pragma once

#include <stdint.h>

static inline uint64_t ticks_now(void)
{
    return __builtin_ia32_rdtsc();
}

// For a tick that this thread has just read. Any other number gives the present time.
int64_t ticks_to_us(uint64_t tick);
