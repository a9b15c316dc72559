#include "replay/engine/engine.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/engine/outside.h"
#include "replay/engine/probes.h"
#include "replay/engine/trimmed.h"

struct engine {
    const struct catalog *catalog;
    struct replay_spec spec;
    struct run_result result;
    enum {
        STAGE_REPLAYING,
        STAGE_AWAITING_STATUS, // what the program saw of a driver failure was the status of the library above
                               // it
        STAGE_ENDED,
    } stage;
    size_t unused_slot;
    bool faulted;
    bool cruising; // a request or its free concerns nothing but the two pools
    struct replayed_pool replayed;
    struct recorded_pool recorded;
    struct checkpoint checkpoint;
    struct trimmed_history trimmed;
    struct outside_memory outside;
    struct probes probes;
};

static row_id gpu_of(const struct engine *engine)
{
    return engine->catalog->pools[engine->spec.pool].gpu;
}

struct engine *engine_create(const struct catalog *catalog, const struct replay_spec *spec,
                             struct backend *backend, enum placement placement)
{
    struct engine *engine = HEAP_NEW(struct engine);
    struct replayed_pool *replayed = &engine->replayed;
    engine->catalog = catalog;
    engine->spec = *spec;
    replayed_init(replayed, catalog, &engine->spec, backend, placement, &engine->result);
    engine->recorded.replayed = replayed;
    engine->outside = (struct outside_memory){replayed, catalog->gpus[gpu_of(engine)].total_bytes};
    probes_init(&engine->probes, replayed);
    trimmed_init(&engine->trimmed, &engine->recorded, &engine->checkpoint);
    if (!recorded_renew(&engine->recorded, spec->strategy) || replayed->device.broken)
        engine->stage = STAGE_ENDED;
    return engine;
}

// An import can show a retry and not the limit that forced it. Only the recorded run had that limit.
static bool repeats_retries(const struct engine *engine)
{
    const struct replay_spec *spec = &engine->spec;
    return spec->recorded_settings && !spec->config && !spec->capacity && !spec->pool_limit &&
           engine->replayed.device.limit == SIZE_UNLIMITED;
}

static bool on_request(struct engine *engine, const struct event *event)
{
    struct gpumem_grant grant;
    if (!replayed_request(&engine->replayed, event, engine->recorded.level.reserved, &grant))
        return false;
    if (engine->probes.tracker)
        probes_note_grant(&engine->probes, grant);
    engine->result.stopped = engine->spec.ceiling && engine->result.requests >= SHORT_REPLAY_REQUESTS / 2 &&
                             engine->replayed.device.peak_reserved > engine->spec.ceiling;
    return !engine->result.stopped;
}

static bool on_pool_event(struct engine *engine, const struct event *event)
{
    struct replayed_pool *replayed = &engine->replayed;
    struct recorded_pool *recorded = &engine->recorded;
    const struct site *site = event_allocation_site(event);
    bool request = site_requests(engine->catalog, site);
    switch (event->type) {
    case EVENT_ALLOCATE:
        return !request || (recorded_start(recorded, event) && on_request(engine, event));
    case EVENT_FAILURE:
        return !request || !event_out_of_memory(event) || !event->size ||
               (recorded_start(recorded, event) &&
                replayed_failed_request(replayed, event, recorded->level.reserved));
    case EVENT_SEGMENT_ALLOCATE:
    case EVENT_SEGMENT_MAP:
        return recorded_growth(recorded, event);
    case EVENT_SETTINGS:
        return recorded_settings(recorded, event);
    case EVENT_QUERY:
        return !text_equal(event->text, QUERY_LARGEST_BLOCK) || engine->spec.strategy->largest_free_block ||
               engine->spec.until || replayed_end(replayed, OUTCOME_UNSUPPORTED, event);
    case EVENT_FREE:
        replayed_free(replayed, event);
        break;
    case EVENT_COMPLETE:
        replayed_complete(replayed, event);
        break;
    case EVENT_SEGMENT_FREE:
    case EVENT_SEGMENT_UNMAP:
        return recorded_release(recorded, event);
    case EVENT_EMPTY_CACHE:
    case EVENT_RETRY:
        if (event->type == EVENT_EMPTY_CACHE || repeats_retries(engine))
            replayed_release_idle(replayed, site->private_pool);
        break;
    case EVENT_PRIVATE_POOL:
        recorded_private_pool(recorded, event);
        break;
    case EVENT_LIMIT:
        if (!replayed->device.limit_fixed)
            replayed->device.limit = event->size ? event->size : SIZE_UNLIMITED;
        break;
    default:
        break;
    }
    return true;
}

static bool is_past_the_end(const struct engine *engine, const struct event *event)
{
    const struct replay_spec *spec = &engine->spec;
    return (spec->until && event->number > spec->until) ||
           (spec->first_requests && engine->result.requests >= spec->first_requests);
}

static bool goes_on(const struct engine *engine)
{
    return !engine->replayed.device.broken && (engine->result.exact || !engine->spec.until_inexact);
}

// False where the replay has ended.
static bool replay_event(struct engine *engine, const struct event *event)
{
    const struct replay_spec *spec = &engine->spec;
    const struct site *site = event_allocation_site(event);
    // PyTorch with a pluggable allocator has no pool of its own, so its queries go to the one that serves it.
    bool ours = site->pool == spec->pool ||
                (event->type == EVENT_QUERY && !catalog_pool_counts(engine->catalog, site->pool));
    if (is_past_the_end(engine, event))
        return false;
    engine->replayed.now_us = (uint64_t)event->time_us;
    if (ours) {
        level_apply(&engine->recorded.level, engine->catalog, event);
        replayed_follow_statement(&engine->replayed, event);
    }
    if (trimmed_passes_over(&engine->trimmed, event))
        return true;
    bool restored = event_restores(event);
    if (!restored && !engine->trimmed.passing && !checkpoint_restore(&engine->checkpoint, &engine->recorded))
        return false;
    return probes_follow(&engine->probes, event) &&
           outside_follow(&engine->outside, event, engine->recorded.level.reserved) &&
           (!ours || (restored && checkpoint_gather(&engine->checkpoint, &engine->replayed, event)) ||
            on_pool_event(engine, event)) &&
           goes_on(engine);
}

static bool failed_in_library(const struct engine *engine)
{
    const struct run_result *result = &engine->result;
    return result->failure.recorded && !result->failure.real_call &&
           engine->catalog->sites[result->failure.site].entry;
}

static bool can_cruise(const struct engine *engine)
{
    return engine->stage == STAGE_REPLAYING && engine->recorded.started && !engine->recorded.announced &&
           !engine->spec.retry_outside && !engine->probes.tracker && !engine->trimmed.passing &&
           !engine->checkpoint.segments && !engine->checkpoint.blocks;
}

// What replay_event comes to for nearly all events of a trace.
static bool cruise(struct engine *engine, const struct event *event)
{
    struct replayed_pool *replayed = &engine->replayed;
    replayed->now_us = (uint64_t)event->time_us;
    if (event->type == EVENT_FREE) {
        replayed_free(replayed, event);
        return true;
    }
    if (event->type == EVENT_COMPLETE) {
        engine->recorded.level.requested -= event->size;
        replayed_complete(replayed, event);
        return !replayed->device.broken;
    }
    engine->recorded.level.requested += event->size;
    return on_request(engine, event) && goes_on(engine);
}

// Not inlined, so that the usual way through engine_follow needs no frame for it.
__attribute__((noinline)) static bool follow_any(struct engine *engine, const struct event *event)
{
    // Neither what the job got over, nor what only follows from a kernel's fault, ends a replay.
    struct event passed;
    engine->faulted |= event_is_fatal(event);
    if (!event->allocation && !event->recovered &&
        (event->number < engine->spec.survived_until || engine->faulted) &&
        failure_sort_of(engine->catalog, event) < FAILED_KERNEL) {
        passed = *event;
        passed.recovered = true;
        event = &passed;
        engine->result.failures_survived += !engine->faulted;
    }
    if (engine->stage == STAGE_REPLAYING && !replay_event(engine, event))
        engine->stage = failed_in_library(engine) ? STAGE_AWAITING_STATUS : STAGE_ENDED;
    if (engine->stage == STAGE_AWAITING_STATUS && event->type == EVENT_LIBRARY_FAILURE) {
        replayed_take_status(&engine->replayed, event);
        engine->stage = STAGE_ENDED;
    }
    engine->cruising = can_cruise(engine);
    return engine->stage != STAGE_ENDED;
}

bool engine_follow(void *state, const struct event *event)
{
    struct engine *engine = state;
    if (!event->allocation)
        return follow_any(engine, event);
    const struct site *site = event->allocation->site;
    engine->unused_slot = MAX(engine->unused_slot, event->allocation->slot + 1);
    if (!engine->cruising || site->kind != KIND_REQUEST || site->pool != engine->spec.pool ||
        site->restored || is_past_the_end(engine, event))
        return follow_any(engine, event);
    if (cruise(engine, event))
        return true;
    engine->stage = STAGE_ENDED;
    return engine->cruising = false;
}

struct follower engine_follower(struct engine *engine)
{
    return (struct follower){engine_follow, engine, gpu_of(engine)};
}

size_t engine_unused_slot(const struct engine *engine)
{
    return engine->unused_slot;
}

static bool explain_break(const struct engine *engine, struct error *error)
{
    *error = engine->replayed.device.error;
    if (error->fault == FAULT_INPUT)
        error_prefix(error, "the strategy '%s' went wrong (requests served: %s)", engine->spec.strategy->name,
                     count_text(engine->result.requests).text);
    return false;
}

bool engine_finish(struct engine *engine, struct run_result *result, struct error *error)
{
    bool ok = !engine->recorded.failed;
    trimmed_end(&engine->trimmed);
    if (!ok)
        *error = engine->recorded.error;
    else if (engine->result.outcome == OUTCOME_OK &&
             checkpoint_restore(&engine->checkpoint, &engine->recorded))
        replayed_return_due(&engine->replayed);
    replayed_finish(&engine->replayed);
    ok = ok && (!engine->replayed.device.broken || explain_break(engine, error));
    *result = engine->result;
    outside_free(&engine->outside);
    checkpoint_free(&engine->checkpoint);
    probes_free(&engine->probes);
    free(engine);
    return ok;
}

bool engine_run(struct trace *trace, const struct replay_spec *spec, struct backend *backend,
                enum placement placement, struct run_result *result, struct error *error)
{
    struct engine *engine = engine_create(trace_catalog(trace), spec, backend, placement);
    struct script_reader reader = {spec->script, trace_catalog(trace), engine_follower(engine)};
    bool scanned = spec->script && spec->script->pool == spec->pool
                       ? trace_scan(trace, gpu_of(engine), script_follow, &reader, error)
                       : trace_scan(trace, gpu_of(engine), engine_follow, engine, error);
    script_reader_free(&reader);
    if (!engine_finish(engine, result, scanned ? error : &(struct error){0}) || !scanned)
        return false;
    // The made-up requests stand for the one that failed.
    result->failures_passed += reader.made_up && result->outcome == OUTCOME_OK;
    result->failure.recorded |= reader.made_up && result->outcome == OUTCOME_OOM;
    return true;
}
