#include "replay/tune/trial.h"

#include <inttypes.h>
#include <stdio.h>

#define PAGE (2 * MIB)

struct replay_spec trial_spec(const struct trial *trial)
{
    const struct candidate *candidate = &trial->candidate;
    struct replay_spec spec = trial->spec;
    spec.strategy = candidate->strategy;
    spec.recorded_settings = !candidate->recipe;
    spec.config = candidate->recipe ? candidate->config : NULL;
    spec.pool_limit = spec.pool_limit ? spec.pool_limit : candidate->pool_limit;
    return spec;
}

static bool simulate(struct trace *trace, struct trial *trial, struct error *error)
{
    struct replay_spec spec = trial_spec(trial);
    return engine_run(trace, &spec, backend_sim(), trial->placement, &trial->candidate.result, error);
}

typedef void setter(struct trial *trial, uint64_t bytes);

static void set_capacity(struct trial *trial, uint64_t bytes)
{
    trial->spec.capacity = bytes;
}

static void set_limit(struct trial *trial, uint64_t bytes)
{
    trial->spec.capacity = CAPACITY_UNLIMITED;
    trial->spec.pool_limit = bytes;
}

static void set_size(struct trial *trial, uint64_t bytes)
{
    struct candidate *candidate = &trial->candidate;
    candidate->size = bytes;
    snprintf(candidate->config, sizeof candidate->config, "%s:%" PRIu64 "MiB", candidate->recipe->size_key,
             bytes / MIB);
}

static void set_size_for_good(struct trial *trial, uint64_t bytes)
{
    set_size(trial, bytes);
    set_limit(trial, bytes);
}

// Goes up from the floor in growing strides until it fits, and then halves the gap down to `step`, or to
// that `share` of the answer.
static bool find_least(struct trace *trace, struct trial *trial, setter *set, uint64_t step, double share,
                       struct error *error)
{
    uint64_t too_small = 0, stride = round_up(trial->floor / 16 + 1, step);
    trial->least = 0;
    for (uint64_t bytes = round_up(trial->floor + 1, step); bytes < CAPACITY_UNLIMITED;) {
        struct trial probe = *trial;
        set(&probe, bytes);
        if (!simulate(trace, &probe, error))
            return false;
        if (probe.candidate.result.outcome == OUTCOME_UNSUPPORTED)
            break;
        *(candidate_fits(&probe.candidate) ? &trial->least : &too_small) = bytes;
        if (trial->least && trial->least - too_small <= MAX(step, (uint64_t)(share * (double)trial->least)))
            break;
        // The floor is seldom more than a step too high.
        bytes = !trial->least ? too_small + stride
                : !too_small  ? trial->least - MIN(stride, round_down(trial->least / 2, step))
                              : too_small + round_down((trial->least - too_small) / 2, step);
        stride *= 2;
    }
    return true;
}

bool trial_least_capacity(struct trace *trace, struct trial *trial, struct error *error)
{
    return find_least(trace, trial, set_capacity, trial->step, 0, error);
}

bool trial_least_limit(struct trace *trace, struct trial *trial, struct error *error)
{
    return find_least(trace, trial, set_limit, trial->step, 0, error);
}

bool trial_simulate(struct trace *trace, struct trial *trial, struct error *error)
{
    const struct recipe *recipe = trial->candidate.recipe;
    if (!recipe || !recipe->size_key || trial->candidate.size)
        return simulate(trace, trial, error);
    uint64_t step = round_up(trial->floor / 50 + 1, PAGE);
    if (!find_least(trace, trial, set_size_for_good, step, 0.01, error))
        return false;
    // No two runs are quite alike, so it gets some to spare where there is room: more if it cannot grow.
    uint64_t least = trial->least ? trial->least : round_up(trial->floor + 1, step);
    set_size(trial, least + (recipe->fixed_size ? round_up(least / 10 + 1, PAGE) : step));
    if (!simulate(trace, trial, error))
        return false;
    if (candidate_fits(&trial->candidate))
        return true;
    set_size(trial, least);
    return simulate(trace, trial, error);
}
