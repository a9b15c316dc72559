#include "trace/recorder/adapters/pytorch/pluggable.h"

#include "trace/recorder/core/spool.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/stacks/stacks.h"

// Each of these takes at most six arguments, all in integer registers, so one wrapper fits them all.
#define METHODS(X)                                                                                           \
    X(cacheInfo, "9cacheInfoEaPm")                                                                           \
    X(getDeviceStats, "14getDeviceStatsEa")                                                                  \
    X(resetAccumulatedStats, "21resetAccumulatedStatsEa")                                                    \
    X(resetPeakStats, "14resetPeakStatsEa")                                                                  \
    X(snapshot, "8snapshotE")                                                                                \
    X(shareIpcHandle, "14shareIpcHandleEPv")                                                                 \
    X(getCheckpointState, "18getCheckpointStateEa")                                                          \
    X(attachOutOfMemoryObserver, "25attachOutOfMemoryObserverESt8function")

typedef uint64_t method(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

static void record(enum event_type type, const char *name)
{
    struct spool_event event = {.record.type = type, .device = gpus_current(), .pool = FRAMEWORK_DRIVER};
    stacks_attach(&event);
    spool_event(&event, NULL, name);
}

#define WRAPPER(name, mangled)                                                                               \
    static method *original_##name;                                                                          \
    static uint64_t on_##name(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f)        \
    {                                                                                                        \
        record(EVENT_QUERY, #name);                                                                          \
        uint64_t result = original_##name(a, b, c, d, e, f);                                                 \
        record(EVENT_ANSWER, #name);                                                                         \
        return result;                                                                                       \
    }
METHODS(WRAPPER)

static void wrap(void **slot, method **original, method *wrapper)
{
    if (slot) {
        *original = *slot;
        module_patch(slot, wrapper);
    }
}

void pluggable_watch(const struct pytorch_layout *layout)
{
#define WRAP(name, mangled) wrap(pytorch_pluggable_slot(layout, mangled), &original_##name, on_##name);
    METHODS(WRAP)
}
