#include "trace/recorder/rescue/captures.h"

#include <stdatomic.h>

#include "lib/clock.h"
#include "trace/recorder/core/threads.h"

// Longer than any flush that is not stuck.
#define CAPTURE_PATIENCE_US 30000000

// Each side counts itself in before it looks at the other.
static atomic_int captures, flushes;
// New flushes let these go first.
static atomic_int waiting_captures;
static _Thread_local int own_captures;

// Another thread may have ended this one's capture.
static bool is_capturing(void)
{
    return own_captures > 0 && captures > 0;
}

void capture_begin(void)
{
    bool may_go = is_capturing();
    own_captures = may_go ? own_captures + 1 : 1;
    waiting_captures++;
    captures++;
    for (int64_t since_us = clock_now_us(); flushes && !may_go; captures++) {
        captures--;
        may_go = !thread_nap(since_us, CAPTURE_PATIENCE_US);
    }
    waiting_captures--;
}

void capture_end(void)
{
    own_captures--;
    // One may have begun before the recorder was there.
    for (int open = captures; open > 0 && !atomic_compare_exchange_weak(&captures, &open, open - 1);)
        ;
}

bool captures_are_open(void)
{
    return captures;
}

bool flush_begin(int64_t patience_us)
{
    int64_t since_us = clock_now_us();
    if (is_capturing())
        return false;
    while (waiting_captures && thread_nap(since_us, patience_us))
        ;
    flushes++;
    while (captures) {
        if (!thread_nap(since_us, patience_us)) {
            flushes--;
            return false;
        }
    }
    return true;
}

void flush_end(void)
{
    flushes--;
}
