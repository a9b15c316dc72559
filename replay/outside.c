// Keeps the memory outside the pool as it was in the recording: the context, libraries and other processes.
#include "lib/text.h"
#include "replay/state.h"

static void apply(struct engine *engine)
{
    const struct surroundings *around = &engine->surroundings;
    uint64_t outside = (uint64_t)MAX(around->outside, 0);
    // Managed memory gives way to anything else, so it never fills a GPU.
    engine->device.spillable = around->managed;
    if (outside != engine->device.outside)
        device_set_outside(&engine->device, outside);
}

static void measure(struct engine *engine, uint64_t free_bytes, uint64_t pool_held)
{
    struct surroundings *around = &engine->surroundings;
    if (around->total && free_bytes <= around->total)
        around->outside = (int64_t)excess(around->total - free_bytes, pool_held);
}

static bool follow_allocation(struct engine *engine, const struct event *event)
{
    struct surroundings *around = &engine->surroundings;
    const struct site *site = event->allocation->site;
    bool ours = site->pool == engine->plan->pool;
    int64_t change = (int64_t)driver_footprint(event->size) * (event->type == EVENT_ALLOCATE ? 1 : -1);
    if (event->type == EVENT_FREE || !kind_fills_pools(site->kind) || site->kind == KIND_ASYNC)
        return true;
    if (site->kind == KIND_MANAGED) {
        around->managed += ours ? (uint64_t)change : 0;
    } else if (ours) {
        around->pool_held += (uint64_t)change;
    } else {
        // A replay that has kept to the recording has the same room, whatever our rounding says.
        bool as_recorded = engine->result->exact && !engine->plan->capacity;
        if (change > 0 && !as_recorded && !device_fits(&engine->device, event->size))
            return engine_run_out(engine, event);
        around->outside += change;
    }
    return true;
}

static void follow_failure(struct engine *engine, const struct event *event)
{
    struct surroundings *around = &engine->surroundings;
    if (event->site->kind == KIND_REQUEST) {
        if (!around->measured)
            measure(engine, event->free_bytes, engine->recorded.reserved);
    } else if (event->size && event->free_bytes != UNKNOWN_BYTES) {
        // The driver cannot hand out quite all that it calls free.
        measure(engine, MIN(event->free_bytes, driver_footprint(event->size) - 1), around->pool_held);
    }
}

bool outside_follow(struct engine *engine, const struct event *event)
{
    struct surroundings *around = &engine->surroundings;
    if (event->allocation) {
        if (event->allocation->site->kind == KIND_REQUEST)
            return true;
        if (!follow_allocation(engine, event))
            return false;
    } else if (event->type == EVENT_CHECK) {
        around->measured = true;
        measure(engine, event->free_bytes, around->pool_held);
    } else if (event_out_of_memory(event)) {
        follow_failure(engine, event);
    } else if (event->site->pool == engine->plan->pool && event_segment_change(event)) {
        // The driver's own pool has no driver allocations to count.
        if (text_equal(engine->catalog->pools[event->site->pool].name, POOL_OWN))
            around->pool_held += (uint64_t)event_segment_change(event);
        // What the recorded pool got was not outside it.
        around->outside =
            MIN(around->outside,
                (int64_t)excess(around->total,
                                engine->recorded.reserved - MIN(around->managed, engine->recorded.reserved)));
    }
    apply(engine);
    return true;
}
