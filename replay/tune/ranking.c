#include "lib/containers.h"
#include "lib/text.h"
#include "replay/tune/state.h"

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
        order = COMPARE(one->result.peak.reserved, two->result.peak.reserved);
    if (!order && candidate_fits(one))
        order = COMPARE(one->result.retries, two->result.retries);
    return order ? order : COMPARE(one->order, two->order);
}

void ranking_settle(struct search *search)
{
    for (ptrdiff_t i = arrlen(search->candidates); i--;) {
        if (search->candidates[i].objection) {
            arrput(search->set_aside, search->candidates[i]);
            arrdelswap(search->candidates, i);
        }
    }
    ARRAY_SORT(search->candidates, best_first);
    ARRAY_SORT(search->set_aside, best_first);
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

static bool repeats(const struct workload *job, const struct candidate *simpler,
                    const struct candidate *candidate)
{
    const char *settings = job->catalog->pools[job->pool].settings;
    bool as_recorded =
        !simpler->recipe && (settings && *settings ? text_equal(settings, candidate->config)
                                                   : !candidate->recipe->variant && !candidate->size);
    return simpler->strategy == candidate->strategy &&
           (as_recorded || same_result(&simpler->result, &candidate->result));
}

void ranking_drop_repeats(struct search *search)
{
    struct candidate *kept = NULL;
    FOR_EACH (candidate, search->candidates) {
        bool repeat = false;
        FOR_EACH (other, search->candidates)
            repeat |= is_simpler(other, candidate) && repeats(&search->job, other, candidate);
        if (!repeat)
            arrput(kept, *candidate);
    }
    arrfree(search->candidates);
    search->candidates = kept;
}

enum objection ranking_doubt_lead(const struct search *search)
{
    const struct candidate *leader = search->candidates;
    uint64_t peak = leader->result.peak.reserved;
    FOR_EACH (other, search->candidates) {
        if (other == leader || !candidate_fits(other))
            continue;
        uint64_t lead = other->result.peak.reserved - peak;
        if (leader->recipe && candidate_is_modelled(leader) && lead <= model_allowance(peak))
            return OBJECTION_MODEL;
        // What is within a percent on one recording may be no gain on the next.
        if (is_simpler(other, leader) && lead < peak / 100 && other->result.retries <= leader->result.retries)
            return OBJECTION_SMALL_GAIN;
    }
    return OBJECTION_NONE;
}

void ranking_readmit(struct search *search, enum objection objection)
{
    for (ptrdiff_t i = arrlen(search->set_aside); i--;) {
        if (search->set_aside[i].objection == objection) {
            search->set_aside[i].objection = OBJECTION_NONE;
            arrput(search->candidates, search->set_aside[i]);
            arrdelswap(search->set_aside, i);
        }
    }
    ranking_settle(search);
}
