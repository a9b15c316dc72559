#include "replay/tune/ranking.h"

#include "lib/containers.h"
#include "lib/text.h"

// Of those that do not fit, the best needs the smallest GPU, or else gets furthest.
static int best_first(const void *a, const void *b)
{
    const struct candidate *one = a, *two = b;
    int order = COMPARE(one->result.outcome, two->result.outcome);
    if (!order && !candidate_fits(one))
        order = COMPARE(one->smallest_gpu - 1, two->smallest_gpu - 1);
    if (!order && !candidate_fits(one))
        order = COMPARE(two->result.requests, one->result.requests);
    if (!order && candidate_fits(one))
        order = COMPARE(two->favoured, one->favoured);
    if (!order && candidate_fits(one))
        order = COMPARE(one->result.peak.reserved, two->result.peak.reserved);
    if (!order && candidate_fits(one))
        order = COMPARE(one->result.retries, two->result.retries);
    return order ? order : COMPARE(one->order, two->order);
}

void ranking_settle(struct tune *tune)
{
    for (ptrdiff_t i = arrlen(tune->candidates); i--;) {
        const struct recipe *recipe = tune->candidates[i].recipe;
        tune->candidates[i].favoured = tune->favoured && recipe && !recipe->variant &&
                                       text_has(tune->candidates[i].config, tune->favoured);
        if (tune->candidates[i].objection) {
            arrput(tune->set_aside, tune->candidates[i]);
            arrdelswap(tune->candidates, i);
        }
    }
    ARRAY_SORT(tune->candidates, best_first);
    ARRAY_SORT(tune->set_aside, best_first);
}

static bool same_result(const struct run_result *a, const struct run_result *b)
{
    return a->outcome == b->outcome && a->requests == b->requests && a->peak.reserved == b->peak.reserved &&
           a->takes == b->takes && a->returns == b->returns;
}

// The recorded settings are the simplest, since they need no change; then those with fewer settings.
static bool is_simpler(const struct candidate *simpler, const struct candidate *candidate)
{
    if (!candidate->recipe || simpler->pool_limit != candidate->pool_limit)
        return false;
    return !simpler->recipe ||
           (simpler != candidate && simpler->strategy == candidate->strategy && candidate->recipe->variant &&
            (!simpler->recipe->variant || text_has(candidate->config, simpler->config)));
}

bool ranking_is_as_recorded(const struct tune *tune, const struct candidate *candidate)
{
    const struct candidate *recorded = tune_recorded(tune);
    const char *settings = tune->workload.catalog->pools[tune->workload.pool].settings;
    return recorded && recorded->strategy == candidate->strategy &&
           (settings && *settings ? text_equal(settings, candidate->config)
                                  : !candidate->recipe->variant && !candidate->recipe->size_key);
}

static bool repeats(const struct tune *tune, const struct candidate *simpler,
                    const struct candidate *candidate)
{
    return simpler->strategy == candidate->strategy &&
           ((!simpler->recipe && ranking_is_as_recorded(tune, candidate)) ||
            same_result(&simpler->result, &candidate->result));
}

void ranking_drop_repeats(struct tune *tune)
{
    struct candidate *kept = NULL;
    FOR_EACH (candidate, tune->candidates) {
        bool repeat = false;
        FOR_EACH (other, tune->candidates)
            repeat |= is_simpler(other, candidate) && repeats(tune, other, candidate);
        if (!repeat)
            arrput(kept, *candidate);
    }
    arrfree(tune->candidates);
    tune->candidates = kept;
}

// What is within a percent on one recording may be no gain on the next.
static uint64_t small_gain(uint64_t peak)
{
    return peak / 100;
}

enum objection ranking_doubt_lead(const struct tune *tune)
{
    const struct candidate *leader = tune->candidates;
    uint64_t peak = leader->result.peak.reserved;
    FOR_EACH (other, tune->candidates) {
        if (other == leader || !candidate_fits(other) || other->favoured != leader->favoured)
            continue;
        uint64_t lead = other->result.peak.reserved - peak;
        if (leader->recipe && candidate_is_modelled(leader) && lead <= model_allowance(peak))
            return OBJECTION_MODEL;
        if (is_simpler(other, leader) && lead < small_gain(peak) &&
            other->result.retries <= leader->result.retries)
            return OBJECTION_SMALL_GAIN;
    }
    return OBJECTION_NONE;
}

void ranking_readmit(struct tune *tune, enum objection objection)
{
    for (ptrdiff_t i = arrlen(tune->set_aside); i--;) {
        if (tune->set_aside[i].objection == objection) {
            tune->set_aside[i].objection = OBJECTION_NONE;
            arrput(tune->candidates, tune->set_aside[i]);
            arrdelswap(tune->set_aside, i);
        }
    }
    ranking_settle(tune);
}

uint64_t ranking_ceiling(const struct tune *tune)
{
    uint64_t lowest = 0;
    FOR_EACH (candidate, tune->candidates)
        if (candidate_fits(candidate) && !candidate_is_modelled(candidate) && !candidate->objection &&
            (!lowest || candidate->result.peak.reserved < lowest))
            lowest = candidate->result.peak.reserved;
    // The lead can pass to something simpler, and then once more.
    return lowest + small_gain(lowest) + small_gain(lowest + small_gain(lowest));
}

bool ranking_stands(const struct tune *tune, uint64_t ceiling)
{
    const struct candidate *leader = tune->candidates;
    uint64_t peak = leader->result.peak.reserved;
    bool fits = candidate_fits(leader) && !tune->order_decides;
    FOR_EACH (rank, tune->ranks)
        fits &= rank->result.outcome == OUTCOME_OK;
    uint64_t doubt =
        leader->recipe && candidate_is_modelled(leader) ? model_allowance(peak) : small_gain(peak);
    return fits && (leader->favoured || peak + doubt <= ceiling);
}
