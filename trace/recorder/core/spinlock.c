#include "trace/recorder/core/spinlock.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "trace/recorder/core/hot.h"

enum {
    SPINS = 100,
    NAP_NS = 50000,
};

static bool try_to_take(struct spinlock *spinlock)
{
    return !atomic_exchange_explicit(&spinlock->held, true, memory_order_acquire);
}

// The holder may be waiting for the collector, or for this thread's core.
static COLD void await(struct spinlock *spinlock)
{
    int saved_errno = errno;
    for (unsigned tries = 1; spinlock->held || !try_to_take(spinlock); tries++) {
        __builtin_ia32_pause();
        // The library's nanosleep would let the thread be cancelled here.
        if (tries % SPINS == 0)
            syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
    errno = saved_errno;
}

void spinlock_take(struct spinlock *spinlock)
{
    if (!try_to_take(spinlock))
        await(spinlock);
}

void spinlock_release(struct spinlock *spinlock)
{
    atomic_store_explicit(&spinlock->held, false, memory_order_release);
}
