#include "replay/engine/replayed.h"

#include <cuda.h>
#include <stdio.h>

#include "lib/containers.h"

// A request that the strategy has served.
struct served {
    struct gpumem_grant grant;
    struct gpumem_request request;
    int64_t birth;
    bool held;
    ptrdiff_t pending_at; // in `pending`, or -1
    int64_t freed_event;
};

void replayed_take_status(struct replayed_pool *replayed, const struct event *event)
{
    struct run_result *result = replayed->result;
    result->failure.status = event->status;
    snprintf(result->failure.status_name, sizeof result->failure.status_name, "%s",
             event->status && event->text ? event->text : "");
}

bool replayed_end(struct replayed_pool *replayed, enum outcome outcome, const struct event *event)
{
    struct run_result *result = replayed->result;
    result->outcome = outcome;
    result->failure.site = (row_id)(event->site - replayed->catalog->sites);
    result->failure.event = event->number;
    result->failure.size = event->size;
    result->failure.recorded = event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE;
    if (!result->failure.real_call)
        replayed_take_status(replayed, event);
    result->failure.outside = replayed->device.outside;
    result->failure.largest_free_block = allocator_largest_free_block(&replayed->allocator);
    return false;
}

// The default stream has two names, and one name stands for a stream in each thread.
static uint64_t stream_at(const struct replayed_pool *replayed, const struct site *site)
{
    if (replayed->spec->one_stream || site->stream == (uintptr_t)CU_STREAM_LEGACY)
        return 0;
    return site->stream == (uintptr_t)CU_STREAM_PER_THREAD ? (uint64_t)site->thread << 32 | site->stream
                                                           : site->stream;
}

struct gpumem_request replayed_request_at(const struct replayed_pool *replayed, const struct site *site,
                                          uint64_t size)
{
    uint64_t stream = stream_at(replayed, site);
    return (struct gpumem_request){MAX(size, 1), stream, site->private_pool, stream, replayed->now_us};
}

void replayed_hold(struct replayed_pool *replayed, const struct allocation *allocation,
                   struct gpumem_grant grant)
{
    while (arrlenu(replayed->served) <= allocation->slot)
        arrput(replayed->served, (struct served){0});
    replayed->served[allocation->slot] =
        (struct served){.grant = grant,
                        .request = replayed_request_at(replayed, allocation->site, allocation->size),
                        .birth = allocation->event,
                        .held = true,
                        .pending_at = -1};
    replayed->live += replayed->served[allocation->slot].request.size;
    replayed->result->peak.requested = MAX(replayed->result->peak.requested, replayed->live);
}

static struct served *held_by(struct replayed_pool *replayed, const struct event *event)
{
    size_t slot = event->allocation->slot;
    return slot < arrlenu(replayed->served) && replayed->served[slot].held ? &replayed->served[slot] : NULL;
}

static void let_go(struct replayed_pool *replayed, struct served *served)
{
    if (served->pending_at >= 0) {
        replayed->served[arrlast(replayed->pending)].pending_at = served->pending_at;
        arrdelswap(replayed->pending, served->pending_at);
    }
    served->held = false;
    replayed->live -= served->request.size;
}

// A strategy may wait for frees while it is given one. Those then join this loop.
static void give_back(struct replayed_pool *replayed, const struct served *first)
{
    replayed->returning = true;
    if (first)
        allocator_free(&replayed->allocator, &first->request, first->grant);
    for (size_t i = 0; i < arrlenu(replayed->due); i++) {
        struct served served = replayed->due[i];
        allocator_free(&replayed->allocator, &served.request, served.grant);
    }
    if (replayed->due)
        ARRAY_CLEAR(replayed->due);
    replayed->returning = false;
}

void replayed_return_due(struct replayed_pool *replayed)
{
    if (arrlen(replayed->due) && !replayed->returning)
        give_back(replayed, NULL);
}

// The strategy waits for the GPU, so frees complete sooner than they did in the recording.
static void complete_frees(void *context)
{
    struct replayed_pool *replayed = context;
    while (arrlen(replayed->pending)) {
        struct served *served = &replayed->served[arrlast(replayed->pending)];
        let_go(replayed, served);
        arrput(replayed->due, *served);
    }
    replayed_return_due(replayed);
}

void replayed_free(struct replayed_pool *replayed, const struct event *event)
{
    struct served *served = held_by(replayed, event);
    if (served) {
        served->freed_event = event->number;
        served->request.free_stream = stream_at(replayed, event->site);
        served->request.time_us = replayed->now_us;
        served->pending_at = arrlen(replayed->pending);
        arrput(replayed->pending, event->allocation->slot);
    }
}

void replayed_complete(struct replayed_pool *replayed, const struct event *event)
{
    struct served *served = held_by(replayed, event);
    if (!served)
        return;
    let_go(replayed, served);
    // One that waited on other streams may be part of a retry: see ask().
    bool prompt = event->number - served->freed_event <= 1, waits = !prompt || arrlen(replayed->due);
    if (waits)
        arrput(replayed->due, *served);
    if (prompt)
        give_back(replayed, waits ? NULL : served);
}

static bool ask(struct replayed_pool *replayed, const struct event *event, struct gpumem_grant *grant)
{
    const struct site *site = event->site;
    // Frees that the recorded pool completed in its retry came after its search, so they must not help ours.
    if (!replayed->released || !replayed->result->exact)
        replayed_return_due(replayed);
    if (site->kind != KIND_REQUEST && site->kind != KIND_ASYNC) {
        replayed->device.recorded.address = event->address;
        replayed->device.recorded.size = event->size;
    }
    struct gpumem_request request = replayed_request_at(replayed, site, event->size);
    uint64_t waits = replayed->device.waits;
    replayed->device.last_refused = 0;
    bool granted = allocator_allocate(&replayed->allocator, &request, grant);
    replayed->result->retries += replayed->device.waits != waits;
    replayed_return_due(replayed);
    replayed->released = false;
    return granted;
}

static bool refuse(struct replayed_pool *replayed, const struct event *event)
{
    const struct device *device = &replayed->device;
    replayed->result->failure.at_own_maximum =
        !device->last_refused && device->limit == SIZE_UNLIMITED && !device->external &&
        replayed->allocator.strategy != &async_strategy &&
        replayed->live + event->size <= device->reserved + device_free_bytes(device);
    return replayed_end(replayed, OUTCOME_OOM, event);
}

static void compare_with_recording(struct replayed_pool *replayed, const struct event *event,
                                   uint64_t recorded, const struct gpumem_grant *grant)
{
    // Only whole segments are placed at their recorded addresses.
    bool placed = grant && replayed->device.placement == PLACE_RECORDED && grant->address >= RECORDED_BASE;
    replayed->result->exact &= replayed->device.reserved == recorded &&
                               (!placed || grant->address - RECORDED_BASE == event->address % RECORDED_BASE);
}

bool replayed_request(struct replayed_pool *replayed, const struct event *event, uint64_t recorded,
                      struct gpumem_grant *grant)
{
    if (!ask(replayed, event, grant))
        return refuse(replayed, event);
    replayed->result->requests++;
    replayed_hold(replayed, event->allocation, *grant);
    compare_with_recording(replayed, event, recorded, grant);
    return true;
}

bool replayed_failed_request(struct replayed_pool *replayed, const struct event *event, uint64_t recorded)
{
    struct run_result *result = replayed->result;
    struct gpumem_grant grant = {0};
    if (!ask(replayed, event, &grant)) {
        compare_with_recording(replayed, event, recorded, NULL);
        return event->recovered || refuse(replayed, event);
    }
    // The program never had this memory, so the trace has no free for it.
    struct gpumem_request request = replayed_request_at(replayed, event->site, event->size);
    allocator_free(&replayed->allocator, &request, grant);
    result->exact = false;
    result->requests++;
    result->failures_passed += !event->recovered;
    result->peak.requested = MAX(result->peak.requested, replayed->live + event->size);
    return true;
}

void replayed_release_idle(struct replayed_pool *replayed, uint64_t private_pool)
{
    complete_frees(replayed);
    allocator_release_idle(&replayed->allocator, private_pool);
    replayed->released = false;
}

bool replayed_redo_statement(struct replayed_pool *replayed, row_id line)
{
    struct served **dropped = NULL;
    complete_frees(replayed);
    FOR_EACH (served, replayed->served) {
        if (line && line == replayed->statement_line && served->held &&
            served->birth >= replayed->statement_start) {
            allocator_free(&replayed->allocator, &served->request, served->grant);
            arrput(dropped, served);
        }
    }
    replayed_release_idle(replayed, 0);
    bool redone = dropped;
    FOR_EACH (served, dropped) {
        (*served)->held = allocator_allocate(&replayed->allocator, &(*served)->request, &(*served)->grant);
        redone &= (*served)->held;
    }
    arrfree(dropped);
    return redone;
}

// In trimmed history, a count stands in the place of the last request that it counts.
void replayed_follow_statement(struct replayed_pool *replayed, const struct event *event)
{
    const struct site *site = event->site;
    if ((event->type == EVENT_ALLOCATE || event->type == EVENT_DROPPED) &&
        site->line != replayed->statement_line && site_requests(replayed->catalog, site)) {
        replayed->statement_line = site->line;
        replayed->statement_start = event->number;
    }
}

void replayed_init(struct replayed_pool *replayed, const struct catalog *catalog,
                   const struct replay_spec *spec, struct backend *backend, enum placement placement,
                   struct run_result *result)
{
    struct device *device = &replayed->device;
    uint64_t capacity =
        spec->capacity ? spec->capacity : catalog->gpus[catalog->pools[spec->pool].gpu].total_bytes;
    *result = (struct run_result){.exact = true};
    *replayed =
        (struct replayed_pool){catalog, spec, result, .allocator = {spec->strategy, device, spec->watch}};
    device_init(device, backend, placement,
                capacity ? MIN(capacity, CAPACITY_UNLIMITED) : CAPACITY_UNLIMITED);
    device->complete_frees = complete_frees;
    device->context = replayed;
    device->headroom = spec->headroom;
    device->limit_fixed = spec->pool_limit;
    device->limit = spec->pool_limit ? spec->pool_limit : SIZE_UNLIMITED;
    if (spec->watch)
        spec->watch->requests = 0;
}

void replayed_finish(struct replayed_pool *replayed)
{
    struct device *device = &replayed->device;
    struct run_result *result = replayed->result;
    result->peak.reserved = device->peak_reserved;
    result->last = (struct level){replayed->live, device->reserved};
    result->takes = device->takes;
    result->returns = device->returns;
    result->driver_calls = device->driver_calls;
    result->capacity = device->capacity;
    result->capacity_missed = device->capacity_missed;
    result->blurred = device->blurred;
    result->limit = device->limit;
    allocator_destroy(&replayed->allocator);
    device_destroy(device);
    arrfree(replayed->served);
    arrfree(replayed->pending);
    arrfree(replayed->due);
}
