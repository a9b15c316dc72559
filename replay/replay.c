#include "replay/replay.h"

#include <cuda.h>
#include <stdio.h>

#include "lib/text.h"
#include "replay/isolate.h"
#include "replay/plugin.h"
#include "replay/real.h"
#include "replay/strategy/pluggable.h"

// So many show how the recorded pool broke ties, well enough for a replay of another.
#define TELLING_REQUESTS 30000

static bool simulate(struct trace *trace, const struct replay_spec *spec, enum placement placement,
                     struct run_result *result, struct error *error)
{
    return engine_run(trace, spec, backend_sim(), placement, result, error);
}

// An error here only means that it does not: the run proper reports any that concerns it.
static bool repeats_recording(struct trace *trace, struct replay_spec spec, enum placement placement)
{
    struct run_result result;
    struct error error;
    spec.until_inexact = true;
    return simulate(trace, &spec, placement, &result, &error) && result.exact;
}

// From 2.13 on, PyTorch breaks ties by the age of segments, and then their addresses do not matter.
static bool breaks_ties_by_age(struct trace *trace, row_id id, uint64_t first_requests)
{
    const struct pool *pool = &trace_catalog(trace)->pools[id];
    struct replay_spec spec = {.pool = id, .recorded_settings = true, .first_requests = first_requests};
    if (!strategy_named(pool->strategy, &spec.strategy, &(struct error){0}) ||
        spec.strategy->settings != caching_strategy.settings ||
        repeats_recording(trace, spec, PLACE_RECORDED))
        return false;
    return repeats_recording(trace, spec, PLACE_ASCENDING);
}

static bool weigh_order(struct trace *trace, struct replay *replay, enum placement used, struct error *error)
{
    replay->order.lowest_peak = replay->order.highest_peak = replay->result.peak.reserved;
    replay->order.weighed = order_is_worth_weighing(&replay->result);
    for (enum placement placement = PLACE_DESCENDING; replay->order.weighed && placement <= PLACE_SCATTERED;
         placement++) {
        struct run_result other;
        if (placement == used)
            continue;
        if (!simulate(trace, &replay->spec, placement, &other, error))
            return false;
        replay->order.changes_outcome |= other.outcome != replay->result.outcome;
        replay->order.lowest_peak = MIN(replay->order.lowest_peak, other.peak.reserved);
        replay->order.highest_peak = MAX(replay->order.highest_peak, other.peak.reserved);
    }
    replay->order.matters =
        replay->order.changes_outcome || replay->order.lowest_peak != replay->order.highest_peak;
    return true;
}

// Simulates the spec, and finds the address order that a real GPU should follow too.
static bool simulate_in_best_order(struct trace *trace, struct replay *replay, struct error *error)
{
    const struct replay_spec *spec = &replay->spec;
    bool same_allocator = replay_spec_repeats(spec, &trace_catalog(trace)->pools[spec->pool]);
    enum placement *placement = &replay->placement;
    *placement = PLACE_RECORDED;
    struct replay_spec first = *spec;
    first.until_inexact = !same_allocator;
    if (!simulate(trace, &first, *placement, &replay->result, error))
        return false;
    if (replay->result.exact || replay->result.outcome == OUTCOME_ILLEGAL_ADDRESS)
        return true;

    if (breaks_ties_by_age(trace, spec->pool, same_allocator ? 0 : TELLING_REQUESTS)) {
        *placement = PLACE_ASCENDING;
        return simulate(trace, spec, *placement, &replay->result, error);
    }
    if (same_allocator)
        return weigh_order(trace, replay, PLACE_RECORDED, error);
    *placement = PLACE_BY_BACKEND;
    return simulate(trace, spec, PLACE_DESCENDING, &replay->result, error) &&
           weigh_order(trace, replay, PLACE_DESCENDING, error);
}

static bool compare_strategies(struct trace *trace, struct replay *replay, struct error *error)
{
    if (!replay->result.silent_accesses && replay->result.outcome != OUTCOME_ILLEGAL_ADDRESS)
        return true;
    // Nothing but a fault may end these runs: no lack of memory, and no query.
    for (unsigned i = 0; strategies[i]; i++) {
        struct replay_spec spec = {.pool = replay->spec.pool,
                                   .strategy = strategies[i],
                                   .capacity = CAPACITY_UNLIMITED,
                                   .pool_limit = CAPACITY_UNLIMITED,
                                   .probes = true,
                                   .until = INT64_MAX};
        struct run_result result;
        if (!simulate(trace, &spec, PLACE_DESCENDING, &result, error))
            return false;
        replay->faults_under |= (unsigned)(result.outcome == OUTCOME_ILLEGAL_ADDRESS) << i;
    }
    return true;
}

// It runs only on a GPU, and all that we know beforehand is the least that it needs.
static bool prepare_pluggable(const struct pool *pool, const struct replay_options *options,
                              struct replay *replay, struct error *error)
{
    if (!replay->spec.config && !pluggable_has_usual_names())
        return FAIL(
            error,
            "%s does not define gpumem_plugin. If it is a pluggable allocator for PyTorch, name its functions: --config=alloc_fn:NAME,free_fn:NAME",
            options->strategy);
    if (options->device == DEVICE_SIM)
        return FAIL(
            error,
            "%s does not define gpumem_plugin, and as a pluggable allocator for PyTorch it calls CUDA itself: use --device=cuda",
            options->strategy);
    replay->needs_gpu = true;
    replay->placement = PLACE_BY_BACKEND;
    replay->result.peak.reserved = pool->peak.requested;
    return true;
}

static bool simulate_all(struct trace *trace, const struct replay_options *options, struct replay *replay,
                         struct error *error)
{
    if (pluggable_is(replay->spec.strategy))
        return prepare_pluggable(&trace_catalog(trace)->pools[replay->spec.pool], options, replay, error);
    return simulate_in_best_order(trace, replay, error) && compare_strategies(trace, replay, error);
}

// As in PyTorch, the setting `backend` chooses between its allocators.
static bool choose_strategy(const struct pool *pool, const char *name, struct replay *replay,
                            struct error *error)
{
    struct replay_spec *spec = &replay->spec;
    if (!strategy_named(name ? name : pool->strategy, &spec->strategy, error))
        return false;
    const struct gpumem_strategy *named = spec->strategy;
    if (named->settings == caching_strategy.settings && text_has(spec->config, "cudaMallocAsync"))
        spec->strategy = &async_strategy;
    else if (!name && named == &async_strategy && text_has(spec->config, "native"))
        spec->strategy = &caching_strategy;
    spec->recorded_settings = !name && spec->strategy == named;
    snprintf(replay->strategy_name, sizeof replay->strategy_name, "%s", spec->strategy->name);
    return true;
}

bool replay_run(struct trace *trace, const struct replay_options *options, struct replay *replay,
                struct error *error)
{
    *replay = (struct replay){.spec = {.config = options->config && *options->config ? options->config : NULL,
                                       .capacity = options->capacity,
                                       .alone = options->capacity,
                                       .pool_limit = options->pool_limit,
                                       .headroom = options->headroom,
                                       .retry_outside = options->retry_outside,
                                       .one_stream = options->one_stream,
                                       .script = options->script}};
    if (!replay_choose_pool(trace, options, replay, error))
        return false;
    const struct pool *pool = &trace_catalog(trace)->pools[replay->spec.pool];
    if (plugin_is_path(options->strategy) ? !replay_isolated(simulate_all, trace, options, replay, error)
                                          : !choose_strategy(pool, options->strategy, replay, error) ||
                                                !simulate_all(trace, options, replay, error))
        return false;
    if (options->device == DEVICE_SIM || real_replay(trace, options, replay, error))
        return true;
    if (replay->needs_gpu && error->fault == FAULT_MACHINE)
        return FAIL_WITHIN(error, "%s runs only on a real GPU", options->strategy);
    snprintf(replay->why_simulated, sizeof replay->why_simulated, "%s", error->message);
    return options->device == DEVICE_AUTO && error->fault == FAULT_MACHINE;
}

bool replay_simulate(struct trace *trace, struct replay_spec spec, struct run_result *result,
                     struct error *error)
{
    spec.recorded_settings = !spec.strategy;
    return (spec.strategy ||
            strategy_named(trace_catalog(trace)->pools[spec.pool].strategy, &spec.strategy, error)) &&
           simulate(trace, &spec, spec.config ? PLACE_DESCENDING : PLACE_RECORDED, result, error);
}

bool replay_gets_past(struct trace *trace, struct replay_spec spec, int64_t event, bool *passes,
                      struct error *error)
{
    struct run_result result;
    spec.until = spec.survived_until = event;
    if (!replay_simulate(trace, spec, &result, error))
        return false;
    *passes = result.outcome == OUTCOME_OK;
    return true;
}

const char *replay_recorded_outcome(const struct replay *replay)
{
    // The recorded allocator could no more answer in the recording.
    if (replay->spec.recorded_settings && replay->result.outcome == OUTCOME_UNSUPPORTED)
        return outcome_name(OUTCOME_UNSUPPORTED);
    if (!replay->recorded_status)
        return outcome_name(replay->recording_failed ? OUTCOME_OOM : OUTCOME_OK);
    return replay->recorded_status == CUDA_ERROR_ILLEGAL_ADDRESS ? outcome_name(OUTCOME_ILLEGAL_ADDRESS)
           : replay->recorded_status == CUDA_ERROR_ASSERT        ? "device-assert"
                                                                 : "fault";
}

bool replay_only_ran_out_of_trace(const struct catalog *catalog, const struct replay *replay)
{
    return replay->result.outcome == OUTCOME_OK && (replay->recording_failed || replay->recorded_status ||
                                                    !catalog->run.finished || catalog->run.exit_status > 0);
}
