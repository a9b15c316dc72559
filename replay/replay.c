#include "replay/replay.h"

#include <stdio.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/real.h"

// Where a job has no launcher, its processes count as ranks in the order in which they started.
static int rank_of(const struct catalog *catalog, row_id process)
{
    FOR_EACH (other, catalog->processes)
        if (other > catalog->processes && other->rank >= 0)
            return catalog->processes[process].rank;
    return process - 1;
}

bool replay_choose_pool(const struct trace *trace, int rank, int gpu, row_id *chosen, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    char choices[512] = "";
    *chosen = 0;
    for (row_id id = 1; id < arrlen(catalog->pools); id++) {
        if (!catalog_pool_counts(catalog, id))
            continue;
        const struct gpu *device = &catalog->gpus[catalog->pools[id].gpu];
        int own_rank = rank_of(catalog, device->process);
        text_append(choices, sizeof choices, "%s--rank=%d --gpu=%d", *choices ? ", " : "", own_rank,
                    device->ordinal);
        if ((rank < 0 || rank == own_rank) && (gpu < 0 || gpu == device->ordinal) &&
            (!*chosen || pool_outranks(&catalog->pools[id], &catalog->pools[*chosen])))
            *chosen = id;
    }
    if (!*choices)
        return FAIL(error, "%s holds no GPU allocations, so there is nothing to replay", trace_path(trace));
    return *chosen || FAIL(error, "%s has no such rank or GPU; it has %s", trace_path(trace), choices);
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
    if (replay->result.exact)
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

bool replay_run(struct trace *trace, const struct replay_options *options, struct replay *replay,
                struct error *error)
{
    *replay = (struct replay){.plan = {.recorded_settings = !options->strategy,
                                       .config = options->config && *options->config ? options->config : NULL,
                                       .capacity = options->capacity,
                                       .pool_limit = options->pool_limit}};
    struct plan *plan = &replay->plan;
    enum placement placement;
    if (!replay_choose_pool(trace, options->rank, options->gpu, &plan->pool, error) ||
        !strategy_named(options->strategy ? options->strategy
                                          : trace_catalog(trace)->pools[plan->pool].strategy,
                        &plan->strategy, error) ||
        !simulate_in_best_order(trace, replay, &placement, error))
        return false;
    if (options->device == DEVICE_SIM || real_replay(trace_path(trace), options, placement, replay, error))
        return true;
    snprintf(replay->why_simulated, sizeof replay->why_simulated, "%s", error->message);
    return options->device == DEVICE_AUTO && error->fault == FAULT_MACHINE;
}
