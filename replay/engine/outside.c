#include "replay/engine/outside.h"

#include <stdio.h>

#include "lib/containers.h"
#include "trace/model/failures.h"
#include "trace/model/rescue_text.h"

// A library's first call in this process may load more code than it did in the recorded one.
#define ROOM_FOR_CODE (256 * MIB)
#define MOST_UNUSABLE (8 * MIB)

static void apply(struct outside_memory *outside)
{
    struct replayed_pool *replayed = outside->replayed;
    // Managed memory gives way to anything else, so it never fills a GPU.
    replayed->device.spillable = outside->managed;
    if (outside->bytes != replayed->device.outside)
        device_set_outside(&replayed->device, outside->bytes);
}

static void measure(struct outside_memory *outside, uint64_t free_bytes, uint64_t pool_held)
{
    if (outside->total && free_bytes <= outside->total)
        outside->bytes =
            sub_saturating(outside->total - free_bytes, pool_held + outside->others + outside->reserve);
}

typedef bool attempt(struct outside_memory *outside, const struct site *site, uint64_t size);

static bool fits(struct outside_memory *outside, const struct site *site, uint64_t size)
{
    return device_fits(&outside->replayed->device, size);
}

// The line's own temporaries can pin the very segment that is idle, so the second retry starts the line
// again.
static bool persist(struct outside_memory *outside, attempt *succeeds, const struct site *site, uint64_t size)
{
    struct replayed_pool *replayed = outside->replayed;
    if (succeeds(outside, site, size))
        return true;
    if (!replayed->spec->retry_outside)
        return false;
    replayed->result->outside_retries++;
    replayed->result->exact = false;
    replayed_release_idle(replayed, 0);
    if (succeeds(outside, site, size))
        return true;
    replayed->result->redid_line = replayed_redo_statement(replayed, site->line);
    return replayed->result->redid_line && succeeds(outside, site, size);
}

// A call that took memory outside the pool in the recording may find none in the replay.
static bool admit(struct outside_memory *outside, const struct event *event, uint64_t size)
{
    struct replayed_pool *replayed = outside->replayed;
    // A replay that has kept to the recording has the same room, whatever our rounding says.
    bool as_recorded = replayed->result->exact && !replayed->spec->capacity;
    if (as_recorded || persist(outside, fits, event->site, size))
        return true;
    struct event refused = *event;
    refused.size = size;
    return replayed_end(replayed, OUTCOME_OOM, &refused);
}

static void make_handle(struct outside_memory *outside, const struct event *event)
{
    struct replayed_pool *replayed = outside->replayed;
    struct device *device = &replayed->device;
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
        hmputs(outside->handles, handle);
    *(handle.handle ? &replayed->result->real_handles : &replayed->result->held_handles) += 1;
}

static void drop_handle(struct outside_memory *outside, int64_t birth)
{
    struct real_handle handle = hmgets(outside->handles, birth);
    if (handle.handle) {
        handle.creator.destroy(handle.handle);
        (void)hmdel(outside->handles, birth);
        device_set_outside(&outside->replayed->device, outside->replayed->device.outside);
    }
}

static bool follow_allocation(struct outside_memory *outside, const struct event *event)
{
    const struct site *site = event->allocation->site;
    bool ours = site->pool == outside->replayed->spec->pool, born = event->type == EVENT_ALLOCATE;
    if (site->kind == KIND_HANDLE && born)
        make_handle(outside, event);
    else if (site->kind == KIND_HANDLE)
        drop_handle(outside, event->allocation->event);
    if (event->type == EVENT_FREE || !kind_fills_pools(site->kind) || site->kind == KIND_ASYNC)
        return true;
    if (!ours && (site->kind == KIND_MANAGED || site->kind == KIND_GRAPH_NODE))
        return true;
    uint64_t size = driver_footprint(event->size);
    if (born && !ours && !admit(outside, event, size))
        return false;
    uint64_t *account = site->kind == KIND_MANAGED ? &outside->managed
                        : ours                     ? &outside->pool_held
                                                   : &outside->bytes;
    *account = born ? *account + size : sub_saturating(*account, size);
    return true;
}

static bool follow_measurement(struct outside_memory *outside, const struct event *event)
{
    struct replayed_pool *replayed = outside->replayed;
    uint64_t before = outside->bytes;
    outside->measured = true;
    if (replayed->spec->alone && event->size && event->free_bytes <= outside->total)
        outside->others = sub_saturating(outside->total - event->free_bytes, event->size);
    replayed->result->others_left_out = MAX(replayed->result->others_left_out, outside->others);
    measure(outside, sub_saturating(event->free_bytes, outside->unusable), outside->pool_held);
    bool took = event->site->kind >= KIND_CONTEXT && outside->bytes > before;
    return !took || admit(outside, event, outside->bytes - before);
}

// On a real GPU, with just the free memory that the replay has: margins can be a few MiB.
static bool try_really(struct outside_memory *outside, const struct site *site, uint64_t size)
{
    struct device *device = &outside->replayed->device;
    struct run_result *result = outside->replayed->result;
    struct real_creator creator;
    bool passed;
    result->failure.real_call = real_creator_find(site->library, site->entry, &creator);
    if (result->failure.real_call) {
        void *handle;
        device_leave_free(device,
                          device_free_bytes(device) + sub_saturating(device->outside, outside->before_entry));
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

static bool follow_starving(struct outside_memory *outside, const struct event *event)
{
    struct replayed_pool *replayed = outside->replayed;
    struct event needing = *event;
    needing.size = outside_oom_need(event);
    replayed->result->assumed_need = event->size ? replayed->result->assumed_need : needing.size;
    apply(outside);
    if (!persist(outside, replayed->device.backend->real ? try_really : fits, event->site, needing.size))
        return replayed_end(replayed, OUTCOME_OOM, &needing);
    replayed->result->failures_passed++;
    replayed->result->exact = false;
    return true;
}

static bool follow_failure(struct outside_memory *outside, const struct event *event, uint64_t recorded)
{
    if (event->site->kind == KIND_REQUEST) {
        if (!outside->measured)
            measure(outside, event->free_bytes, recorded);
        // To our pool, another that found the GPU full is a call like any other.
        bool crowded_out = event->site->pool != outside->replayed->spec->pool && !event->recovered &&
                           event->free_bytes < driver_footprint(event->size);
        if (crowded_out && outside->measured)
            measure(outside, event->free_bytes, outside->pool_held);
        return !crowded_out || follow_starving(outside, event);
    }
    // The driver cannot hand out quite all that it calls free. Its pool's limit is another matter.
    uint64_t limit =
        event->site->kind == KIND_ASYNC ? outside->replayed->catalog->pools[event->site->pool].limit : 0;
    bool capped = limit && recorded + event->size > limit;
    if (event_out_of_memory(event) && !capped && event->size && event->free_bytes != UNKNOWN_BYTES &&
        kind_fills_pools(event->site->kind)) {
        uint64_t usable = MIN(event->free_bytes, driver_footprint(event->size) - 1);
        measure(outside, usable, outside->pool_held);
        // The pool's retry is measured before its request is replayed.
        if (event->site->pool == outside->replayed->spec->pool && event->site->kind == KIND_PLAIN)
            outside->unusable = MIN(event->free_bytes - usable, MOST_UNUSABLE);
    }
    // A library's own failure only reports the driver's, where there was one.
    bool reported = event->type == EVENT_LIBRARY_FAILURE && outside->starved;
    bool starves = event_is_outside_oom(outside->replayed->catalog, event);
    outside->starved = starves && event->type == EVENT_FAILURE;
    return !starves || reported || follow_starving(outside, event);
}

// Any call can have the reserve, so it is in the way only where the recording is to be repeated.
static void follow_reserve(struct outside_memory *outside, const struct event *event)
{
    const struct replay_spec *spec = outside->replayed->spec;
    bool repeats = spec->recorded_settings && !spec->config && !spec->capacity && !spec->pool_limit &&
                   !spec->headroom && !spec->one_stream;
    if (!repeats && !spec->until)
        outside->reserve = event->size;
    else
        outside->bytes = sub_saturating(outside->bytes + event->size, outside->held_reserve);
    outside->held_reserve = event->size;
}

// Only a replay that is to end at a rescued call tries that call without its rescue.
static bool follow_rescued(struct outside_memory *outside, const struct event *event)
{
    struct replayed_pool *replayed = outside->replayed;
    if (event->number == replayed->spec->until) {
        if (event->size && event->free_bytes != UNKNOWN_BYTES)
            measure(outside, MIN(event->free_bytes, driver_footprint(event->size) - 1), outside->pool_held);
        return follow_starving(outside, event);
    }
    // The pool has just released its own idle memory, which it will have no cause to once there is room.
    if (event->site->pool == replayed->spec->pool && replayed->released && replayed->result->exact &&
        !outside->reserve)
        replayed_release_idle(replayed, 0);
    return true;
}

// A real call starts afresh, so it gets back what the recorded one had taken before it failed.
static void follow_entry(struct outside_memory *outside, const struct event *event)
{
    const struct site *site = event->site;
    bool ended = site->kind == KIND_HANDLE || event->type == EVENT_LIBRARY_FAILURE;
    if (site->entry != outside->entry || site->kind == KIND_CONTEXT)
        outside->before_entry = outside->bytes;
    outside->entry = ended || site->kind == KIND_CONTEXT ? NULL : site->entry;
}

static void follow_segments(struct outside_memory *outside, const struct event *event, uint64_t recorded)
{
    // The driver's own pool has no driver allocations to count.
    if (site_framework(outside->replayed->catalog, event->site)->is_driver)
        outside->pool_held += (uint64_t)event_segment_change(event);
    // What the recorded pool got was not outside it.
    outside->bytes =
        MIN(outside->bytes, sub_saturating(outside->total, sub_saturating(recorded, outside->managed)));
}

bool outside_follow(struct outside_memory *outside, const struct event *event, uint64_t recorded)
{
    if (event->allocation && event->allocation->site->kind == KIND_REQUEST) {
        outside->unusable = 0;
        return true;
    }
    bool goes_on = true;
    if (event->type != EVENT_LIBRARY_FAILURE)
        follow_entry(outside, event);
    if (event->allocation)
        goes_on = follow_allocation(outside, event);
    else if (event->type == EVENT_MEASUREMENT)
        goes_on = follow_measurement(outside, event);
    else if (event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE)
        goes_on = follow_failure(outside, event, recorded);
    else if (event->type == EVENT_RESERVE)
        follow_reserve(outside, event);
    else if (event->type == EVENT_STARVED)
        goes_on = follow_rescued(outside, event);
    else if (event_is_rescue(event))
        outside->replayed->result->rescues++;
    else if (event->site->pool == outside->replayed->spec->pool && event_segment_change(event))
        follow_segments(outside, event, recorded);
    if (event->type == EVENT_LIBRARY_FAILURE)
        follow_entry(outside, event);
    if (goes_on)
        apply(outside);
    return goes_on;
}

void outside_free(struct outside_memory *outside)
{
    for (ptrdiff_t i = 0; i < hmlen(outside->handles); i++)
        outside->handles[i].creator.destroy(outside->handles[i].handle);
    hmfree(outside->handles);
}
