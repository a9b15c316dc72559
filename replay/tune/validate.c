// What is asked of the first choice before it is recommended.
#include <stdio.h>

#include "lib/containers.h"
#include "replay/real.h"
#include "replay/tune/controls.h"
#include "replay/tune/state.h"

// Conditions that a real run could meet instead: the driver's pool takes more than its model, or the driver
// places segments in another order.
static void add_adversities(const struct searcher *searcher, struct trial **trials)
{
    const struct candidate *leader = searcher->search->candidates;
    const struct run_result *result = &leader->result;
    struct trial trial = searcher_trial(searcher, trial_simulate, leader);
    if (!candidate_fits(leader) || (!leader->recipe && (result->exact || candidate_is_modelled(leader))))
        return;
    if (candidate_is_modelled(leader)) {
        trial.spec.headroom = model_allowance(result->peak.reserved);
        if (result->limit != SIZE_UNLIMITED)
            trial.spec.pool_limit = MAX(sub_saturating(result->limit, trial.spec.headroom), 1);
        arrput(*trials, trial);
    } else if (searcher->placement != PLACE_ASCENDING) {
        for (trial.placement = PLACE_ASCENDING; trial.placement <= PLACE_SCATTERED; trial.placement++)
            arrput(*trials, trial);
    }
}

static bool examine_leader(const struct searcher *searcher, enum objection *objection)
{
    struct search *search = searcher->search;
    struct trial *trials = NULL;
    FOR_EACH (rank, search->ranks)
        arrput(trials, ranks_trial(searcher, trial_simulate, rank));
    add_adversities(searcher, &trials);
    bool ok = searcher_run(searcher, "checking the best", trials);
    bool modelled = candidate_is_modelled(search->candidates);
    *objection = OBJECTION_NONE;
    search->order_decides = false;
    for (ptrdiff_t i = 0; i < arrlen(trials); i++) {
        bool of_rank = i < arrlen(search->ranks), fits = candidate_fits(&trials[i].candidate);
        if (of_rank)
            search->ranks[i].result = trials[i].candidate.result;
        else
            search->order_decides |= !fits && !modelled;
        if (!fits)
            *objection = of_rank    ? OBJECTION_OTHER_RANK
                         : modelled ? OBJECTION_MODEL
                                    : OBJECTION_ADDRESS_ORDER;
    }
    arrfree(trials);
    return ok;
}

bool checks_find_leader(const struct searcher *searcher)
{
    struct search *search = searcher->search;
    ranks_list(searcher);
    while (arrlen(search->candidates) && candidate_fits(search->candidates)) {
        enum objection objection = ranking_doubt_lead(search);
        if (!objection && !examine_leader(searcher, &objection))
            return false;
        if (!objection)
            return true;
        search->candidates->objection = objection;
        ranking_settle(search);
        // Those that were not far enough ahead of this one get another chance.
        if (objection == OBJECTION_OTHER_RANK || objection == OBJECTION_ADDRESS_ORDER) {
            ranking_readmit(search, OBJECTION_SMALL_GAIN);
            ranking_readmit(search, OBJECTION_MODEL);
        }
    }
    // A doubt that all have is no reason to prefer one that does not fit at all.
    ranking_readmit(search, OBJECTION_OTHER_RANK);
    ranking_readmit(search, OBJECTION_ADDRESS_ORDER);
    while (candidate_fits(search->candidates) && (search->candidates->objection = ranking_doubt_lead(search)))
        ranking_settle(search);
    enum objection ignored;
    return !candidate_fits(search->candidates) || examine_leader(searcher, &ignored);
}

// What fails under a limit could fit a larger GPU only without it.
static struct trial sizing_trial(struct trial trial, const struct run_result *result)
{
    if (result->outcome != OUTCOME_OK)
        trial.spec.pool_limit = SIZE_UNLIMITED;
    return trial;
}

// The smallest GPU is one that the job has to itself.
static struct trial alone(struct trial trial)
{
    trial.spec.alone = true;
    return trial;
}

// Where nothing fits, every strategy is sized, to find the one that comes nearest.
static bool is_worth_sizing(const struct search *search, const struct candidate *candidate)
{
    if (candidate_fits(search->candidates))
        return candidate == search->candidates || candidate_is_recorded(candidate);
    return !candidate->pool_limit &&
           (!candidate->recipe || (!candidate->recipe->variant && !candidate_is_modelled(candidate)));
}

static bool size_candidates(const struct searcher *searcher)
{
    struct search *search = searcher->search;
    struct trial *trials = NULL;
    FOR_EACH (candidate, search->candidates)
        if (is_worth_sizing(search, candidate))
            arrput(trials, alone(sizing_trial(searcher_trial(searcher, trial_least_capacity, candidate),
                                              &candidate->result)));
    bool ok = searcher_run(searcher, "finding the smallest GPU", trials);
    FOR_EACH (trial, trials)
        FOR_EACH (candidate, search->candidates)
            if (candidate->order == trial->candidate.order)
                candidate->smallest_gpu = trial->least;
    arrfree(trials);
    ranking_settle(search);
    return ok;
}

static bool size_ranks(const struct searcher *searcher)
{
    struct search *search = searcher->search;
    struct trial *trials = NULL;
    FOR_EACH (rank, search->ranks)
        arrput(trials, alone(sizing_trial(ranks_trial(searcher, trial_least_capacity, rank), &rank->result)));
    bool ok = searcher_run(searcher, "sizing the other ranks", trials);
    search->smallest_gpu = search->candidates->smallest_gpu;
    for (ptrdiff_t i = 0; i < arrlen(trials); i++) {
        search->ranks[i].smallest_gpu = trials[i].least;
        search->smallest_gpu = search->smallest_gpu ? MAX(search->smallest_gpu, trials[i].least) : 0;
    }
    arrfree(trials);
    return ok;
}

static void narrow_margin(struct margin *margin, uint64_t has, uint64_t needs, bool of_limit)
{
    int64_t bytes = (int64_t)has - (int64_t)needs;
    if (needs && has < CAPACITY_UNLIMITED && (!margin->known || bytes < margin->bytes))
        *margin = (struct margin){true, of_limit, bytes};
}

static bool find_margin(const struct searcher *searcher, const struct candidate *candidate,
                        struct margin *margin)
{
    const struct run_result *result = &candidate->result;
    struct trial *trials = NULL;
    if (result->limit != SIZE_UNLIMITED)
        arrput(trials, searcher_trial(searcher, trial_least_limit, candidate));
    // The margin is what was left beside other processes.
    if (searcher->search->job.others)
        arrput(trials, sizing_trial(searcher_trial(searcher, trial_least_capacity, candidate), result));
    else
        narrow_margin(margin, result->capacity, candidate->smallest_gpu, false);
    bool ok = searcher_run(searcher, "finding the margin", trials);
    FOR_EACH (trial, trials) {
        bool of_limit = trial->method == trial_least_limit;
        narrow_margin(margin, of_limit ? result->limit : result->capacity, trial->least, of_limit);
    }
    // Fitting is not quite monotonic, and a model can differ from the recording.
    margin->known &= candidate_fits(candidate) == (margin->bytes >= 0);
    arrfree(trials);
    return ok;
}

static bool examine_recorded(const struct searcher *searcher)
{
    struct search *search = searcher->search;
    const struct candidate *recorded = search_recorded(search);
    if (!recorded || recorded->result.outcome != OUTCOME_OOM)
        return true;
    if (candidate_starves(&search->job, recorded) &&
        control_release(search->job.framework, search->job.python)) {
        struct trial trial = searcher_trial(searcher, trial_simulate, recorded);
        trial.spec.retry_outside = true;
        if (!trial_simulate(search->trace, &trial, searcher->error))
            return false;
        search->release_helps = candidate_fits(&trial.candidate) && !candidate_is_modelled(recorded);
    }
    if (recorded != search->candidates)
        return find_margin(searcher, recorded, &search->recorded_margin);
    search->recorded_margin = search->margin;
    return true;
}

bool checks_measure(const struct searcher *searcher)
{
    struct search *search = searcher->search;
    enum objection ignored;
    // Where nothing fits, the first choice is known only once they are sized.
    return size_candidates(searcher) &&
           (candidate_fits(search->candidates) || examine_leader(searcher, &ignored)) &&
           size_ranks(searcher) && find_margin(searcher, search->candidates, &search->margin) &&
           examine_recorded(searcher);
}

bool checks_on_gpu(const struct searcher *searcher)
{
    struct search *search = searcher->search;
    if (searcher->options->device == DEVICE_SIM || !candidate_fits(search->candidates))
        return true;
    struct trial trial = searcher_trial(searcher, trial_simulate, search->candidates);
    struct replay *real = &search->real;
    *real = (struct replay){.spec = trial_plan(&trial), .result = trial.candidate.result};
    if (searcher->progress)
        searcher->progress("checking on a GPU", 0, 1);
    real->placement = trial.placement == PLACE_DESCENDING ? PLACE_BY_BACKEND : trial.placement;
    bool ran = real_replay(search->trace, searcher->options, real, searcher->error);
    real->spec = (struct replay_spec){0};
    if (!ran)
        snprintf(real->why_simulated, sizeof real->why_simulated, "%s", searcher->error->message);
    return ran || (searcher->options->device == DEVICE_AUTO && searcher->error->fault == FAULT_MACHINE);
}
