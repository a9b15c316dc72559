#include "trace/recorder/adapters/pytorch/bypass.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "lib/text.h"
#include "trace/recorder/core/spool.h"

enum {
    // One request makes three tries, as the allocator gives up more and more of its cache. Under --rescue
    // each is looked at twice.
    MOST_TRIES = 6
};

static atomic_bool has_cached, has_bypassed;
static _Thread_local uint8_t untold_tries;

bool bypass_is_forced(const struct pytorch_layout *layout)
{
    const char *value = getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
    // PyTorch reads it once, at its first request.
    return value && !has_cached && (!layout->checks_switches || text_equal(value, "1"));
}

static void warn_if_mixed(void)
{
    static atomic_bool warned;
    if (has_cached && has_bypassed && !atomic_exchange(&warned, true))
        spool_warn(
            false,
            "PyTorch's cache was off for a while, as after caching_allocator_enable(False). The tensors "
            "of that time show as the program's own allocations, outside PyTorch's pool");
}

bool bypass_takes(const struct pytorch_layout *layout, enum kind kind)
{
    static atomic_bool warned;
    bool (*is_enabled)(void *) = layout->is_enabled ? *layout->is_enabled : NULL;
    if (kind != KIND_PLAIN)
        return false;
    if (bypass_is_forced(layout) || (is_enabled && !is_enabled(layout->allocator))) {
        has_bypassed = true;
        warn_if_mixed();
        return true;
    }
    // For whatever way around the cache we do not know.
    if (++untold_tries > MOST_TRIES && !atomic_exchange(&warned, true))
        spool_warn(true, "some of PyTorch's requests are not recorded: its allocator takes memory from the "
                         "driver and tells of no segment, as when its cache is off");
    return false;
}

void bypass_notice_segment(void)
{
    untold_tries = 0;
    has_cached = true;
    warn_if_mixed();
}
