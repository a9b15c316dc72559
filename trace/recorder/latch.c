#include "trace/recorder/latch.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "trace/recorder/hot.h"

enum {
    SPINS = 100,
    NAP_NS = 50000,
};

static bool try_to_take(struct latch *latch)
{
    return !atomic_exchange_explicit(&latch->held, true, memory_order_acquire);
}

// The holder may be waiting for the collector, or for this thread's core.
static COLD void await(struct latch *latch)
{
    int saved_errno = errno;
    for (unsigned tries = 1; latch->held || !try_to_take(latch); tries++) {
        __builtin_ia32_pause();
        // The library's nanosleep would let the thread be cancelled here.
        if (tries % SPINS == 0)
            syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
    errno = saved_errno;
}

void latch_take(struct latch *latch)
{
    if (!try_to_take(latch))
        await(latch);
}

void latch_release(struct latch *latch)
{
    atomic_store_explicit(&latch->held, false, memory_order_release);
}
