#include "trace/recorder/core/ticks.h"

#include <stdbool.h>

#include "lib/clock.h"
#include "trace/recorder/core/hot.h"

enum {
    // Bounds the error where the clock is set, or the thread moves to a core that counts from elsewhere.
    TRUSTED_TICKS = 1 << 20,
    RATE_SHIFT = 20,
    SLOWEST_RATE = 2 << RATE_SHIFT,
};

static _Thread_local struct {
    uint64_t tick;
    int64_t ns;
    uint32_t rate; // nanoseconds a tick, shifted; 0 while it is unknown
} last;

static COLD int64_t read_clock(void)
{
    uint64_t tick = ticks_now(), passed = tick - last.tick;
    int64_t ns = clock_now_ns();
    if (passed >= TRUSTED_TICKS) {
        double rate = (double)(ns - last.ns) / (double)passed * (1 << RATE_SHIFT);
        last.rate = last.ns && rate > 0 && rate < SLOWEST_RATE ? (uint32_t)rate : 0;
        last.tick = tick;
        last.ns = ns;
    }
    return ns;
}

int64_t ticks_to_us(uint64_t tick)
{
    uint64_t passed = tick - last.tick;
    bool trusted = last.rate && passed < TRUSTED_TICKS;
    return (trusted ? last.ns + (int64_t)(passed * last.rate >> RATE_SHIFT) : read_clock()) / 1000;
}
