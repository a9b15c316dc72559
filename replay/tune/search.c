#include <stdio.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/tune/controls.h"
#include "replay/tune/state.h"

struct trial searcher_trial(const struct searcher *searcher, trial_method *method,
                            const struct candidate *candidate)
{
    const struct workload *job = &searcher->search->job;
    return (struct trial){.method = method,
                          .trace = searcher->search->trace,
                          .candidate = *candidate,
                          .spec = {.pool = job->pool,
                                   .capacity = searcher->options->capacity,
                                   .alone = searcher->options->capacity},
                          .placement = candidate->recipe ? searcher->placement : searcher->recorded_placement,
                          .floor = job->floor};
}

bool searcher_run(const struct searcher *searcher, const char *stage, struct trial *trials)
{
    return trials_run(trials, stage, searcher->progress, searcher->error);
}

uint64_t search_spare(uint64_t size)
{
    return MIN(size, GIB) + 16 * MIB;
}

// What really happened outranks a simulation of it.
static void believe_recording(struct search *search, struct candidate *recorded)
{
    const struct workload *job = &search->job;
    struct run_result *result = &recorded->result;
    search->failure_missed = job->failure.site && candidate_fits(recorded);
    if (search->failure_missed) {
        result->outcome = OUTCOME_OOM;
        result->failure.site = (row_id)(job->failure.site - job->catalog->sites);
        result->failure.event = job->failure.number;
        result->failure.size = job->failure.size;
    } else if (!job->failure.site && candidate_is_modelled(recorded)) {
        result->outcome = OUTCOME_OK;
        result->peak.reserved = job->catalog->pools[job->pool].peak.reserved;
    }
}

static bool start(struct searcher *searcher)
{
    struct search *search = searcher->search;
    struct replay_options options = *searcher->options;
    struct replay replay;
    options.device = DEVICE_SIM;
    if (searcher->progress)
        searcher->progress("replaying the recording", 0, 1);
    if (!replay_run(search->trace, &options, &replay, searcher->error) ||
        !workload_survey(search->trace, replay.spec.pool, &search->job, searcher->error))
        return false;
    searcher->placement = replay.placement == PLACE_ASCENDING ? PLACE_ASCENDING : PLACE_DESCENDING;
    searcher->recorded_placement = replay.placement == PLACE_RECORDED ? PLACE_RECORDED : searcher->placement;
    search->capacity = replay.result.capacity;

    struct candidate recorded = {.strategy = replay.spec.strategy, .result = replay.result};
    // No setting mends a fault, so here accesses are not repeated.
    struct trial trial = searcher_trial(searcher, trial_simulate, &recorded);
    // The others have no hidden limit to make them retry, so the recorded one must do without too.
    if (search->job.hidden_retries)
        trial.spec.capacity = search->capacity;
    if ((replay.spec.probes || search->job.hidden_retries) &&
        !trial_simulate(search->trace, &trial, searcher->error))
        return false;
    // RMM's log does not say which pool served its requests.
    const struct pool *pool = &search->job.catalog->pools[replay.spec.pool];
    if (!pool_shows_segments(pool) && text_equal(pool->name, POOL_RMM))
        return true;
    if (!options.capacity)
        believe_recording(search, &trial.candidate);
    if (search->job.pluggable)
        trial.candidate.result.outcome = OUTCOME_UNSUPPORTED;
    arrput(search->candidates, trial.candidate);
    return true;
}

static bool run_and_add(const struct searcher *searcher, const char *stage, struct trial *trials)
{
    bool ok = searcher_run(searcher, stage, trials);
    FOR_EACH (trial, trials) {
        trial->candidate.order = (int)arrlen(searcher->search->candidates);
        arrput(searcher->search->candidates, trial->candidate);
    }
    arrfree(trials);
    return ok;
}

static bool try_recipes(const struct searcher *searcher)
{
    const struct workload *job = &searcher->search->job;
    struct trial *trials = NULL;
    for (const struct recipe *recipe = recipes; recipe->strategy; recipe++) {
        struct candidate candidate = {.recipe = recipe, .objection = framework_objection(job, recipe)};
        if ((recipe->variant && candidate.objection == OBJECTION_FRAMEWORK) ||
            (recipe->needs_limit && !job->catalog->pools[job->pool].limit))
            continue;
        if (!strategy_named(recipe->strategy, &candidate.strategy, searcher->error)) {
            arrfree(trials);
            return false;
        }
        snprintf(candidate.config, sizeof candidate.config, "%s", recipe->config ? recipe->config : "");
        arrput(trials, searcher_trial(searcher, trial_simulate, &candidate));
    }
    return run_and_add(searcher, "trying settings", trials);
}

// A pool that starves a call outside it may do well under a cap.
static bool try_limits(const struct searcher *searcher)
{
    const struct search *search = searcher->search;
    struct trial *trials = NULL;
    if (!control_has_cap(search->job.framework))
        return true;
    FOR_EACH (candidate, search->candidates) {
        const struct run_result *result = &candidate->result;
        uint64_t needed = result->failure.outside + result->failure.size + search_spare(result->failure.size);
        struct candidate capped = *candidate;
        capped.pool_limit = round_down(sub_saturating(search->capacity, needed), 2 * MIB);
        if (candidate_starves(&search->job, candidate) && capped.pool_limit && !candidate->objection &&
            !candidate_is_modelled(candidate) && !(candidate->recipe && candidate->recipe->variant))
            arrput(trials, searcher_trial(searcher, trial_simulate, &capped));
    }
    return run_and_add(searcher, "trying limits", trials);
}

bool search_run(struct trace **traces, const struct replay_options *options, progress_shower *progress,
                struct search *search, struct error *error)
{
    struct searcher searcher = {traces, options, progress, search, error};
    *search = (struct search){.many_traces = arrlen(traces) > 1};
    if (!ranks_choose_trace(&searcher) || !start(&searcher) || !try_recipes(&searcher) ||
        !try_limits(&searcher))
        return false;
    ranking_drop_repeats(search);
    ranking_settle(search);
    return checks_find_leader(&searcher) && checks_measure(&searcher) && checks_on_gpu(&searcher);
}

const struct candidate *search_recorded(const struct search *search)
{
    const struct candidate *lists[] = {search->candidates, search->set_aside};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        FOR_EACH (candidate, lists[i])
            if (candidate_is_recorded(candidate))
                return candidate;
    return NULL;
}

void search_free(struct search *search)
{
    arrfree(search->candidates);
    arrfree(search->set_aside);
    arrfree(search->ranks);
}
