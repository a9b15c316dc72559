#include "replay/tune/run.h"

#include <stdio.h>

#include "lib/containers.h"
#include "replay/tune/frameworks.h"
#include "replay/tune/ranking.h"
#include "replay/tune/ranks.h"
#include "replay/tune/validate.h"

// What really happened outranks a simulation of it.
static void believe_recording(struct tune *tune, struct candidate *recorded)
{
    const struct workload *workload = &tune->workload;
    struct run_result *result = &recorded->result;
    tune->failure_missed = workload->failure.site && candidate_fits(recorded);
    if (tune->failure_missed) {
        result->outcome = OUTCOME_OOM;
        result->failure.site = (row_id)(workload->failure.site - workload->catalog->sites);
        result->failure.event = workload->failure.number;
        result->failure.size = workload->failure.size;
    } else if (!workload->failure.site && !workload->fault && !tune->known.skipped_count &&
               (candidate_is_modelled(recorded) ||
                (candidate_fits(recorded) && !workload->hidden_retries &&
                 pool_shows_segments(&workload->catalog->pools[workload->pool])))) {
        result->outcome = OUTCOME_OK;
        result->peak.reserved = workload->catalog->pools[workload->pool].peak.reserved;
    }
}

static bool start(struct tuner *tuner)
{
    struct tune *tune = tuner->tune;
    struct replay_options options = *tuner->options;
    struct replay replay;
    options.device = DEVICE_SIM;
    options.script = &tune->judged;
    if (tuner->progress)
        tuner->progress("replaying the recording", 0, 1);
    if (!replay_run(tune->trace, &options, &replay, tuner->error) ||
        !workload_read(tune->trace, &tune->known, replay.spec.survived_until, &tune->workload, tuner->error))
        return false;
    tuner->placement = replay.placement == PLACE_ASCENDING ? PLACE_ASCENDING : PLACE_DESCENDING;
    tuner->recorded_placement = replay.placement == PLACE_RECORDED ? PLACE_RECORDED : tuner->placement;
    tune->capacity = replay.result.capacity;
    tune->survived_until = replay.spec.survived_until;

    struct candidate recorded = {.strategy = replay.spec.strategy, .result = replay.result};
    // No setting mends a fault, so here accesses are not repeated.
    struct trial trial = tuner_trial(tuner, trial_simulate, &recorded);
    // The others have no hidden limit to make them retry, so the recorded one must do without too.
    if (tune->workload.hidden_retries)
        trial.spec.capacity = tune->capacity;
    if ((replay.spec.probes || tune->workload.hidden_retries) &&
        !trial_simulate(tune->trace, &trial, tuner->error))
        return false;
    // A log does not say which pool served its requests.
    const struct pool *pool = &tune->workload.catalog->pools[replay.spec.pool];
    if (!pool_shows_segments(pool) && pool_framework(pool)->logs_requests)
        return true;
    if (!options.capacity)
        believe_recording(tune, &trial.candidate);
    if (tune->workload.pluggable)
        trial.candidate.result.outcome = OUTCOME_UNSUPPORTED;
    arrput(tune->candidates, trial.candidate);
    return true;
}

static bool run_and_add(const struct tuner *tuner, const char *stage, struct trial *trials)
{
    bool ok = tuner_run(tuner, stage, trials);
    FOR_EACH (trial, trials) {
        if (trial->candidate.result.stopped && !trial->candidate.objection)
            trial->candidate.objection = OBJECTION_BEHIND;
        trial->candidate.order = (int)arrlen(tuner->tune->candidates);
        arrput(tuner->tune->candidates, trial->candidate);
    }
    arrfree(trials);
    return ok;
}

// The framework's own pools, as they come. One of them is nearly always close to the best.
static bool sets_the_pace(const struct candidate *candidate)
{
    return !candidate->recipe->variant && !candidate->objection && !candidate_is_modelled(candidate);
}

enum round {
    ROUND_ALL,
    ROUND_PACE,
    ROUND_REST,
};

static bool try_recipes(const struct tuner *tuner, enum round round, uint64_t ceiling)
{
    const struct workload *workload = &tuner->tune->workload;
    struct trial *trials = NULL;
    for (const struct recipe *recipe = recipes; recipe->strategy; recipe++) {
        struct candidate candidate = {.recipe = recipe, .objection = recipe_objection(workload, recipe)};
        if ((recipe->variant && candidate.objection == OBJECTION_FRAMEWORK) ||
            (recipe->needs_limit && !workload->catalog->pools[workload->pool].limit))
            continue;
        if (!strategy_named(recipe->strategy, &candidate.strategy, tuner->error)) {
            arrfree(trials);
            return false;
        }
        snprintf(candidate.config, sizeof candidate.config, "%s", recipe->config ? recipe->config : "");
        if (ranking_is_as_recorded(tuner->tune, &candidate) ||
            round == (sets_the_pace(&candidate) ? ROUND_REST : ROUND_PACE))
            continue;
        arrput(trials, tuner_trial(tuner, trial_simulate, &candidate));
        // What is set aside anyway is wanted only where nothing else fits.
        arrlast(trials).spec.ceiling = candidate.objection ? MIN(ceiling, 1) : ceiling;
    }
    return run_and_add(tuner, "trying settings", trials);
}

// A pool that starves a call outside it may do well under a cap.
static bool try_limits(const struct tuner *tuner)
{
    const struct tune *tune = tuner->tune;
    struct trial *trials = NULL;
    if (!tunings[tune->workload.framework].can_cap)
        return true;
    FOR_EACH (candidate, tune->candidates) {
        const struct run_result *result = &candidate->result;
        uint64_t needed = result->failure.outside + result->failure.size + tune_spare(result->failure.size);
        struct candidate capped = *candidate;
        capped.pool_limit = round_down(sub_saturating(tune->capacity, needed), 2 * MIB);
        if (candidate_starves(&tune->workload, candidate) && capped.pool_limit && !candidate->objection &&
            !candidate_is_modelled(candidate) && !(candidate->recipe && candidate->recipe->variant))
            arrput(trials, tuner_trial(tuner, trial_simulate, &capped));
    }
    return run_and_add(tuner, "trying limits", trials);
}

static bool find_leader(const struct tuner *tuner)
{
    if (!try_limits(tuner))
        return false;
    ranking_drop_repeats(tuner->tune);
    ranking_settle(tuner->tune);
    return validate_find_leader(tuner);
}

static bool search_all(const struct tuner *tuner)
{
    return try_recipes(tuner, ROUND_ALL, 0) && find_leader(tuner);
}

// The same leader for less: a peak only grows, so a candidate that has fallen behind need not go on.
static bool race(const struct tuner *tuner)
{
    struct tune *tune = tuner->tune;
    bool has_recorded = arrlen(tune->candidates);
    struct candidate recorded = has_recorded ? *tune->candidates : (struct candidate){0};
    if (!try_recipes(tuner, ROUND_PACE, 0))
        return false;
    uint64_t ceiling = ranking_ceiling(tune);
    if (!try_recipes(tuner, ROUND_REST, ceiling) || !find_leader(tuner))
        return false;
    if (!ceiling || ranking_stands(tune, ceiling))
        return true;
    tune_free(tune);
    if (has_recorded)
        arrput(tune->candidates, recorded);
    return search_all(tuner);
}

bool tune_choose(struct trace **traces, const struct replay_options *options, struct tune *tune,
                 struct error *error)
{
    struct replay replay = {0};
    *tune = (struct tune){.many_traces = arrlen(traces) > 1};
    if (!ranks_choose_trace(&(struct tuner){traces, options, NULL, tune, error}) ||
        !replay_choose_pool(tune->trace, options, &replay, error))
        return false;
    tune->judged.pool = tune->known.pool = replay.spec.pool;
    tune->survived_until = replay.spec.survived_until;
    return true;
}

bool tune_run(struct trace **traces, const struct replay_options *options, progress_shower *progress,
              struct tune *tune, struct error *error)
{
    struct tuner tuner = {traces, options, progress, tune, error};
    return start(&tuner) && (workload_is_long(&tune->workload) ? race : search_all)(&tuner) &&
           validate_measure(&tuner) && validate_on_gpu(&tuner);
}
