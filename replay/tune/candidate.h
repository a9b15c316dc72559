// One way to run a job's pool: a strategy and its settings.
#pragma once

#include "replay/engine/spec.h"
#include "replay/tune/recipes.h"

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
    int order;     // among equals
    bool favoured; // if it fits, it goes before those with lower peaks
};

static inline bool candidate_fits(const struct candidate *candidate)
{
    return candidate->result.outcome == OUTCOME_OK;
}

// What it fails is not a request of its own, but a call outside the pool.
static inline bool candidate_starves(const struct workload *workload, const struct candidate *candidate)
{
    return candidate->result.outcome == OUTCOME_OOM &&
           workload->catalog->sites[candidate->result.failure.site].pool != workload->pool;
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
