#include "replay/replay.h"

#include <stdio.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/real.h"
#include "trace/accesses.h"
#include "trace/starving.h"

int replay_rank_of(const struct catalog *catalog, row_id process)
{
    FOR_EACH (other, catalog->processes)
        if (other > catalog->processes && other->rank >= 0)
            return catalog->processes[process].rank;
    return process - 1;
}

struct starving {
    const struct catalog *catalog;
    bool *gpus; // by row_id
    const char *fault;
};

static bool note_starving(void *context, const struct event *event)
{
    struct starving *starving = context;
    starving->gpus[event->site->gpu] |= event_starves(starving->catalog, event);
    if (!starving->fault && event_is_fatal(event))
        starving->fault = event->text;
    return true;
}

static bool has_failed(const struct pool *pool, const bool *starved)
{
    return pool->failures || starved[pool->gpu];
}

static bool comes_first(const struct pool *pool, const struct pool *other, const bool *starved)
{
    return has_failed(pool, starved) != has_failed(other, starved) ? has_failed(pool, starved)
                                                                   : pool_outranks(pool, other);
}

// The pool that failed or peaked highest, among those of one rank or GPU where that is not -1.
static bool choose_among(const struct trace *trace, int rank, int gpu, const bool *starved, row_id *chosen,
                         struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    char choices[512] = "";
    *chosen = 0;
    for (row_id id = 1; id < arrlen(catalog->pools); id++) {
        if (!catalog_pool_counts(catalog, id))
            continue;
        const struct gpu *device = &catalog->gpus[catalog->pools[id].gpu];
        int own_rank = replay_rank_of(catalog, device->process);
        text_append(choices, sizeof choices, "%s--rank=%d --gpu=%d", *choices ? ", " : "", own_rank,
                    device->ordinal);
        if ((rank < 0 || rank == own_rank) && (gpu < 0 || gpu == device->ordinal) &&
            (!*chosen || comes_first(&catalog->pools[id], &catalog->pools[*chosen], starved)))
            *chosen = id;
    }
    if (!*choices)
        return FAIL(error, "%s holds no GPU allocations, so there is nothing to replay", trace_path(trace));
    return *chosen || FAIL(error, "%s has no such rank or GPU; it has %s", trace_path(trace), choices);
}

static bool choose_pool(struct trace *trace, const struct replay_options *options, struct replay *replay,
                        struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    struct starving starving = {catalog, heap_zeroed(arrlenu(catalog->gpus), sizeof(bool))};
    bool ok = trace_scan_events(trace, 0, note_starving, &starving, error) &&
              choose_among(trace, options->rank, options->gpu, starving.gpus, &replay->plan.pool, error);
    const struct pool *pool = &catalog->pools[replay->plan.pool];
    replay->recording_failed = has_failed(pool, starving.gpus);
    replay->recorded_fault = starving.fault;
    free(starving.gpus);
    if (ok && options->headroom && !options->capacity && !catalog->gpus[pool->gpu].total_bytes)
        return FAIL(error, "%s does not say how large the GPU was, so --headroom needs --capacity too",
                    trace_path(trace));
    return ok;
}

static bool simulate(struct trace *trace, const struct plan *plan, enum placement placement,
                     struct run_result *result, struct error *error)
{
    return engine_run(trace, plan, backend_sim(), placement, false, result, error);
}

// An error here only means that it does not: the run proper reports any that concerns it.
static bool repeats_recording(struct trace *trace, row_id pool, enum placement placement)
{
    struct plan plan = {.pool = pool, .recorded_settings = true};
    struct run_result result;
    struct error error;
    return strategy_named(trace_catalog(trace)->pools[pool].strategy, &plan.strategy, &error) &&
           engine_run(trace, &plan, backend_sim(), placement, true, &result, &error) && result.exact;
}

static bool weigh_order(struct trace *trace, struct replay *replay, enum placement used, struct error *error)
{
    replay->order.lowest_peak = replay->order.highest_peak = replay->result.peak.reserved;
    for (enum placement placement = PLACE_DESCENDING; placement <= PLACE_SCATTERED; placement++) {
        struct run_result other;
        if (placement == used)
            continue;
        if (!simulate(trace, &replay->plan, placement, &other, error))
            return false;
        replay->order.changes_outcome |= other.outcome != replay->result.outcome;
        replay->order.lowest_peak = MIN(replay->order.lowest_peak, other.peak.reserved);
        replay->order.highest_peak = MAX(replay->order.highest_peak, other.peak.reserved);
    }
    replay->order.matters =
        replay->order.changes_outcome || replay->order.lowest_peak != replay->order.highest_peak;
    return true;
}

// Simulates the plan, and finds the address order that a real GPU should follow too.
static bool simulate_in_best_order(struct trace *trace, struct replay *replay, enum placement *placement,
                                   struct error *error)
{
    const struct plan *plan = &replay->plan;
    const struct pool *pool = &trace_catalog(trace)->pools[plan->pool];
    bool same_allocator =
        !plan->config &&
        (plan->recorded_settings || (text_equal(plan->strategy->name, pool->strategy) && !pool->settings));
    *placement = PLACE_RECORDED;
    if (!engine_run(trace, plan, backend_sim(), *placement, !same_allocator, &replay->result, error))
        return false;
    if (replay->result.exact || replay->result.outcome == OUTCOME_ILLEGAL_ADDRESS)
        return true;

    // From 2.13 on, PyTorch breaks ties by the age of segments, and then their addresses do not matter.
    if (!repeats_recording(trace, plan->pool, PLACE_RECORDED) &&
        repeats_recording(trace, plan->pool, PLACE_ASCENDING)) {
        *placement = PLACE_ASCENDING;
        return simulate(trace, plan, *placement, &replay->result, error);
    }
    if (same_allocator)
        return weigh_order(trace, replay, PLACE_RECORDED, error);
    *placement = PLACE_BY_BACKEND;
    return simulate(trace, plan, PLACE_DESCENDING, &replay->result, error) &&
           weigh_order(trace, replay, PLACE_DESCENDING, error);
}

static bool compare_strategies(struct trace *trace, struct replay *replay, struct error *error)
{
    if (!replay->result.silent_accesses && replay->result.outcome != OUTCOME_ILLEGAL_ADDRESS)
        return true;
    // Nothing but a fault may end these runs: no lack of memory, and no query.
    for (unsigned i = 0; strategies[i]; i++) {
        struct plan plan = {.pool = replay->plan.pool,
                            .strategy = strategies[i],
                            .capacity = CAPACITY_UNLIMITED,
                            .pool_limit = CAPACITY_UNLIMITED,
                            .probes = true,
                            .until = INT64_MAX};
        struct run_result result;
        if (!simulate(trace, &plan, PLACE_DESCENDING, &result, error))
            return false;
        replay->faults_under |= (unsigned)(result.outcome == OUTCOME_ILLEGAL_ADDRESS) << i;
    }
    return true;
}

bool replay_run(struct trace *trace, const struct replay_options *options, struct replay *replay,
                struct error *error)
{
    *replay = (struct replay){.plan = {.recorded_settings = !options->strategy,
                                       .config = options->config && *options->config ? options->config : NULL,
                                       .capacity = options->capacity,
                                       .pool_limit = options->pool_limit,
                                       .headroom = options->headroom,
                                       .retry_outside = options->retry_outside,
                                       .one_stream = options->one_stream}};
    struct plan *plan = &replay->plan;
    enum placement placement;
    if (!choose_pool(trace, options, replay, error) ||
        !strategy_named(options->strategy ? options->strategy
                                          : trace_catalog(trace)->pools[plan->pool].strategy,
                        &plan->strategy, error) ||
        !trace_has_accesses(trace, trace_catalog(trace)->pools[plan->pool].gpu, &plan->probes, error) ||
        !simulate_in_best_order(trace, replay, &placement, error) ||
        !compare_strategies(trace, replay, error))
        return false;
    if (options->device == DEVICE_SIM || real_replay(trace_path(trace), options, placement, replay, error))
        return true;
    snprintf(replay->why_simulated, sizeof replay->why_simulated, "%s", error->message);
    return options->device == DEVICE_AUTO && error->fault == FAULT_MACHINE;
}

bool replay_simulate(struct trace *trace, struct plan plan, struct run_result *result, struct error *error)
{
    plan.recorded_settings = !plan.strategy;
    return (plan.strategy ||
            strategy_named(trace_catalog(trace)->pools[plan.pool].strategy, &plan.strategy, error)) &&
           simulate(trace, &plan, plan.config ? PLACE_DESCENDING : PLACE_RECORDED, result, error);
}

bool replay_gets_past(struct trace *trace, struct plan plan, int64_t event, bool *passes, struct error *error)
{
    struct run_result result;
    plan.until = event;
    if (!replay_simulate(trace, plan, &result, error))
        return false;
    *passes = result.outcome == OUTCOME_OK;
    return true;
}

enum outcome replay_recorded_outcome(const struct replay *replay)
{
    return replay->recorded_fault     ? OUTCOME_ILLEGAL_ADDRESS
           : replay->recording_failed ? OUTCOME_OOM
                                      : OUTCOME_OK;
}
