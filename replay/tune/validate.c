#include "replay/tune/validate.h"

#include <stdio.h>

#include "lib/containers.h"
#include "replay/real.h"
#include "replay/tune/frameworks.h"
#include "replay/tune/ranking.h"
#include "replay/tune/ranks.h"

// Conditions that a real run could meet instead: the driver's pool takes more than its model, or the driver
// places segments in another order.
static void add_adversities(const struct tuner *tuner, struct trial **trials)
{
    const struct candidate *leader = tuner->tune->candidates;
    const struct run_result *result = &leader->result;
    struct trial trial = tuner_trial(tuner, trial_simulate, leader);
    if (!candidate_fits(leader) || (!leader->recipe && (result->exact || candidate_is_modelled(leader))))
        return;
    if (candidate_is_modelled(leader)) {
        trial.spec.headroom = model_allowance(result->peak.reserved);
        if (result->limit != SIZE_UNLIMITED)
            trial.spec.pool_limit = MAX(sub_saturating(result->limit, trial.spec.headroom), 1);
        arrput(*trials, trial);
    } else if (tuner->placement != PLACE_ASCENDING && order_is_worth_weighing(result)) {
        for (trial.placement = PLACE_ASCENDING; trial.placement <= PLACE_SCATTERED; trial.placement++)
            arrput(*trials, trial);
    }
}

static bool examine_leader(const struct tuner *tuner, enum objection *objection)
{
    struct tune *tune = tuner->tune;
    struct trial *trials = NULL;
    FOR_EACH (rank, tune->ranks)
        arrput(trials, ranks_trial(tuner, trial_simulate, rank));
    add_adversities(tuner, &trials);
    bool ok = tuner_run(tuner, "checking the best", trials);
    bool modelled = candidate_is_modelled(tune->candidates);
    *objection = OBJECTION_NONE;
    tune->order_decides = false;
    for (ptrdiff_t i = 0; i < arrlen(trials); i++) {
        bool of_rank = i < arrlen(tune->ranks), fits = candidate_fits(&trials[i].candidate);
        if (of_rank)
            tune->ranks[i].result = trials[i].candidate.result;
        else
            tune->order_decides |= !fits && !modelled;
        if (!fits)
            *objection = of_rank    ? OBJECTION_OTHER_RANK
                         : modelled ? OBJECTION_MODEL
                                    : OBJECTION_ADDRESS_ORDER;
    }
    arrfree(trials);
    return ok;
}

bool validate_find_leader(const struct tuner *tuner)
{
    struct tune *tune = tuner->tune;
    if (!ranks_list(tuner))
        return false;
    while (arrlen(tune->candidates) && candidate_fits(tune->candidates)) {
        enum objection objection = ranking_doubt_lead(tune);
        if (!objection && !examine_leader(tuner, &objection))
            return false;
        if (!objection)
            return true;
        tune->candidates->objection = objection;
        ranking_settle(tune);
        // Those that were not far enough ahead of this one get another chance.
        if (objection == OBJECTION_OTHER_RANK || objection == OBJECTION_ADDRESS_ORDER) {
            ranking_readmit(tune, OBJECTION_SMALL_GAIN);
            ranking_readmit(tune, OBJECTION_MODEL);
        }
    }
    // A doubt that all have is no reason to prefer one that does not fit at all.
    ranking_readmit(tune, OBJECTION_OTHER_RANK);
    ranking_readmit(tune, OBJECTION_ADDRESS_ORDER);
    while (candidate_fits(tune->candidates) && (tune->candidates->objection = ranking_doubt_lead(tune)))
        ranking_settle(tune);
    enum objection ignored;
    return !candidate_fits(tune->candidates) || examine_leader(tuner, &ignored);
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
static bool is_worth_sizing(const struct tune *tune, const struct candidate *candidate)
{
    if (candidate_fits(tune->candidates))
        return candidate == tune->candidates || candidate_is_recorded(candidate);
    return !candidate->pool_limit &&
           (!candidate->recipe || (!candidate->recipe->variant && !candidate_is_modelled(candidate)));
}

static bool size_candidates(const struct tuner *tuner)
{
    struct tune *tune = tuner->tune;
    struct trial *trials = NULL;
    FOR_EACH (candidate, tune->candidates)
        if (is_worth_sizing(tune, candidate))
            arrput(trials, alone(sizing_trial(tuner_trial(tuner, trial_least_capacity, candidate),
                                              &candidate->result)));
    bool ok = tuner_run(tuner, "finding the smallest GPU", trials);
    FOR_EACH (trial, trials)
        FOR_EACH (candidate, tune->candidates)
            if (candidate->order == trial->candidate.order)
                candidate->smallest_gpu = trial->least;
    arrfree(trials);
    ranking_settle(tune);
    return ok;
}

static bool size_ranks(const struct tuner *tuner)
{
    struct tune *tune = tuner->tune;
    struct trial *trials = NULL;
    FOR_EACH (rank, tune->ranks)
        arrput(trials, alone(sizing_trial(ranks_trial(tuner, trial_least_capacity, rank), &rank->result)));
    bool ok = tuner_run(tuner, "sizing the other ranks", trials);
    tune->smallest_gpu = tune->candidates->smallest_gpu;
    for (ptrdiff_t i = 0; i < arrlen(trials); i++) {
        tune->ranks[i].smallest_gpu = trials[i].least;
        tune->smallest_gpu = tune->smallest_gpu ? MAX(tune->smallest_gpu, trials[i].least) : 0;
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

static bool find_margin(const struct tuner *tuner, const struct candidate *candidate, struct margin *margin)
{
    const struct run_result *result = &candidate->result;
    struct trial *trials = NULL;
    if (result->limit != SIZE_UNLIMITED)
        arrput(trials, tuner_trial(tuner, trial_least_limit, candidate));
    // The margin is what was left beside other processes.
    if (tuner->tune->workload.others)
        arrput(trials, sizing_trial(tuner_trial(tuner, trial_least_capacity, candidate), result));
    else
        narrow_margin(margin, result->capacity, candidate->smallest_gpu, false);
    bool ok = tuner_run(tuner, "finding the margin", trials);
    FOR_EACH (trial, trials) {
        bool of_limit = trial->method == trial_least_limit;
        narrow_margin(margin, of_limit ? result->limit : result->capacity, trial->least, of_limit);
    }
    // Fitting is not quite monotonic, and a model can differ from the recording.
    margin->known &= candidate_fits(candidate) == (margin->bytes >= 0);
    arrfree(trials);
    return ok;
}

static bool examine_recorded(const struct tuner *tuner)
{
    struct tune *tune = tuner->tune;
    const struct candidate *recorded = tune_recorded(tune);
    if (!recorded || recorded->result.outcome != OUTCOME_OOM)
        return true;
    if (candidate_starves(&tune->workload, recorded) && tunings[tune->workload.framework].can_release) {
        struct trial trial = tuner_trial(tuner, trial_simulate, recorded);
        trial.spec.retry_outside = true;
        if (!trial_simulate(tune->trace, &trial, tuner->error))
            return false;
        tune->release_helps = candidate_fits(&trial.candidate) && !candidate_is_modelled(recorded);
    }
    if (recorded != tune->candidates)
        return find_margin(tuner, recorded, &tune->recorded_margin);
    tune->recorded_margin = tune->margin;
    return true;
}

bool validate_measure(const struct tuner *tuner)
{
    struct tune *tune = tuner->tune;
    enum objection ignored;
    // Where nothing fits, the first choice is known only once they are sized.
    return size_candidates(tuner) && (candidate_fits(tune->candidates) || examine_leader(tuner, &ignored)) &&
           size_ranks(tuner) && find_margin(tuner, tune->candidates, &tune->margin) &&
           examine_recorded(tuner);
}

bool validate_on_gpu(const struct tuner *tuner)
{
    struct tune *tune = tuner->tune;
    if (tuner->options->device == DEVICE_SIM || !candidate_fits(tune->candidates))
        return true;
    struct trial trial = tuner_trial(tuner, trial_simulate, tune->candidates);
    struct replay *real = &tune->real;
    *real = (struct replay){.spec = trial_spec(&trial), .result = trial.candidate.result};
    if (tuner->progress)
        tuner->progress("checking on a GPU", 0, 1);
    real->placement = trial.placement == PLACE_DESCENDING ? PLACE_BY_BACKEND : trial.placement;
    bool ran = real_replay(tune->trace, tuner->options, real, tuner->error);
    real->spec = (struct replay_spec){0};
    if (!ran)
        snprintf(real->why_simulated, sizeof real->why_simulated, "%s", tuner->error->message);
    return ran || (tuner->options->device == DEVICE_AUTO && tuner->error->fault == FAULT_MACHINE);
}
