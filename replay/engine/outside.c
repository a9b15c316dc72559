// Repeats what happened outside the pool: the context, code, libraries and other processes take what they
// took in the recording, and a call that starved there is tried again.
#include <stdio.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/engine/state.h"
#include "trace/model/failures.h"

// A library's first call in this process may load more code than it did in the recorded one.
#define ROOM_FOR_CODE (256 * MIB)

static void apply(struct engine *engine)
{
    const struct outside_memory *around = &engine->outside_memory;
    // Managed memory gives way to anything else, so it never fills a GPU.
    engine->device.spillable = around->managed;
    if (around->outside != engine->device.outside)
        device_set_outside(&engine->device, around->outside);
}

static void measure(struct engine *engine, uint64_t free_bytes, uint64_t pool_held)
{
    struct outside_memory *around = &engine->outside_memory;
    if (around->total && free_bytes <= around->total)
        around->outside = sub_saturating(around->total - free_bytes, pool_held + around->others);
}

typedef bool attempt(struct engine *engine, const struct site *site, uint64_t size);

static bool fits(struct engine *engine, const struct site *site, uint64_t size)
{
    return device_fits(&engine->device, size);
}

// The line's own temporaries can pin the very segment that is idle, so the second retry starts the line
// again.
static bool persist(struct engine *engine, attempt *succeeds, const struct site *site, uint64_t size)
{
    if (succeeds(engine, site, size))
        return true;
    if (!engine->spec->retry_outside)
        return false;
    engine->result->outside_retries++;
    engine->result->exact = false;
    engine_release_idle(engine, 0);
    if (succeeds(engine, site, size))
        return true;
    engine->result->redid_line = engine_redo_statement(engine, site->line);
    return engine->result->redid_line && succeeds(engine, site, size);
}

// A call that took memory outside the pool in the recording may find none in the replay.
static bool admit(struct engine *engine, const struct event *event, uint64_t size)
{
    // A replay that has kept to the recording has the same room, whatever our rounding says.
    bool as_recorded = engine->result->exact && !engine->spec->capacity;
    if (as_recorded || persist(engine, fits, event->site, size))
        return true;
    struct event refused = *event;
    refused.size = size;
    return engine_end(engine, OUTCOME_OOM, &refused);
}

static void make_handle(struct engine *engine, const struct event *event)
{
    struct device *device = &engine->device;
    struct real_handle handle = {.key = event->allocation->event};
    if (!device->backend->real)
        return;
    if (real_creator_find(event->site->library, event->site->entry, &handle.creator)) {
        // Until now ballast stood for its memory.
        device_leave_free(device, device_free_bytes(device) + event->size + ROOM_FOR_CODE);
        if (handle.creator.create(&handle.handle) != 0)
            handle.handle = NULL;
        device_set_outside(device, device->outside);
    }
    if (handle.handle)
        hmputs(engine->outside_memory.handles, handle);
    *(handle.handle ? &engine->result->real_handles : &engine->result->held_handles) += 1;
}

static void drop_handle(struct engine *engine, int64_t birth)
{
    struct real_handle handle = hmgets(engine->outside_memory.handles, birth);
    if (handle.handle) {
        handle.creator.destroy(handle.handle);
        (void)hmdel(engine->outside_memory.handles, birth);
        device_set_outside(&engine->device, engine->device.outside);
    }
}

static bool follow_allocation(struct engine *engine, const struct event *event)
{
    struct outside_memory *around = &engine->outside_memory;
    const struct site *site = event->allocation->site;
    bool ours = site->pool == engine->spec->pool, born = event->type == EVENT_ALLOCATE;
    if (site->kind == KIND_HANDLE && born)
        make_handle(engine, event);
    else if (site->kind == KIND_HANDLE)
        drop_handle(engine, event->allocation->event);
    if (event->type == EVENT_FREE || !kind_fills_pools(site->kind) || site->kind == KIND_ASYNC)
        return true;
    if (!ours && (site->kind == KIND_MANAGED || site->kind == KIND_GRAPH_NODE))
        return true;
    uint64_t size = driver_footprint(event->size);
    if (born && !ours && !admit(engine, event, size))
        return false;
    uint64_t *account = site->kind == KIND_MANAGED ? &around->managed
                        : ours                     ? &around->pool_held
                                                   : &around->outside;
    *account = born ? *account + size : sub_saturating(*account, size);
    return true;
}

static bool follow_check(struct engine *engine, const struct event *event)
{
    struct outside_memory *around = &engine->outside_memory;
    uint64_t before = around->outside;
    around->measured = true;
    if (engine->spec->alone && event->size && event->free_bytes <= around->total)
        around->others = sub_saturating(around->total - event->free_bytes, event->size);
    engine->result->others_left_out = MAX(engine->result->others_left_out, around->others);
    measure(engine, event->free_bytes, around->pool_held);
    bool took = event->site->kind >= KIND_CONTEXT && around->outside > before;
    return !took || admit(engine, event, around->outside - before);
}

// On a real GPU, with just the free memory that the replay has: margins can be a few MiB.
static bool try_really(struct engine *engine, const struct site *site, uint64_t size)
{
    struct device *device = &engine->device;
    struct run_result *result = engine->result;
    struct real_creator creator;
    bool passed;
    result->failure.real_call = real_creator_find(site->library, site->entry, &creator);
    if (result->failure.real_call) {
        void *handle;
        device_leave_free(device, device_free_bytes(device) +
                                      sub_saturating(device->outside, engine->outside_memory.before_entry));
        int status = creator.create(&handle);
        passed = status == 0 && creator.destroy(handle) == 0;
        const char *name = library_status_name(library_named(site->library), status);
        result->failure.status = status;
        snprintf(result->failure.status_name, sizeof result->failure.status_name, "%s", name ? name : "");
        result->real_handles += passed;
    } else {
        device_leave_free(device, device_free_bytes(device));
        passed = device_try_outside(device, size);
    }
    if (!passed && device_fits(device, size))
        device_refused(device, size);
    device_set_outside(device, device->outside);
    return passed;
}

static bool follow_starving(struct engine *engine, const struct event *event)
{
    struct event needing = *event;
    needing.size = outside_oom_need(event);
    engine->result->assumed_need = event->size ? engine->result->assumed_need : needing.size;
    apply(engine);
    if (!persist(engine, engine->device.backend->real ? try_really : fits, event->site, needing.size))
        return engine_end(engine, OUTCOME_OOM, &needing);
    engine->result->failures_passed++;
    engine->result->exact = false;
    return true;
}

static bool follow_failure(struct engine *engine, const struct event *event)
{
    struct outside_memory *around = &engine->outside_memory;
    if (event->site->kind == KIND_REQUEST) {
        if (!around->measured)
            measure(engine, event->free_bytes, engine->recorded.reserved);
        // To our pool, another that found the GPU full is a call like any other.
        bool crowded_out = event->site->pool != engine->spec->pool && !event->recovered &&
                           event->free_bytes < driver_footprint(event->size);
        if (crowded_out && around->measured)
            measure(engine, event->free_bytes, around->pool_held);
        return !crowded_out || follow_starving(engine, event);
    }
    // The driver cannot hand out quite all that it calls free.
    if (event_out_of_memory(event) && event->size && event->free_bytes != UNKNOWN_BYTES &&
        kind_fills_pools(event->site->kind))
        measure(engine, MIN(event->free_bytes, driver_footprint(event->size) - 1), around->pool_held);
    // A library's own failure only reports the driver's, where there was one.
    bool reported = event->type == EVENT_LIBRARY_FAILURE && around->starved;
    bool starves = event_is_outside_oom(engine->catalog, event);
    around->starved = starves && event->type == EVENT_FAILURE;
    return !starves || reported || follow_starving(engine, event);
}

// A real call starts afresh, so it gets back what the recorded one had taken before it failed.
static void follow_entry(struct outside_memory *around, const struct event *event)
{
    const struct site *site = event->site;
    bool ended = site->kind == KIND_HANDLE || event->type == EVENT_LIBRARY_FAILURE;
    if (site->entry != around->entry || site->kind == KIND_CONTEXT)
        around->before_entry = around->outside;
    around->entry = ended || site->kind == KIND_CONTEXT ? NULL : site->entry;
}

static void follow_segments(struct engine *engine, const struct event *event)
{
    struct outside_memory *around = &engine->outside_memory;
    // The driver's own pool has no driver allocations to count.
    if (text_equal(engine->catalog->pools[event->site->pool].name, POOL_DRIVER))
        around->pool_held += (uint64_t)event_segment_change(event);
    // What the recorded pool got was not outside it.
    around->outside =
        MIN(around->outside,
            sub_saturating(around->total, sub_saturating(engine->recorded.reserved, around->managed)));
}

bool outside_follow(struct engine *engine, const struct event *event)
{
    if (event->allocation && event->allocation->site->kind == KIND_REQUEST)
        return true;
    bool goes_on = true;
    if (event->type != EVENT_LIBRARY_FAILURE)
        follow_entry(&engine->outside_memory, event);
    if (event->allocation)
        goes_on = follow_allocation(engine, event);
    else if (event->type == EVENT_MEASUREMENT)
        goes_on = follow_check(engine, event);
    else if (event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE)
        goes_on = follow_failure(engine, event);
    else if (event->site->pool == engine->spec->pool && event_segment_change(event))
        follow_segments(engine, event);
    if (event->type == EVENT_LIBRARY_FAILURE)
        follow_entry(&engine->outside_memory, event);
    if (goes_on)
        apply(engine);
    return goes_on;
}

void outside_free(struct outside_memory *around)
{
    for (ptrdiff_t i = 0; i < hmlen(around->handles); i++)
        around->handles[i].creator.destroy(around->handles[i].handle);
    hmfree(around->handles);
}
