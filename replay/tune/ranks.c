#include "replay/tune/ranks.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/follow/failures.h"

bool ranks_choose_trace(const struct tuner *tuner)
{
    struct tune *tune = tuner->tune;
    struct nominee best = {0}, next;
    tune->trace = tuner->traces[0];
    FOR_EACH (trace, tune->many_traces ? tuner->traces : NULL) {
        if (!trace_wake(*trace, tuner->error) ||
            !replay_nominate(*trace, tuner->options, &next, tuner->error))
            return false;
        trace_rest(*trace);
        if (nominee_comes_first(&next, &best)) {
            best = next;
            tune->trace = *trace;
        }
    }
    if (!best.pool && tune->many_traces)
        return FAIL(tuner->error, "none of the %td traces has such a rank, GPU or pool",
                    arrlen(tuner->traces));
    return trace_wake(tune->trace, tuner->error);
}

bool ranks_list(const struct tuner *tuner)
{
    struct tune *tune = tuner->tune;
    const struct pool *chosen = &tune->workload.catalog->pools[tune->workload.pool];
    FOR_EACH (trace, tuner->traces) {
        const struct catalog *catalog = trace_catalog(*trace);
        struct gpu_failures *failures;
        if (!trace_wake(*trace, tuner->error) || !gpu_failures_find(*trace, &failures, tuner->error))
            return false;
        if (*trace != tune->trace)
            trace_rest(*trace);
        for (row_id id = 1; id < arrlen(catalog->pools); id++) {
            const struct pool *pool = &catalog->pools[id];
            if (pool != chosen && catalog_pool_counts(catalog, id) && !pool->opaque &&
                text_equal(pool->name, chosen->name))
                arrput(tune->ranks, ((struct other_rank){*trace, id, failures[pool->gpu].survived_until}));
        }
        free(failures);
    }
    return true;
}

struct trial ranks_trial(const struct tuner *tuner, trial_method *method, const struct other_rank *rank)
{
    struct trial trial = tuner_trial(tuner, method, tuner->tune->candidates);
    const struct pool *pool = &trace_catalog(rank->trace)->pools[rank->pool];
    trial.trace = rank->trace;
    trial.spec.pool = rank->pool;
    trial.spec.script = NULL;
    trial.spec.survived_until = rank->survived_until;
    trial.floor = pool->peak.requested;
    return trial;
}
