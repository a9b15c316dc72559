// A job's other processes and GPUs, in one trace or in several.
#include "lib/containers.h"
#include "lib/text.h"
#include "replay/tune/state.h"

bool ranks_choose_trace(const struct searcher *searcher)
{
    struct search *search = searcher->search;
    struct nominee best = {0}, next;
    search->trace = searcher->traces[0];
    FOR_EACH (trace, search->many_traces ? searcher->traces : NULL) {
        if (!replay_nominate(*trace, searcher->options, &next, searcher->error))
            return false;
        if (nominee_comes_first(&next, &best)) {
            best = next;
            search->trace = *trace;
        }
    }
    return best.pool || !search->many_traces ||
           FAIL(searcher->error, "none of the %td traces has such a rank, GPU or pool",
                arrlen(searcher->traces));
}

void ranks_list(const struct searcher *searcher)
{
    struct search *search = searcher->search;
    const struct pool *chosen = &search->job.catalog->pools[search->job.pool];
    FOR_EACH (trace, searcher->traces) {
        const struct catalog *catalog = trace_catalog(*trace);
        for (row_id id = 1; id < arrlen(catalog->pools); id++) {
            const struct pool *pool = &catalog->pools[id];
            if (pool != chosen && catalog_pool_counts(catalog, id) && !pool->opaque &&
                text_equal(pool->name, chosen->name))
                arrput(search->ranks, ((struct rank_check){*trace, id}));
        }
    }
}

struct trial ranks_trial(const struct searcher *searcher, trial_method *method, const struct rank_check *rank)
{
    struct trial trial = searcher_trial(searcher, method, searcher->search->candidates);
    const struct pool *pool = &trace_catalog(rank->trace)->pools[rank->pool];
    trial.trace = rank->trace;
    trial.spec.pool = rank->pool;
    trial.floor = pool->peak.requested;
    return trial;
}
