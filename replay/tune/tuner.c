#include "replay/tune/tuner.h"

struct trial tuner_trial(const struct tuner *tuner, trial_method *method, const struct candidate *candidate)
{
    const struct workload *workload = &tuner->tune->workload;
    return (struct trial){
        .method = method,
        .trace = tuner->tune->trace,
        .candidate = *candidate,
        .spec = {.pool = workload->pool,
                 .script = method == trial_simulate ? &tuner->tune->judged : &tuner->tune->known,
                 .survived_until = tuner->tune->survived_until,
                 .capacity = tuner->options->capacity,
                 .alone = tuner->options->capacity},
        .placement = candidate->recipe ? tuner->placement : tuner->recorded_placement,
        .floor = workload->floor,
        .step = round_up(workload_is_long(workload) ? workload->floor / 200 + 1 : 1, GPUMEM_PAGE)};
}

bool tuner_run(const struct tuner *tuner, const char *stage, struct trial *trials)
{
    return trials_run(trials, stage, tuner->progress, tuner->error);
}
