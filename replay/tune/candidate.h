// One way to run a job's pool: a strategy and its settings.
#pragma once

#include "replay/engine/engine.h"
#include "replay/tune/workload.h"

// Why a candidate is kept apart from the ranking.
enum objection {
    OBJECTION_NONE,
    OBJECTION_FRAMEWORK,     // the framework has no such pool
    OBJECTION_NO_POOL,       // every request would be a driver call
    OBJECTION_MANAGED,       // the job uses managed memory, which this pool cannot give
    OBJECTION_VERSION,       // the framework may be too old for it
    OBJECTION_CONFLICT,      // with something else that the job uses
    OBJECTION_FIXED_SIZE,    // it cannot grow, and the trace does not show the whole job
    OBJECTION_SMALL_GAIN,    // over something simpler
    OBJECTION_MODEL,         // it leads by less than its model can be off
    OBJECTION_ADDRESS_ORDER, // it fits only where the driver places segments well
    OBJECTION_OTHER_RANK,    // runs out with it
};

// What the search tries. See recipes.c.
struct recipe {
    const char *strategy, *config;
    const char *size_key; // of a pool that is taken whole at the start: the search finds the size
    bool fixed_size;
    bool variant;     // of the strategy's first recipe: tried only where the framework can use it
    bool needs_limit; // it does nothing to a pool that has none
    int pytorch_from; // the first release that has it, as 211 for 2.11
};

// Plain data, so that it can come back from a worker.
struct candidate {
    const struct recipe *recipe; // null for the recorded allocator with its recorded settings
    const struct gpumem_strategy *strategy;
    char config[96];
    uint64_t size;       // for the recipe's size_key
    uint64_t pool_limit; // a cap that leaves room outside the pool; 0 for none
    struct run_result result;
    uint64_t smallest_gpu; // 0 where it was not looked for, or there is none
    enum objection objection;
    int order; // among equals
};

static inline bool candidate_fits(const struct candidate *candidate)
{
    return candidate->result.outcome == OUTCOME_OK;
}

// What it fails is not a request of its own, but a call outside the pool.
static inline bool candidate_starves(const struct workload *job, const struct candidate *candidate)
{
    return candidate->result.outcome == OUTCOME_OOM &&
           job->catalog->sites[candidate->result.failure.site].pool != job->pool;
}

static inline bool candidate_is_modelled(const struct candidate *candidate)
{
    return candidate->strategy == &async_strategy;
}

static inline bool candidate_is_recorded(const struct candidate *candidate)
{
    return !candidate->recipe && !candidate->pool_limit;
}

// How much more than its model's peak the driver's pool may take.
static inline uint64_t model_allowance(uint64_t peak)
{
    return (uint64_t)((double)peak * ASYNC_MODEL_ERROR / (1 - ASYNC_MODEL_ERROR));
}
