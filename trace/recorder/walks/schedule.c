// A walk runs on a thread of its own, while the thread that asked for it waits. So it meets none of that
// thread's modes, tracers, compilers or signal handlers, and a GIL that does not come costs only a short
// wait.
#include "trace/recorder/walks/schedule.h"

#include <errno.h>
#include <pthread.h>

#include "lib/clock.h"
#include "lib/size.h"
#include "trace/recorder/core/gil.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/core/threads.h"
#include "trace/recorder/entry.h"

enum {
    LEAST_GROWTH = 16 * MIB, // and a quarter more than at the last walk
    FIRST_QUIET = 4,         // requests with nothing new, before a walk. It doubles with each
    LONGEST_QUIET = 4096,
    // Each reason may walk this much at will. After that its walks grow rarer as the program runs on.
    FREE_WALKS = 48,
    FREE_US = 1000000,
    RARITY = 8,            // the pause is this share of the time so far,
    PAUSE_PER_WALK = 400,  // and this many times the last walk
    RETRY_REQUESTS = 4096, // between looks at the clock, for a walk that is put off
    GIL_PATIENCE_US = 300000,
    PATIENCE_US = 10000000,
};

static void (*_Atomic walker)(void);
static atomic_bool started, ending;
static int64_t started_us;

// Threads race for these, and a lost count only moves a walk a little.
static struct {
    _Atomic int64_t live, grown;
    _Atomic uint32_t quiet_left, quiet, retry_left;
    _Atomic uint32_t due, put_off; // a bit for each reason
} counts;

static _Atomic enum stage {
    IDLE,
    ASKED,
    ABANDONED, // the GIL did not come in time
    WALKING,
} stage;

// Only the thread that has taken the stage from IDLE writes these.
static enum walk_reason asked;
static struct account {
    int walks;
    int64_t spent_us, next_us;
} accounts[WALK_REASON_COUNT];

// A child cannot use its parent's CUDA.
static void after_fork_in_child(void)
{
    started = false;
    stage = IDLE;
}

void walks_start(void)
{
    started_us = clock_now_us();
    counts.grown = LEAST_GROWTH;
    counts.quiet = FIRST_QUIET;
    started = pthread_atfork(NULL, NULL, after_fork_in_child) == 0;
}

// The function takes the GIL by itself, and calls gpumem_walk_begin.
EXPORTED void gpumem_walk_with(void (*function)(void))
{
    if (gil_find())
        walker = function;
}

bool walks_are_on(void)
{
    return walker;
}

static void make_due(uint32_t reasons)
{
    if (reasons & ~(counts.due | counts.put_off))
        counts.due |= reasons;
}

static bool runs_out(_Atomic uint32_t *left)
{
    uint32_t before = atomic_load_explicit(left, memory_order_relaxed);
    if (before)
        atomic_store_explicit(left, before - 1, memory_order_relaxed);
    return before == 1;
}

void walks_notice_request(int64_t bytes)
{
    int64_t live = atomic_fetch_add_explicit(&counts.live, bytes, memory_order_relaxed) + bytes;
    if (bytes <= 0)
        return;
    if (live >= counts.grown)
        make_due(1 << WALK_GROWTH);
    if (runs_out(&counts.quiet_left)) {
        counts.quiet = MIN(2 * counts.quiet, LONGEST_QUIET);
        make_due(1 << WALK_LEARNING);
    }
    if (runs_out(&counts.retry_left))
        counts.due |= atomic_exchange(&counts.put_off, 0);
}

void walks_notice_novelty(void)
{
    counts.quiet_left = counts.quiet;
}

void walks_notice_unnamed(void)
{
    make_due(1 << WALK_LEARNING);
}

// The reason's name, or null where the walk is no longer wanted.
EXPORTED const char *gpumem_walk_begin(void)
{
    if (!atomic_compare_exchange_strong(&stage, &(enum stage){ASKED}, WALKING))
        return NULL;
    spool_event(&(struct spool_event){.record.type = SPOOL_WALK, .device = SPOOL_NO_DEVICE, .status = asked},
                NULL, NULL);
    return walk_reason_name(asked);
}

EXPORTED int64_t gpumem_walk_live_bytes(void)
{
    return counts.live;
}

static void *run_walker(void *function)
{
    ((void (*)(void))function)();
    stage = IDLE;
    return NULL;
}

static bool await_idle(int64_t patience_us)
{
    for (int64_t since_us = clock_now_us(); stage != IDLE && thread_nap(since_us, patience_us);)
        ;
    return stage == IDLE;
}

static bool walk(enum walk_reason reason)
{
    if (reason >= WALK_FAILURE)
        await_idle(PATIENCE_US);
    void *function = walker;
    if (!function || !atomic_compare_exchange_strong(&stage, &(enum stage){IDLE}, ASKED))
        return false;
    asked = reason;
    counts.due = counts.put_off = 0;
    counts.grown = counts.live + MAX(counts.live / 4, LEAST_GROWTH);
    int64_t before_us = clock_now_us();
    if ((ending && reason != WALK_EXIT) || !thread_start(run_walker, function))
        stage = IDLE;
    // Python must not end under a thread that is about to ask for its GIL.
    if (!await_idle(reason == WALK_EXIT ? PATIENCE_US : GIL_PATIENCE_US) &&
        !atomic_compare_exchange_strong(&stage, &(enum stage){ASKED}, ABANDONED))
        await_idle(PATIENCE_US);
    int64_t now_us = clock_now_us();
    struct account *account = &accounts[reason];
    account->spent_us += now_us - before_us;
    if (++account->walks >= FREE_WALKS || account->spent_us >= FREE_US)
        account->next_us =
            now_us + MAX((now_us - started_us) / RARITY, (now_us - before_us) * PAUSE_PER_WALK);
    return true;
}

COLD bool walks_now(enum walk_reason reason)
{
    if (!walker || !started)
        return false;
    if (clock_now_us() < accounts[reason].next_us) {
        counts.due &= ~(1U << reason);
        counts.put_off |= reason < WALK_FAILURE ? 1U << reason : 0;
        counts.retry_left = RETRY_REQUESTS;
        return false;
    }
    int saved_errno = errno;
    void *thread = gil_is_held() ? gil_release() : NULL;
    bool walked = walk(reason);
    if (thread)
        gil_retake(thread);
    errno = saved_errno;
    return walked;
}

static COLD bool walk_if_due(void)
{
    // The memory may have gone again before there was a place to walk.
    if (counts.live < counts.grown)
        counts.due &= ~(1U << WALK_GROWTH);
    return (counts.due & 1 << WALK_GROWTH && walks_now(WALK_GROWTH)) ||
           (counts.due & 1 << WALK_LEARNING && walks_now(WALK_LEARNING));
}

bool walks_poll(void)
{
    // Code that holds the GIL may count on keeping it.
    return atomic_load_explicit(&counts.due, memory_order_relaxed) && walker && !gil_is_held() &&
           walk_if_due();
}

void walks_notice_growth(int64_t bytes)
{
    walks_notice_request(bytes);
    walk_if_due();
}

EXPORTED void gpumem_walk_last(void)
{
    ending = true;
    walks_now(WALK_EXIT);
    walker = NULL;
}
