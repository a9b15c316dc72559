#include "replay/engine/engine.h"

#include <cuda.h>
#include <stdio.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/engine/state.h"

const char *outcome_name(enum outcome outcome)
{
    static const char *const names[] = {"ok", "oom", "illegal-address", "unsupported"};
    return names[outcome];
}

static void take_status(struct run_result *result, const struct event *event)
{
    result->failure.status = event->status;
    snprintf(result->failure.status_name, sizeof result->failure.status_name, "%s",
             event->status && event->text ? event->text : "");
}

bool engine_end(struct engine *engine, enum outcome outcome, const struct event *event)
{
    struct run_result *result = engine->result;
    result->outcome = outcome;
    result->failure.site = (row_id)(event->site - engine->catalog->sites);
    result->failure.event = event->number;
    result->failure.size = event->size;
    result->failure.recorded = event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE;
    if (!result->failure.real_call)
        take_status(result, event);
    result->failure.outside = engine->device.outside;
    result->failure.largest_free_block = allocator_largest_free_block(&engine->allocator);
    return false;
}

// The default stream has two names, and one name stands for a stream in each thread.
static uint64_t stream_at(const struct engine *engine, const struct site *site)
{
    if (engine->spec->one_stream || site->stream == (uintptr_t)CU_STREAM_LEGACY)
        return 0;
    return site->stream == (uintptr_t)CU_STREAM_PER_THREAD ? (uint64_t)site->thread << 32 | site->stream
                                                           : site->stream;
}

struct gpumem_request request_at(const struct engine *engine, const struct site *site, uint64_t size)
{
    uint64_t stream = stream_at(engine, site);
    return (struct gpumem_request){MAX(size, 1), stream, site->private_pool, stream, engine->now_us};
}

void engine_hold(struct engine *engine, const struct allocation *allocation, struct gpumem_grant grant)
{
    while (arrlenu(engine->served) <= allocation->slot)
        arrput(engine->served, (struct served){0});
    engine->served[allocation->slot] =
        (struct served){.grant = grant,
                        .request = request_at(engine, allocation->site, allocation->size),
                        .birth = allocation->event,
                        .held = true,
                        .pending_at = -1};
    engine->live += engine->served[allocation->slot].request.size;
    engine->result->peak.requested = MAX(engine->result->peak.requested, engine->live);
}

static struct served *held_by(struct engine *engine, const struct event *event)
{
    size_t slot = event->allocation->slot;
    return slot < arrlenu(engine->served) && engine->served[slot].held ? &engine->served[slot] : NULL;
}

static void let_go(struct engine *engine, struct served *served)
{
    if (served->pending_at >= 0) {
        engine->served[arrlast(engine->pending)].pending_at = served->pending_at;
        arrdelswap(engine->pending, served->pending_at);
    }
    served->held = false;
    engine->live -= served->request.size;
    arrput(engine->due, *served);
}

// A strategy may wait for frees while it is given one. Those then join this loop.
static void return_due(struct engine *engine)
{
    if (engine->returning || !arrlen(engine->due))
        return;
    engine->returning = true;
    for (size_t i = 0; i < arrlenu(engine->due); i++) {
        struct served served = engine->due[i];
        allocator_free(&engine->allocator, &served.request, served.grant);
    }
    ARRAY_CLEAR(engine->due);
    engine->returning = false;
}

// The strategy waits for the GPU, so frees complete sooner than they did in the recording.
static void complete_frees(void *context)
{
    struct engine *engine = context;
    while (arrlen(engine->pending))
        let_go(engine, &engine->served[arrlast(engine->pending)]);
    return_due(engine);
}

static void on_free(struct engine *engine, const struct event *event)
{
    struct served *served = held_by(engine, event);
    if (served) {
        served->freed_event = event->number;
        served->request.free_stream = stream_at(engine, event->site);
        served->request.time_us = engine->now_us;
        served->pending_at = arrlen(engine->pending);
        arrput(engine->pending, event->allocation->slot);
    }
}

static void on_complete(struct engine *engine, const struct event *event)
{
    struct served *served = held_by(engine, event);
    if (!served)
        return;
    let_go(engine, served);
    // One that waited on other streams may be part of a retry: see ask().
    if (event->number - served->freed_event <= 1)
        return_due(engine);
}

static bool ask(struct engine *engine, const struct event *event, struct gpumem_grant *grant)
{
    const struct site *site = event->site;
    // Frees that the recorded pool completed in its retry came after its search, so they must not help ours.
    if (!engine->released || !engine->result->exact)
        return_due(engine);
    if (site->kind != KIND_REQUEST && site->kind != KIND_ASYNC) {
        engine->device.recorded.address = event->address;
        engine->device.recorded.size = event->size;
    }
    struct gpumem_request request = request_at(engine, site, event->size);
    uint64_t waits = engine->device.waits;
    engine->device.last_refused = 0;
    bool granted = allocator_allocate(&engine->allocator, &request, grant);
    engine->result->retries += engine->device.waits != waits;
    return_due(engine);
    engine->released = false;
    return granted;
}

static bool refuse(struct engine *engine, const struct event *event)
{
    const struct device *device = &engine->device;
    engine->result->failure.at_own_maximum =
        !device->last_refused && device->limit == SIZE_UNLIMITED && !device->external &&
        engine->allocator.strategy != &async_strategy &&
        engine->live + event->size <= device->reserved + device_free_bytes(device);
    return engine_end(engine, OUTCOME_OOM, event);
}

static void compare_with_recording(struct engine *engine, const struct event *event,
                                   const struct gpumem_grant *grant)
{
    // Only whole segments are placed at their recorded addresses.
    bool placed = grant && engine->device.placement == PLACE_RECORDED && grant->address >= RECORDED_BASE;
    engine->result->exact &= engine->device.reserved == engine->recorded.reserved &&
                             (!placed || grant->address - RECORDED_BASE == event->address % RECORDED_BASE);
}

static bool on_request(struct engine *engine, const struct event *event)
{
    struct gpumem_grant grant = {0};
    if (!ask(engine, event, &grant))
        return refuse(engine, event);
    engine->result->requests++;
    engine_hold(engine, event->allocation, grant);
    probes_note_grant(engine, grant);
    compare_with_recording(engine, event, &grant);
    return true;
}

static bool on_failed_request(struct engine *engine, const struct event *event)
{
    struct run_result *result = engine->result;
    struct gpumem_grant grant = {0};
    if (!ask(engine, event, &grant)) {
        compare_with_recording(engine, event, NULL);
        return event->recovered || refuse(engine, event);
    }
    // The program never had this memory, so the trace has no free for it.
    struct gpumem_request request = request_at(engine, event->site, event->size);
    allocator_free(&engine->allocator, &request, grant);
    result->exact = false;
    result->requests++;
    result->failures_passed += !event->recovered;
    result->peak.requested = MAX(result->peak.requested, engine->live + event->size);
    return true;
}

void engine_release_idle(struct engine *engine, uint64_t private_pool)
{
    complete_frees(engine);
    allocator_release_idle(&engine->allocator, private_pool);
    engine->released = false;
}

bool engine_redo_statement(struct engine *engine, row_id line)
{
    struct served **dropped = NULL;
    complete_frees(engine);
    FOR_EACH (served, engine->served) {
        if (line && line == engine->statement_line && served->held &&
            served->birth >= engine->statement_start) {
            allocator_free(&engine->allocator, &served->request, served->grant);
            arrput(dropped, served);
        }
    }
    engine_release_idle(engine, 0);
    bool redone = dropped;
    FOR_EACH (served, dropped) {
        (*served)->held = allocator_allocate(&engine->allocator, &(*served)->request, &(*served)->grant);
        redone &= (*served)->held;
    }
    arrfree(dropped);
    return redone;
}

// An import can show a retry and not the limit that forced it. Only the recorded run had that limit.
static bool repeats_retries(const struct engine *engine)
{
    const struct replay_spec *spec = engine->spec;
    const struct device *device = &engine->device;
    return spec->recorded_settings && !spec->config && !spec->capacity && !spec->pool_limit &&
           device->limit == SIZE_UNLIMITED;
}

static bool on_pool_event(struct engine *engine, const struct event *event)
{
    const struct site *site = event_allocation_site(event);
    bool request = site_requests(engine->catalog, site);
    switch (event->type) {
    case EVENT_ALLOCATE:
        return !request || (recorded_start(engine, event) && on_request(engine, event));
    case EVENT_FAILURE:
        return !request || !event_out_of_memory(event) ||
               (recorded_start(engine, event) && on_failed_request(engine, event));
    case EVENT_SEGMENT_ALLOCATE:
    case EVENT_SEGMENT_MAP:
        return recorded_growth(engine, event);
    case EVENT_SETTINGS:
        return recorded_settings(engine, event);
    case EVENT_QUERY:
        return !text_equal(event->text, QUERY_LARGEST_BLOCK) || engine->spec->strategy->largest_free_block ||
               engine->spec->until || engine_end(engine, OUTCOME_UNSUPPORTED, event);
    case EVENT_FREE:
        on_free(engine, event);
        break;
    case EVENT_COMPLETE:
        on_complete(engine, event);
        break;
    case EVENT_SEGMENT_FREE:
    case EVENT_SEGMENT_UNMAP:
        return recorded_release(engine, event);
    case EVENT_EMPTY_CACHE:
    case EVENT_RETRY:
        if (event->type == EVENT_EMPTY_CACHE || repeats_retries(engine))
            engine_release_idle(engine, site->private_pool);
        break;
    case EVENT_LIMIT:
        if (!engine->device.limit_fixed)
            engine->device.limit = event->size ? event->size : SIZE_UNLIMITED;
        break;
    default:
        break;
    }
    return true;
}

// In thin history, a count stands in the place of the last request that it counts.
static void follow_statement(struct engine *engine, const struct event *event)
{
    const struct site *site = event->site;
    if ((event->type == EVENT_ALLOCATE || event->type == EVENT_DROPPED) &&
        site->line != engine->statement_line && site_requests(engine->catalog, site)) {
        engine->statement_line = site->line;
        engine->statement_start = event->number;
    }
}

static bool on_event(void *context, const struct event *event)
{
    struct engine *engine = context;
    const struct site *site = event_allocation_site(event);
    // PyTorch with a pluggable allocator has no pool of its own, so its queries go to the one that serves it.
    bool ours = site->pool == engine->spec->pool ||
                (event->type == EVENT_QUERY && !catalog_pool_counts(engine->catalog, site->pool));
    if ((engine->spec->until && event->number > engine->spec->until) ||
        (engine->spec->first_requests && engine->result->requests >= engine->spec->first_requests))
        return false;
    engine->now_us = (uint64_t)event->time_us;
    if (ours) {
        level_apply(&engine->recorded, engine->catalog, event);
        follow_statement(engine, event);
    }
    if (trimmed_passes_over(engine, event))
        return true;
    bool restored = event_restores(event);
    return (restored || engine->thin.passing || checkpoint_restore(engine)) && probes_follow(engine, event) &&
           outside_follow(engine, event) &&
           (!ours || (restored && checkpoint_gather(engine, event)) || on_pool_event(engine, event)) &&
           !engine->device.broken && (engine->result->exact || !engine->until_inexact);
}

// What the program saw of a driver failure was the status of the library above it.
static bool find_reported_status(void *context, const struct event *event)
{
    struct run_result *result = context;
    bool found = event->type == EVENT_LIBRARY_FAILURE && event->number >= result->failure.event;
    if (found)
        take_status(result, event);
    return !found;
}

static void take_figures(struct engine *engine)
{
    const struct device *device = &engine->device;
    struct run_result *result = engine->result;
    result->peak.reserved = device->peak_reserved;
    result->last = (struct level){engine->live, device->reserved};
    result->takes = device->takes;
    result->returns = device->returns;
    result->driver_calls = device->driver_calls;
    result->capacity = device->capacity;
    result->capacity_missed = device->capacity_missed;
    result->blurred = device->blurred;
    result->limit = device->limit;
}

static bool explain_break(const struct engine *engine)
{
    *engine->error = engine->device.error;
    if (engine->error->fault == FAULT_INPUT)
        error_prefix(engine->error, "the strategy '%s' went wrong (requests served: %s)",
                     engine->spec->strategy->name, count_text(engine->result->requests).text);
    return false;
}

bool engine_run(struct trace *trace, const struct replay_spec *spec, struct backend *backend,
                enum placement placement, bool until_inexact, struct run_result *result, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    row_id gpu = catalog->pools[spec->pool].gpu;
    uint64_t total = catalog->gpus[gpu].total_bytes;
    *result = (struct run_result){.exact = true};
    struct engine engine = {.catalog = catalog,
                            .spec = spec,
                            .result = result,
                            .error = error,
                            .until_inexact = until_inexact,
                            .outside_memory.total = total};
    struct device *device = &engine.device;
    device_init(device, backend, placement,
                MIN(spec->capacity ? spec->capacity
                    : total        ? total
                                   : UINT64_MAX,
                    CAPACITY_UNLIMITED));
    device->complete_frees = complete_frees;
    device->context = &engine;
    device->headroom = spec->headroom;
    device->limit_fixed = spec->pool_limit;
    device->limit = spec->pool_limit ? spec->pool_limit : SIZE_UNLIMITED;
    engine.tracker = spec->probes ? access_tracker_create() : NULL;
    if (spec->probes && backend->real)
        device_touch(device, 0, 0);
    engine.allocator = (struct allocator){spec->strategy, device, spec->watch};
    if (spec->watch)
        spec->watch->requests = 0;

    trimmed_start(&engine);
    bool ok = recorded_renew(&engine, spec->strategy) &&
              (device->broken || trace_scan(trace, gpu, on_event, &engine, error)) && !engine.failed;
    trimmed_passes_over(&engine, NULL);
    if (ok && result->outcome == OUTCOME_OK && checkpoint_restore(&engine))
        return_due(&engine);
    if (ok && result->failure.recorded && !result->failure.real_call &&
        catalog->sites[result->failure.site].entry)
        ok = trace_scan_events(trace, gpu, find_reported_status, result, error);
    take_figures(&engine);
    allocator_destroy(&engine.allocator);
    ok = ok && (!device->broken || explain_break(&engine));

    device_destroy(device);
    outside_free(&engine.outside_memory);
    checkpoint_free(&engine.checkpoint);
    if (engine.tracker)
        access_tracker_free(engine.tracker);
    arrfree(engine.placed);
    arrfree(engine.served);
    arrfree(engine.pending);
    arrfree(engine.due);
    return ok;
}
