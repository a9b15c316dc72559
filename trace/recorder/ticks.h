#pragma once

#include <stdint.h>

// The time of clock_now_us, for less: it reads the system's clock about twice a millisecond, and counts the
// processor's ticks in between.
int64_t ticks_now_us(void);
